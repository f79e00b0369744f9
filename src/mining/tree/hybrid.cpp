#include "mining/tree/hybrid.hpp"

#include <algorithm>

namespace orefold::tree {
namespace {

class Hybrid {
 public:
  Hybrid(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, SubtreeGrower& grower, const Tuning& tuning)
      : data_(data),
        quantiser_(quantiser),
        tree_(tree),
        grower_(grower),
        tuning_(tuning),
        row_bytes_(grower.pass().shape(data.columns()).row_bytes()) {}

  void run() {
    if (tree_.may_split(tree_.root())) waiting_.push_back({&tree_.root(), {}});
    while (!waiting_.empty()) advance();
  }

 private:
  void advance() {
    // The last third is for reading rows, and for the tree.
    const Index room = data_.reduction_memory() / 3 * 2;
    const Index most_rows = std::min(tuning_.most_gathered_rows, grower_.most_rows());
    const auto fits = [&](const FrontierNode& frontier) {
      const Index rows = frontier.node->rows();
      return rows <= grower_.least_rows() ||
             (rows <= most_rows && rows * row_bytes_ + grower_.working_bytes(rows, rows) <= room);
    };
    const auto large = std::ranges::stable_partition(waiting_, fits);
    if (large.empty()) return finish_some(room);
    // One level's passes see either the bins or the values.
    Quantiser quantiser = quantiser_;
    quantiser.ignores_bins = large.front().node->ignores_bins;
    const auto alike = std::ranges::stable_partition(
        large, [&](const FrontierNode& frontier) { return frontier.node->ignores_bins != quantiser.ignores_bins; });
    std::vector<FrontierNode> level(std::move_iterator(alike.begin()), std::move_iterator(alike.end()));
    waiting_.erase(alike.begin(), alike.end());
    std::ranges::move(split_by_passes(data_, quantiser, tree_, tuning_.strategy, std::move(level)),
                      std::back_inserter(waiting_));
  }

  /// Gathers, in one pass, as many nodes as leave room to work on the largest, and grows their subtrees.
  void finish_some(Index room) {
    std::ranges::sort(waiting_, std::greater{}, [](const FrontierNode& frontier) { return frontier.node->rows(); });
    const Index largest = waiting_.front().node->rows();
    Index rows = 0;
    std::vector<Node*> nodes;
    NodeRowsPass pass = grower_.pass();
    for (FrontierNode& frontier : waiting_) {
      const Index more = rows + frontier.node->rows();
      if (rows > 0 && more * row_bytes_ + grower_.working_bytes(largest, more) > room) continue;
      rows = more;
      pass.sizes.push_back(frontier.node->rows());
      nodes.push_back(std::exchange(frontier.node, nullptr));
    }
    std::erase_if(waiting_, [](const FrontierNode& frontier) { return frontier.node == nullptr; });
    PathsToNodes paths(tree_.root(), nodes, quantiser_);
    pass.flat_tree = std::move(paths.flat_tree);
    pass.slots.assign(paths.targets.begin(), paths.targets.end());

    Context& context = data_.context();
    context.begin_stage("Growing", 1 + static_cast<int>(nodes.size()));
    // The working memory is reserved first, because a pass may take what is spare for its caches.
    Reservation held =
        context.budget(grower_.place()).reserve(grower_.working_bytes(largest, rows), "the sorted rows of a node");
    const Reduction result = data_.fold(pass);
    held = {};
    auto& gathered = result.get<NodeRowsGroup>();
    for (Index number = 0; const Node* node : nodes) require_unchanged(gathered[number++].rows() == node->rows());
    grower_.grow(tree_, nodes, gathered);
  }

  Dataset& data_;
  const Quantiser& quantiser_;
  GrowingTree& tree_;
  SubtreeGrower& grower_;
  Tuning tuning_;
  Index row_bytes_;
  std::vector<FrontierNode> waiting_;
};

}  // namespace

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
