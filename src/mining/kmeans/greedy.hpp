#pragma once

#include "core/random.hpp"
#include "engine/dataset.hpp"

namespace orefold::kmeans {

/// Chooses centres among more than that many weighted points: by greedy k-means++, and then by local search, which
/// swaps a centre for a drawn point whenever that lowers the cost (Lattanzi and Sohler, 2019).
/// `Rows` is Points or SparseRows.
template <class Rows>
Rows choose_centres(Context& context, const Rows& points, const std::vector<double>& weights, Index clusters,
                    const RandomStream& random);

}  // namespace orefold::kmeans
