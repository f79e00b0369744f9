#pragma once

// The manifest is the file that names a cube's segments. docs/formats.md gives its layout.

#include "core/archive.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

/// Holds what a manifest says: the schema, the ids of the segments, and the metadata.
struct Manifest {
  Schema schema;
  std::vector<Word> segments;
  Metadata metadata;
};

Bytes manifest_bytes(const Snapshot& snapshot);

/// Parses a manifest. Throws a FormatError unless everything is consistent.
Manifest parse_manifest(std::span<const std::byte> bytes);

}  // namespace orefold::cube
