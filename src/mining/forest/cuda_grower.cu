// The GPU finds the splits. The host's threads then make the trees from those, under all the rules of a GrowingTree.

#include "mining/forest/cuda_level.cuh"

namespace orefold::forest {
namespace {

using tree::GrowingTree;
using tree::Node;

LevelSplits splits_at(void* memory, const ForestPlan& plan) {
  return {static_cast<std::byte*>(memory), plan.quantiser.classes + 1, plan.quantiser.has_targets};
}

void set_bins_on_gpu(const BinnedRowsView& data, const tree::QuantiserView& quantiser) {
  gpu::for_items(data.raw.capacity * data.columns(), [=] __device__(Index item) {
    const Index column = item % data.columns();
    const double bin = quantiser.value(data.raw.value(column, item / data.columns()), column);
    data.bins[item] = is_missing(bin) ? missing_cell : static_cast<std::uint8_t>(bin);
  });
}

/// Lists each tree's rows from a multiple of the number of all rows on, and counts them.
void draw_rows(const BinnedRowsView& data, const TreeDraws* draws, Index trees, SampledRow* rows, Index* counts) {
  const Index capacity = data.raw.capacity;
  gpu::for_items<1>(trees * capacity, [=] __device__(Index item) {
    const Index tree = item / capacity;
    const SampledRow row = data.sampled(item % capacity, draws[tree].rows);
    if (row.weight > 0) rows[tree * capacity + gpu::count_up(counts + tree)] = row;
  });
}

/// Holds the GPU's memory for the nodes of a level, and for the splits above them.
struct LevelMemory {
  Buffer nodes;
  Buffer large_nodes;
  Buffer splits;
  LevelCounts counts{};
};

/// Grows one batch of trees.
class CudaGrower {
 public:
  CudaGrower(Context& context, Place gpu, const ForestPlan& plan, const BinnedRowsView& data,
             std::span<const TreeDraws> draws)
      : context_(context), budget_(context.budget(gpu)), plan_(plan), data_(data), draws_(draws), scratch_(budget_) {
    for (Buffer& rows : rows_)
      rows = budget_.allocate(std::ssize(draws) * data.raw.capacity * Index{sizeof(SampledRow)}, "the rows of trees");
    for (LevelMemory level = roots(); level.counts.splits > 0;) {
      context_.poll();
      LevelMemory next = split(level);
      const Index bytes = static_cast<Index>(level.counts.splits) * split_bytes();
      Buffer& copy = levels_.emplace_back(context_.budget(host).allocate(bytes, "the splits of trees"));
      gpu::copy(copy.data(), level.splits.data(), bytes);
      level = std::move(next);
    }
    rows_ = {};
  }

  bool has_rows(Index number) const { return splits_of(0).left(number)[splits_of(0).lanes - 1] > 0; }

  /// Makes a tree that has rows, or returns null if the CPU must grow it.
  std::unique_ptr<GrowingTree> tree(Index number, int worker) const {
    const LevelSplits top = splits_of(0);
    tree::RootSums sums;
    if (top.has_targets) sums.targets = top.moments(number)[0];
    if (!top.has_targets) sums.totals = sums.class_rows = {top.left(number), top.left(number) + top.lanes};
    auto tree = std::make_unique<GrowingTree>(context_, plan_.options, plan_.columns, draws_[number].root, sums);
    for (std::vector<std::pair<Node*, Index>> stack{{&tree->root(), top.head(number).children[0]}}; !stack.empty();) {
      const auto [node, split] = stack.back();
      stack.pop_back();
      if (split == SplitHead::needs_values && tree->may_split(*node)) return nullptr;
      if (split < 0 || !tree->may_split(*node) || !apply(*tree, *node, split, worker)) continue;
      const SplitHead& head = splits_of(node->depth + 1).head(split);
      stack.insert(stack.end(), {{node->right, head.children[1]}, {node->left, head.children[0]}});
      if (head.children[1] >= 0) __builtin_prefetch(&splits_of(node->depth + 2).head(head.children[1]));
    }
    return tree;
  }

 private:
  Index split_bytes() const { return splits_at(nullptr, plan_).split_bytes(); }
  LevelSplits splits_of(Index level) const { return splits_at(levels_[level].data(), plan_); }

  bool apply(GrowingTree& tree, Node& node, Index split, int worker) const {
    const LevelSplits splits = splits_of(node.depth + 1);
    const SplitHead& head = splits.head(split);
    if (!tree.split(node,
                    {head.column, head.missing_goes_left != 0, head.threshold, {}, node.rows() <= most_small_rows},
                    {splits.left(split), splits.left(split) + splits.lanes}, head.has_missing != 0, worker)) {
      return false;
    }
    if (splits.has_targets) GrowingTree::set_targets(*node.left, splits.moments(split)[0]);
    if (splits.has_targets) GrowingTree::set_targets(*node.right, splits.moments(split)[1]);
    return true;
  }

  LevelMemory roots() {
    const Index trees = std::ssize(draws_);
    Index* counts = scratch_(std::vector<Index>(trees));
    draw_rows(data_, scratch_(std::vector(draws_.begin(), draws_.end())), trees, rows_[0].data<SampledRow>(), counts);
    std::vector<LevelNode> nodes(2 * trees);
    std::vector<std::int32_t> large_nodes;
    std::vector<std::byte> splits(trees * split_bytes());
    for (std::int32_t tree = 0; const Index rows : gpu::to_host(counts, trees)) {
      nodes[2 * tree] = {tree * data_.raw.capacity, rows, draws_[tree].root, 0};
      splits_at(splits.data(), plan_).head(tree).children[0] = -1;
      if (rows > most_small_rows) large_nodes.push_back(2 * tree);
      ++tree;
    }
    const LevelCounts found{draws_.size(), large_nodes.size()};
    large_nodes.resize(trees);
    return {gpu::to_device(budget_, nodes, "the nodes of trees"),
            gpu::to_device(budget_, large_nodes, "the nodes of trees"),
            gpu::to_device(budget_, splits, "the splits of trees"), found};
  }

  LevelMemory split(const LevelMemory& level) {
    const tree::Options& options = plan_.options;
    const Index depth = std::ssize(levels_);
    const Index nodes = 2 * static_cast<Index>(level.counts.splits);
    const auto large = static_cast<Index>(level.counts.large_nodes);
    const Index most_splits = std::min(
        nodes, std::ssize(draws_) * std::min(most_leaves(plan_, data_.raw.capacity), data_.raw.capacity / 2 + 1));
    LevelMemory next{budget_.allocate(2 * most_splits * Index{sizeof(LevelNode)}, "the nodes of trees"),
                     budget_.allocate((2 * large + 1) * Index{sizeof(std::int32_t)}, "the nodes of trees"),
                     budget_.allocate(most_splits * split_bytes(), "the splits of trees")};
    scratch_.reuse();
    auto* counts = scratch_.allocate<LevelCounts>(1);
    gpu::clear(counts, sizeof *counts);
    const GrowthRules rules{tree::searched_criterion(options.criterion), options.min_samples_split,
                            options.min_samples_leaf, options.min_weight_fraction_leaf, plan_.columns};
    split_level({data_, rules, depth >= std::min(options.max_depth, options.max_leaf_nodes - 1),
                 rows_[depth % 2].data<SampledRow>(), level.nodes.data<LevelNode>(), nodes,
                 level.large_nodes.data<std::int32_t>(), large, splits_at(level.splits.data(), plan_),
                 splits_at(next.splits.data(), plan_), counts, rows_[1 - depth % 2].data<SampledRow>(),
                 next.nodes.data<LevelNode>(), next.large_nodes.data<std::int32_t>()},
                scratch_);
    gpu::copy(&next.counts, counts, sizeof *counts);
    return next;
  }

  Context& context_;
  Budget& budget_;
  const ForestPlan& plan_;
  BinnedRowsView data_;
  std::span<const TreeDraws> draws_;
  gpu::DeviceArrays scratch_;
  std::array<Buffer, 2> rows_;  // A level reads one list, and writes the other.
  std::vector<Buffer> levels_;  // These hold the splits on the host.
};

/// Returns the memory of the rows, and of two levels that each have a node for every leaf.
Index bytes_without_scratch(const ForestPlan& plan, Index rows) {
  const Index node_bytes = 2 * Index{sizeof(LevelNode)} + splits_at(nullptr, plan).split_bytes() + 8;
  return 2 * rows * Index{sizeof(SampledRow)} + 2 * std::min(most_leaves(plan, rows) + 2, rows / 2 + 2) * node_bytes;
}

}  // namespace

Index gpu_tree_bytes(const ForestPlan& plan, Index rows) {
  return bytes_without_scratch(plan, rows) + 2 * level_scratch_bytes(plan.columns);
}

std::vector<Index> grow_on_gpu(Context& context, Place gpu, const ForestPlan& plan, const tree::NodeRowsView& rows,
                               std::span<const TreeDraws> draws, const TakeTree& take) {
  const gpu::DeviceGuard guard(gpu);
  Budget& budget = context.budget(gpu);
  gpu::DeviceArrays arrays(budget);
  const BinnedRowsView data{rows, arrays.allocate<std::uint8_t>(rows.capacity * rows.shape.columns)};
  set_bins_on_gpu(data, plan.quantiser.view(arrays));
  const Index host_bytes = most_leaves(plan, rows.capacity) * splits_at(nullptr, plan).split_bytes();
  const Index most_trees = std::min(
      {(budget.available() - 2 * level_scratch_bytes(plan.columns)) / bytes_without_scratch(plan, rows.capacity),
       std::min(context.budget(host).available() / 8, Index{2} << 30) / host_bytes, (Index{1} << 30) / rows.capacity});
  // The GPU grows the next batch while the host's threads make the trees of this one.
  constexpr Index usual_batch = 34;
  const Index count = std::ssize(draws);
  const Index batch = divide_up(
      count,
      divide_up(count, std::clamp<Index>(most_trees, 1, std::max(usual_batch, (Index{1} << 22) / rows.capacity))));
  std::unique_ptr<const CudaGrower> next;
  const auto grow_from = [&](Index first) {
    if (first < count)
      next = std::make_unique<const CudaGrower>(context, gpu, plan, data,
                                                draws.subspan(first, std::min(batch, count - first)));
  };
  std::vector<Index> left_over(count, -1);
  grow_from(0);
  for (Index first = 0; first < count; first += batch) {
    const auto grown = std::move(next);
    const auto make_tree = [&](Index number, int worker) {
      if (!grown->has_rows(number)) return;
      if (const auto tree = grown->tree(number, worker)) return take(first + number, *tree);
      left_over[first + number] = first + number;
    };
    context.pool().run_beside(
        std::min(batch, count - first), workers_with_room(context, plan, rows.capacity), make_tree,
        [&] { grow_from(first + batch); }, [&] { context.poll(); });
  }
  std::erase(left_over, -1);
  return left_over;
}

}  // namespace orefold::forest
