#pragma once

// A GPU grows many trees at once, a level at a time. A thread block splits a large node, and a warp a small one.

#include "core/cuda.cuh"
#include "mining/forest/forest_plan.hpp"

namespace orefold::forest {

/// Describes a node of the present level. Nodes 2s and 2s + 1 are the children of split s of the level above.
struct LevelNode {
  Index first;  ///< This is the position of its first row in the level's list.
  Index rows;
  RandomStream random;
  Weight min_weight;  ///< It is 0 for a root, which finds it from its own weight.
};

/// Describes a split.
struct SplitHead {
  /// This marks a child that its bins cannot split, though its values might. The CPU then grows the tree.
  static constexpr std::int32_t needs_values = -2;

  double threshold;
  std::int32_t column;
  std::uint16_t missing_goes_left;
  std::uint16_t has_missing;
  std::int32_t children[2];  ///< These are their splits in the next level, or -1.
};

/// Views the splits of a level. Each has a head, its left side's totals and, with targets, its children's moments. A
/// root is the left child of a split of a level above the first.
struct LevelSplits {
  std::byte* memory;
  Index lanes;
  bool has_targets;

  OREFOLD_SHARED Index split_bytes() const {
    return static_cast<Index>(sizeof(SplitHead) + lanes * sizeof(Weight) +
                              (has_targets ? 2 * sizeof(tree::TargetMoments) : 0));
  }
  OREFOLD_SHARED SplitHead& head(Index split) const {
    return *reinterpret_cast<SplitHead*>(memory + split * split_bytes());
  }
  OREFOLD_SHARED Weight* left(Index split) const { return reinterpret_cast<Weight*>(&head(split) + 1); }
  OREFOLD_SHARED tree::TargetMoments* moments(Index split) const {
    return reinterpret_cast<tree::TargetMoments*>(left(split) + lanes);
  }
};

/// Counts a level's splits, and the large nodes among their children.
struct LevelCounts {
  unsigned long long splits;
  unsigned long long large_nodes;
};

/// Holds the rules that a GPU applies. They may allow more splits than the tree takes, but no other ones.
struct GrowthRules {
  tree::Criterion criterion;
  Index min_samples_split;
  Index min_samples_leaf;
  double min_weight_fraction_leaf;
  tree::ColumnSampler columns;
};

/// Points to all that the kernels of one level read and write.
struct Level {
  BinnedRowsView data;
  GrowthRules rules;
  bool is_last;
  const SampledRow* rows;
  const LevelNode* nodes;
  Index node_count;
  const std::int32_t* large_nodes;
  Index large_count;
  LevelSplits above;

  LevelSplits splits;
  LevelCounts* counts;  ///< These must be zeros.
  SampledRow* next_rows;
  LevelNode* next_nodes;
  std::int32_t* next_large_nodes;
};

/// Queues the kernels that split a level's nodes. They take their scratch memory from `arrays`.
void split_level(const Level& level, gpu::DeviceArrays& arrays);

/// Returns the most scratch memory that those take.
Index level_scratch_bytes(const tree::ColumnSampler& columns);

}  // namespace orefold::forest
