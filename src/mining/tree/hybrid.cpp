#include "mining/tree/hybrid.hpp"

#include <algorithm>
#include <numeric>

namespace orefold::tree {
namespace {

class Hybrid {
 public:
  Hybrid(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, SubtreeGrower& grower, const Tuning& tuning)
      : data_(data), quantiser_(quantiser), tree_(tree), grower_(grower), tuning_(tuning) {}

  void run() {
    if (tree_.may_split(tree_.root())) waiting_.push_back({&tree_.root(), {}});
    grower_.measure(tree_, waiting_);
    while (!waiting_.empty()) advance();
  }

 private:
  void advance() {
    // The last third is for reading rows, and for the tree.
    const Index room = data_.reduction_memory() / 3 * 2;
    const Index most_rows = std::min(tuning_.most_gathered_rows, grower_.most_rows());
    const auto fits = [&](const FrontierNode& frontier) {
      const Index rows = frontier.node->rows();
      return rows <= grower_.least_rows() || (rows <= most_rows && grower_.bytes(rows, rows, frontier.entries) <= room);
    };
    const auto large = std::ranges::stable_partition(waiting_, fits);
    if (large.empty()) return finish_some(room);
    for (FrontierNode& small : std::ranges::subrange(waiting_.begin(), large.begin()))
      small.columns = std::vector<ValueInterval>();
    // One level's passes see either the bins or the values.
    Quantiser quantiser = quantiser_;
    quantiser.ignores_bins = large.front().node->ignores_bins;
    const auto alike = std::ranges::stable_partition(
        large, [&](const FrontierNode& frontier) { return frontier.node->ignores_bins != quantiser.ignores_bins; });
    std::vector<FrontierNode> level(std::move_iterator(alike.begin()), std::move_iterator(alike.end()));
    waiting_.erase(alike.begin(), alike.end());
    std::vector<FrontierNode> next = split_by_passes(data_, quantiser, tree_, tuning_.strategy, std::move(level));
    grower_.measure(tree_, next);
    std::ranges::move(next, std::back_inserter(waiting_));
  }

  /// Gathers, in one pass, as many nodes as leave room to work on the largest, and grows their subtrees.
  void finish_some(Index room) {
    std::ranges::sort(waiting_, std::greater{}, [](const FrontierNode& frontier) { return frontier.node->rows(); });
    const Index largest = waiting_.front().node->rows();
    Index rows = 0;
    Index entries = 0;
    std::vector<Node*> nodes;
    for (FrontierNode& frontier : waiting_) {
      if (rows > 0 && grower_.bytes(largest, rows + frontier.node->rows(), entries + frontier.entries) > room) continue;
      rows += frontier.node->rows();
      entries += frontier.entries;
      nodes.push_back(std::exchange(frontier.node, nullptr));
    }
    std::erase_if(waiting_, [](const FrontierNode& frontier) { return frontier.node == nullptr; });
    data_.context().begin_stage("Growing", 1 + static_cast<int>(nodes.size()));
    grower_.finish(tree_, nodes, entries);
  }

  Dataset& data_;
  const Quantiser& quantiser_;
  GrowingTree& tree_;
  SubtreeGrower& grower_;
  Tuning tuning_;
  std::vector<FrontierNode> waiting_;
};

}  // namespace

Index DenseGrower::bytes(Index largest_rows, Index rows, Index /*entries*/) const {
  const NodeRowsShape shape{data_.type(), data_.columns(), quantiser_.is_weighted(), quantiser_.has_targets,
                            is_by_rows_};
  return rows * shape.row_bytes() + working_bytes(largest_rows, rows);
}

void DenseGrower::finish(GrowingTree& tree, std::span<Node* const> nodes, Index /*entries*/) {
  PathsToNodes paths(tree.root(), nodes, quantiser_);
  NodeRowsPass pass{std::move(paths.flat_tree),
                    quantiser_,
                    data_.type(),
                    is_by_rows_,
                    {paths.targets.begin(), paths.targets.end()},
                    std::vector<Index>(nodes.size())};
  std::ranges::transform(nodes, pass.sizes.begin(), &Node::rows);
  const Index working = working_bytes(pass.sizes.front(), std::reduce(pass.sizes.begin(), pass.sizes.end()));
  // The working memory is reserved first, because a pass may take what is spare for its caches.
  Reservation held = data_.context().budget(place()).reserve(working, "the sorted rows of a node");
  const Reduction result = data_.fold(pass);
  held = {};
  auto& gathered = result.get<NodeRowsGroup>();
  for (Index number = 0; const Node* node : nodes) require_unchanged(gathered[number++].rows() == node->rows());
  grow(tree, nodes, gathered);
}

std::unique_ptr<GrowingTree> start_tree(Dataset& data, const Quantiser& quantiser, const Options& options,
                                        const ColumnSampler& columns, RandomStream random) {
  RootSums root;
  if (quantiser.has_targets) {
    root.targets = measure_targets(data, quantiser, {{{FlatNode{}}}, {}}, {0}).front();
  } else {
    root.totals = count_classes(data, quantiser);
    const bool needs_rows =
        quantiser.is_weighted() && std::ranges::max(quantiser.categories) >= max_enumerated_categories;
    root.class_rows = needs_rows ? count_classes(data, quantiser.counting_rows()) : root.totals;
  }
  return root.rows() == 0 ? nullptr : std::make_unique<GrowingTree>(data.context(), options, columns, random, root);
}

void grow_hybrid(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, SubtreeGrower& grower,
                 const Tuning& tuning) {
  Hybrid(data, quantiser, tree, grower, tuning).run();
}

}  // namespace orefold::tree
