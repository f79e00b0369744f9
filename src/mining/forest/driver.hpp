#pragma once

#include "mining/tree/hybrid.hpp"
#include "mining/tree/prediction.hpp"
#include "orefold/forest.hpp"

namespace orefold::forest {

Workload workload_of(const Options& options);

/// Fits the trees from number `first_tree` on. A tree depends only on its number, the options and the rows. `data`
/// is as for `tree::grow`.
Model grow(Dataset& data, const Options& options, Index first_tree = 0, const tree::Tuning& tuning = {});

/// Prepares the out-of-bag values of the rows that the trees were grown from, with these options.
tree::PreparedMap prepare_out_of_bag(Dataset& data, const Options& options, const tree::Trees& trees,
                                     std::span<const std::uint64_t> seeds, std::span<const double> rates);

}  // namespace orefold::forest
