#pragma once

// The file that names a cube's segments, as docs/formats.md lays it out.

#include "core/archive.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

struct Manifest {
  Schema schema;
  std::vector<Word> segments;
  Metadata metadata;
};

Bytes manifest_bytes(const Snapshot& snapshot);

/// Throws a FormatError unless everything is consistent.
Manifest parse_manifest(std::span<const std::byte> bytes);

}  // namespace orefold::cube
