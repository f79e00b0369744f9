#pragma once

// Rows that are aggregated but in no cube yet. Each process makes a partial of its own rows, and those are merged.

#include "core/archive.hpp"
#include "cube/input.hpp"
#include "cube/snapshot.hpp"

namespace orefold::cube {

struct Partial {
  Schema schema;
  Segment segment;  ///< Its bases alone.

  /// On the devices that the workspace's configuration names, where the workspace then stays.
  static Partial of(keyed::Workspace& workspace, Schema schema, Input& input);

  /// Leaves the workspace on the host.
  Bytes to_bytes(keyed::Workspace& workspace) const;
  static Partial parse(std::span<const std::byte> bytes);

  /// Of at least one. Throws an InputError unless they have one schema.
  static Partial merging(keyed::Workspace& workspace, std::vector<Partial> parts);

  /// That of all the context's ranks.
  Partial with_other_ranks(keyed::Workspace& workspace) &&;
};

/// The schema of a new cube of these rows.
Schema declare(const Options& options, Input& input);

Bytes schema_bytes(const Schema& schema);

}  // namespace orefold::cube
