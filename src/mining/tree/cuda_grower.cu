// The GPU evaluates the numeric splits and moves the rows. The host picks each node's best split, and keeps the tree.

#include <deque>

#include "mining/tree/cuda_split_search.cuh"
#include "mining/tree/resident.hpp"

namespace orefold::tree {
namespace {

/// These return the bytes that a batch takes on either device, for one tile of every column and for one category of one
/// node.
Index tile_bytes(Index columns, Index classes) {
  return columns * (classes + 2) * Index{sizeof(Weight)} + 4;
}
Index record_bytes(Index classes) {
  return (classes + 2) * Index{sizeof(Weight)};
}

/// Holds a node that waits for a batch, and where its entries start in the lists.
struct WaitingNode {
  Node* node;
  Index first;
};

/// Holds the host's side of some nodes that go through the GPU together.
struct Batch {
  std::vector<Node*> nodes;
  std::vector<DeviceNode> stretches;
  BatchNodes described;
  std::vector<std::uint8_t> draws_again;
  CategoryRecords records;
  Index record_count = 0;
  Index tiles = 0;
  Index bytes = 0;
};

/// Grows a node's whole subtree from sorted lists on a GPU, a batch of nodes at a time.
class CudaGrower {
 public:
  CudaGrower(Context& context, Place gpu, GrowingTree& tree, const Categories& categories,
             const NodeRowsView& node_rows)
      : context_(context),
        budget_(context.budget(gpu)),
        vectors_(keyed::cuda_vectors(context, gpu)),
        tree_(tree),
        categories_(categories),
        has_categories_(std::ranges::max(categories) > 0),
        classes_(tree.classes()),
        lists_(budget_, *vectors_, node_rows, classes_) {}

  void grow(Node& root) {
    for (waiting_ = {{&root, 0}}; !waiting_.empty();) {
      context_.poll();
      Batch batch = next_batch();
      DeviceArrays device_arrays(budget_);
      const DeviceBatch device_batch = lists_.batch_of(batch.stretches, device_arrays);
      split(batch, device_batch);
      partition(batch, device_batch);
    }
  }

 private:
  Batch next_batch() {
    constexpr std::size_t most_nodes = 1 << 16;
    constexpr Index most_sums = Index{1} << 30;
    const Index columns = std::ssize(categories_);
    const Index room = std::min({budget_.available() / 2, context_.budget(host).available() / 4, 8 * most_sums});
    Batch batch;
    for (; !waiting_.empty() && batch.nodes.size() < most_nodes; waiting_.pop_back()) {
      const auto [node, first] = waiting_.back();
      const Index tiles = divide_up(node->rows(), tile_entries);
      const auto records_of = [&](Index count) { return count > 0 ? std::min(count + 1, node->rows()) : 0; };
      batch.bytes += (tiles + 1) * tile_bytes(columns, classes_) + 32 * record_bytes(classes_);
      for (Index column = 0; column < columns && has_categories_; ++column) {
        batch.bytes += records_of(categories_[column]) * record_bytes(classes_);
      }
      if (batch.bytes > room && !batch.nodes.empty()) break;
      batch.nodes.push_back(node);
      batch.stretches.push_back({first, node->rows(), std::exchange(batch.tiles, batch.tiles + tiles)});
      for (Index column = 0; column < columns && has_categories_; ++column) {
        batch.records.starts.push_back(batch.record_count);
        batch.record_count += records_of(categories_[column]);
      }
    }
    return batch;
  }

  /// Calls `use(number, worker)` for each node.
  void for_nodes(const Batch& batch, const ThreadPool::Task& use) {
    const Index count = std::ssize(batch.nodes);
    const Index length = std::max<Index>(256 * count / (count + batch.record_count), 1);
    context_.pool().run(divide_up(count, length), [&](Index task, int worker) {
      for (Index number = task * length; number < std::min((task + 1) * length, count); ++number) use(number, worker);
    });
  }

  void describe(const Node& node, const SplitEvaluator& evaluator, BatchNodes& nodes) const {
    nodes.totals.insert(nodes.totals.end(), node.totals.begin(), node.totals.end());
    nodes.class_pairs.push_back(evaluator.is_binary_gini() ? ClassPair{evaluator.label(0), evaluator.label(1)}
                                                           : ClassPair{-1, -1});
    if (tree_.has_targets()) nodes.scales.push_back(evaluator.scale());
    if (!tree_.params().columns.takes_all())
      std::ranges::copy(tree_.drawn_columns(node), std::back_inserter(nodes.drawn));
  }

  void split(Batch& batch, const DeviceBatch& device_batch) {
    std::deque<BestSplit> best_splits;
    for (const Node* node : batch.nodes)
      describe(*node, best_splits.emplace_back(tree_.params(), *node).evaluator(), batch.described);
    CudaSplitSearch search(budget_, *vectors_, device_batch, tree_.params(), categories_, batch.described);
    const std::vector<std::uint8_t>& drawn = batch.described.drawn;
    std::vector<double> costs = search.lowest_costs();
    if (has_categories_) search.list_categories(batch.records, batch.record_count);
    for_nodes(batch, [&](Index number, int /*worker*/) {
      best_splits[number].expect(costs[number]);
      for (std::int32_t column = 0; column < std::ssize(categories_) && has_categories_; ++column) {
        const bool is_drawn = drawn.empty() || drawn[number * categories_.size() + column] != 0;
        if (is_drawn && categories_[column] > 0) offer_categories(best_splits[number], batch.records, number, column);
      }
      costs[number] = std::min(best_splits[number].ceiling(), __DBL_MAX__);
    });
    Totals lefts;
    const std::vector<DeviceSplit> device_splits = search.first_within(costs, lefts);
    batch.draws_again.resize(batch.nodes.size());
    for_nodes(batch, [&](Index number, int worker) {
      Node& node = *batch.nodes[number];
      const bool has_split =
          apply_best_split(node, best_splits[number], device_splits[number], &lefts[number * (classes_ + 1)], worker);
      batch.draws_again[number] = !has_split && tree_.draw_again(node);
    });
  }

  void offer_categories(BestSplit& best_split, const CategoryRecords& records, Index node, std::int32_t column) const {
    const Index at = node * std::ssize(categories_) + column;
    std::vector<const Weight*> sorted;
    for (Index record = records.starts[at]; record < records.ends[at]; ++record) {
      sorted.push_back(&records.words[record * (classes_ + 2)]);
    }
    std::ranges::sort(sorted, {}, [](const Weight* record) { return static_cast<std::uint64_t>(record[0]); });
    const SplitEvaluator& evaluator = best_split.evaluator();
    std::vector<std::int32_t> codes;
    Totals sums(sorted.size() * evaluator.lanes());
    for (const Weight* record : sorted) {
      evaluator.compact(record + 1, &sums[codes.size() * evaluator.lanes()]);
      codes.push_back(static_cast<std::int32_t>(record[0]));
    }
    sums.insert(sums.end(), evaluator.totals(), evaluator.totals() + evaluator.lanes());
    std::transform(sums.begin() + evaluator.lanes(), sums.end(), sums.begin(), sums.begin(), std::minus{});
    best_split.offer_subset(column, codes, sums.data());
  }

  /// Returns whether the node's draw of columns had any split.
  bool apply_best_split(Node& node, BestSplit& best_split, const DeviceSplit& found, const Weight* left, int worker) {
    const SplitEvaluator& evaluator = best_split.evaluator();
    const double threshold = is_missing(found.high) ? HUGE_VAL : threshold_between(found.low, found.high);
    Totals own(evaluator.lanes());
    evaluator.compact(left, own.data());
    best_split.offer({found.cost, {found.column, found.missing_goes_left, threshold}, std::move(own)});
    std::optional<SplitCandidate> winner = best_split.take_winner();
    if (winner) {
      tree_.split(node, std::move(winner->condition), evaluator.expanded(winner->left.data()), found.has_missing,
                  worker);
    }
    return winner.has_value();
  }

  /// Returns a FlatNode for each of the batch's nodes, which leads to 1 for left and 0 for right.
  static FlatTree splits_of(const Batch& batch) {
    FlatTree splits{{std::vector<FlatNode>(batch.nodes.size())}, {}};
    for (std::size_t number = 0; number < batch.nodes.size(); ++number) {
      if (batch.nodes[number]->is_leaf()) continue;
      const SplitCondition& condition = batch.nodes[number]->condition;
      splits.nodes.items[number] = {.threshold = condition.threshold,
                                    .column = condition.column,
                                    .children = {1, 0, condition.missing_goes_left ? 1 : 0},
                                    .first_code = static_cast<std::int32_t>(splits.codes.size()),
                                    .code_count = static_cast<std::int32_t>(condition.codes.size())};
      splits.codes.insert(splits.codes.end(), condition.codes.begin(), condition.codes.end());
    }
    return splits;
  }

  void partition(const Batch& batch, const DeviceBatch& device_batch) {
    const FlatTree splits = splits_of(batch);
    const std::vector<TargetMoments> sides =
        tree_.has_targets() ? lists_.measure_sides(device_batch, splits) : std::vector<TargetMoments>();
    std::vector<Destination> destinations(batch.nodes.size());
    bool moves_rows = false;
    const auto await = [&](Node& child, std::size_t side, Index first) {
      if (tree_.has_targets()) GrowingTree::set_targets(child, sides[side]);
      if (!tree_.may_split(child)) return Index{-1};
      moves_rows = true;
      return waiting_.emplace_back(WaitingNode{&child, first}).first;
    };
    for (std::size_t number = 0; number < batch.nodes.size(); ++number) {
      Node& node = *batch.nodes[number];
      if (batch.draws_again[number] != 0) waiting_.push_back({&node, batch.stretches[number].first});
      if (node.is_leaf()) continue;
      const Index first = lists_.opposite(batch.stretches[number].first);
      destinations[number] = {await(*node.left, 2 * number + 1, first),
                              await(*node.right, 2 * number, first + node.left->rows())};
    }
    if (moves_rows) lists_.partition(device_batch, splits, destinations);
  }

  Context& context_;
  Budget& budget_;
  std::unique_ptr<keyed::Vectors> vectors_;
  GrowingTree& tree_;
  const Categories& categories_;
  bool has_categories_;
  Index classes_;
  DeviceSortedLists lists_;
  std::vector<WaitingNode> waiting_;
};

}  // namespace

Index gpu_bytes(const Categories& categories, Index classes, Index rows) {
  const Index columns = std::ssize(categories);
  Index bytes = (2 * columns + 1) * rows * Index{sizeof(Entry)};
  bytes += divide_up(rows, tile_entries) * tile_bytes(columns, classes);
  for (const Index count : categories) bytes += std::min(count + 1, rows) * record_bytes(classes);
  return bytes;
}

void grow_on_gpu(Context& context, Place gpu, GrowingTree& tree, const Categories& categories, Node& node,
                 const NodeRowsView& node_rows) {
  CudaGrower(context, gpu, tree, categories, node_rows).grow(node);
}

}  // namespace orefold::tree
