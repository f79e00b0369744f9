#pragma once

// Each process aggregates its own rows into a partial cube, and those are merged.

#include "core/archive.hpp"
#include "cube/input.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

/// Holds rows that are aggregated, but are in no cube yet.
struct PartialCube {
  Schema schema;
  Segment segment;  ///< It has only its base cuboids.

  /// Aggregates the input on the devices that the configuration names, and leaves the workspace there.
  static PartialCube of(keyed::Workspace& workspace, Schema schema, Input& input);

  /// Serialises it, and leaves the workspace on the host.
  Bytes to_bytes(keyed::Workspace& workspace) const;
  static PartialCube parse(std::span<const std::byte> bytes);

  /// Merges one or more partial cubes. Throws an InputError unless they have one schema.
  static PartialCube merging(keyed::Workspace& workspace, std::vector<PartialCube> parts);

  /// Merges the partial cubes of all the context's ranks.
  PartialCube with_other_ranks(keyed::Workspace& workspace) &&;
};

/// Returns the schema of a new cube of these rows.
Schema declare(const Options& options, Input& input);

Bytes schema_bytes(const Schema& schema);

}  // namespace orefold::cube
