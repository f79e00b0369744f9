#pragma once

#include "engine/features.hpp"
#include "mining/neighbors/answers.hpp"
#include "mining/neighbors/references.hpp"

namespace orefold::neighbors {

/// Lists are indexed by int on a GPU.
inline constexpr Index max_neighbors = Index{1} << 30;

/// Where a search's lists end up: the GPU if the dataset is one shard on it, and otherwise the host.
Place place_of(const Dataset& data);

/// The pass that makes an encoded dataset's rows plain, as both sides of a search must be.
CopyPass copy_of(const Dataset& data, Metric metric);

/// Whether these rows are what `copy_of` would give, on every rank.
bool can_stay(const Dataset& data, const std::optional<Table>& rows);

struct Asking {
  Question question;  ///< Its arrays are on the host.
  Matrix queries;     ///< Plain, and at most `magnitude`.
  double magnitude;
  Sink* doubles;           ///< Null if the answer has none.
  Sink* integers;          ///< The same.
  bool is_mapped = false;  ///< Whether a file holds the queries, so that they can leave memory once answered.
  Index first_row = 0;     ///< If the question skips self, the number of the reference that is the first query.
};

/// Answers the question for each query, in batches that fit the memory limit. Each batch is one pass over `data`.
/// Each rank has queries of its own, and the classes or targets of all the references.
void ask(Dataset& data, const References& references, const Asking& asking);

}  // namespace orefold::neighbors
