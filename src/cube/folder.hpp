#pragma once

// A cube's folder has the files that docs/formats.md lists.

#include <filesystem>

#include "core/files.hpp"
#include "core/permissions.hpp"
#include "cube/manifest.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {

inline constexpr const char* manifest_name = "manifest";
inline constexpr const char* manifest_copy_name = "manifest.copy";
inline constexpr const char* next_manifest_name = "manifest.next";
inline constexpr const char* lock_name = "writer.lock";

/// A new cube's manifest has this name from before its segments are written until it is committed. That tells the
/// segments of a build that was killed from those of a cube that has lost its manifest.
inline constexpr const char* first_manifest_name = "manifest.first";

inline constexpr Index max_manifest_bytes = Index{64} << 20;

bool is_segment_name(const std::filesystem::path& name);

/// Returns the sorted names of a folder's files, or none if it cannot be read.
std::vector<std::filesystem::path> names_in(const std::filesystem::path& folder);

Bytes read_manifest_bytes(const InputFile& file);

/// Returns whether the folder has files of a cube that was once committed, but no manifest.
bool has_lost_manifest(const std::filesystem::path& folder);

/// Returns the message for a folder whose manifest is lost or damaged.
std::string salvage_advice(const std::filesystem::path& folder);

/// Throws an error that says what the folder is, unless it has a manifest.
void require_manifest(const std::filesystem::path& folder);

/// Returns the permissions for a cube's new files: those of its manifest, less any that one of its segments lacks.
std::optional<Permissions> permissions_of_cube(const std::filesystem::path& manifest, std::span<const Word> segments);

}  // namespace orefold::cube
