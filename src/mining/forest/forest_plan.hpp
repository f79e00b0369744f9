#pragma once

#include <functional>

#include "mining/tree/binned/binned_rows.hpp"
#include "mining/tree/growing_tree.hpp"

namespace orefold::forest {

using tree::BinnedRowsView;
using tree::missing_cell;
using tree::most_small_rows;
using tree::SampledRow;
using tree::Weight;

/// Holds what all the trees of a fit share.
struct ForestPlan {
  tree::Options options;
  tree::Quantiser quantiser;
  tree::ColumnSampler columns;
  Index rows = 0;                  ///< This many have any weight.
  std::optional<Index> entries{};  ///< They are counted if the trees grow from entries.
  double per_weight = 1;
  Index draw_unit = 1;

  Bootstrap bootstrap(std::uint64_t seed, double rate) const { return {{seed}, rate, per_weight, draw_unit}; }
};

/// Returns the most leaves that a tree of so many rows has before it is pruned.
inline Index most_leaves(const ForestPlan& plan, Index rows) {
  const tree::Options& options = plan.options;
  return std::min(rows / std::min(options.min_samples_leaf, rows), Index{1} << std::min<Index>(options.max_depth, 40));
}

/// Returns the number of threads that have room to grow a tree each.
int workers_with_room(Context& context, const ForestPlan& plan, Index rows);

/// Holds the random draws of one tree.
struct TreeDraws {
  Bootstrap rows;
  RandomStream root;
};

/// Receives a tree that is grown, with its position among the draws. Several threads may call it at once. It is not
/// called for a tree that has drawn no row.
using TakeTree = std::function<void(Index position, tree::GrowingTree& tree)>;

/// A GPU grows trees whose columns are all numbers, with up to this many classes.
inline constexpr Index max_gpu_classes = 32;

/// Returns the GPU memory that one tree needs, besides the rows and their bins.
Index gpu_tree_bytes(const ForestPlan& plan, Index rows);

/// Grows whole trees from rows on a GPU, as many at once as fit. It returns the positions of those that it leaves to
/// the CPU, because they have a large node that bins cannot split.
std::vector<Index> grow_on_gpu(Context& context, Place gpu, const ForestPlan& plan, const tree::NodeRowsView& rows,
                               std::span<const TreeDraws> draws, const TakeTree& take);

}  // namespace orefold::forest
