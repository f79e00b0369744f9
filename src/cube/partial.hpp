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

/// Moves a bookmark in the same commit as a batch. If it is not at `from`, the batch is skipped. A new one is at "".
struct Advance {
  std::string bookmark;
  std::string from;
  std::string to;
};

/// A column that `append` reads.
struct Field {
  std::string name;
  std::string type;
  bool has_members = false;  ///< Whether it is a dimension, or its distinct values are counted.
  bool has_grain = false;
};

/// `Cube::build` and `Cube::append`, for a caller that aggregates the rows itself once it is known that they are
/// wanted.
struct CubeAccess {
  static Cube build(const std::filesystem::path& path, const Config& config,
                    const std::function<Partial(keyed::Workspace&)>& aggregate);
  static bool append(Cube& cube, const std::optional<std::string>& batch_id, const Config& config,
                     const std::function<Partial(keyed::Workspace&, const Schema&)>& aggregate,
                     const std::optional<Advance>& advance = {});
  static Bookmarks bookmarks(const Cube& cube);

  /// Unlike `info`, it takes no time.
  static std::vector<Field> fields(const Cube& cube);
};

}  // namespace orefold::cube
