#pragma once

#include "engine/statistics/features.hpp"
#include "mining/neighbors/references.hpp"
#include "mining/neighbors/results.hpp"

namespace orefold::neighbors {

/// Lists are indexed by int on a GPU.
inline constexpr Index max_neighbors = Index{1} << 30;

/// Returns where a search's lists end up: the GPU if the dataset is one shard on it, and otherwise the host.
Place place_of(Dataset& data);

/// Returns the pass that makes an encoded dataset's rows plain, as both sides of a search must be.
CopyPass copy_pass_for(const Dataset& data, Metric metric);

/// Returns whether, on every rank, these rows are already what the pass of `copy_pass_for` would give.
bool can_use_in_place(const Dataset& data, const std::optional<Table>& rows);

/// The queries of a search, the result that is wanted for each, and the sinks that receive it.
struct SearchRequest {
  ResultSpec spec;  ///< Its arrays are on the host.
  Queries queries;  ///< They are plain or sparse, as the rows are, and no value exceeds `magnitude`.
  double magnitude;
  Sink* doubles;           ///< It is null if the result has no doubles.
  Sink* integers;          ///< It is null if the result has no integers.
  bool is_mapped = false;  ///< If set, a file holds the queries, so they can leave memory once answered.
  Index first_row = 0;     ///< If the spec skips self, the first query is the reference with this number.
};

/// Writes the result of each query, in batches that fit the memory limit. Each batch is one pass over `data`. Each rank
/// has queries of its own, and the classes or targets of all the references.
void run_search(Dataset& data, const ReferenceIndex& references, const SearchRequest& request);

/// Writes a list for each query, with all the rows within a distance, the nearest or the lowest first. The sinks take
/// their distances and their numbers as the output of a ragged map. Of the spec, only the measure and `skips_self`
/// count.
void run_radius_search(Dataset& data, const ReferenceIndex& references, const SearchRequest& request, double radius,
                       bool nearest_first = true);

}  // namespace orefold::neighbors
