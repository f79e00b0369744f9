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
  Totals totals;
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
        classes_(tree.options().classes),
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
      batch.totals.insert(batch.totals.end(), node->totals.begin(), node->totals.end());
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

  void split(Batch& batch, const DeviceBatch& device_batch) {
    std::deque<BestSplit> best_splits;
    std::vector<ClassPair> class_pairs;
    for (const Node* node : batch.nodes) {
      const SplitEvaluator& evaluator = best_splits.emplace_back(tree_.params(), node->totals).evaluator();
      class_pairs.push_back(evaluator.is_binary_gini() ? ClassPair{evaluator.label(0), evaluator.label(1)}
                                                       : ClassPair{-1, -1});
    }
    CudaSplitSearch search(budget_, *vectors_, device_batch, tree_.params(), categories_, batch.totals, class_pairs);
    std::vector<double> costs = search.lowest_costs();
    if (has_categories_) search.list_categories(batch.records, batch.record_count);
    for_nodes(batch, [&](Index number, int /*worker*/) {
      best_splits[number].expect(costs[number]);
      for (std::int32_t column = 0; column < std::ssize(categories_) && has_categories_; ++column) {
        if (categories_[column] > 0) offer_categories(best_splits[number], batch.records, number, column);
      }
      costs[number] = std::min(best_splits[number].ceiling(), __DBL_MAX__);
    });
    Totals lefts;
    const std::vector<DeviceSplit> device_splits = search.first_within(costs, lefts);
    for_nodes(batch, [&](Index number, int worker) {
      apply_best_split(*batch.nodes[number], best_splits[number], device_splits[number],
                       &lefts[number * (classes_ + 1)], worker);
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

  void apply_best_split(Node& node, BestSplit& best_split, const DeviceSplit& found, const Weight* left, int worker) {
    const SplitEvaluator& evaluator = best_split.evaluator();
    const double threshold = is_missing(found.high) ? HUGE_VAL : threshold_between(found.low, found.high);
    SplitCandidate candidate{found.cost, {found.column, found.missing_goes_left, threshold}, Totals(evaluator.lanes())};
    evaluator.compact(left, candidate.left.data());
    best_split.offer(std::move(candidate));
    if (std::optional<SplitCandidate> winner = best_split.take_winner()) {
      tree_.split(node, std::move(winner->condition), evaluator.expanded(winner->left.data()), found.has_missing,
                  worker);
    }
  }

  void partition(const Batch& batch, const DeviceBatch& device_batch) {
    FlatTree flat_tree{{std::vector<FlatNode>(batch.nodes.size())}, {}};
    std::vector<Destination> destinations(batch.nodes.size());
    const std::size_t were_waiting = waiting_.size();
    const auto await = [&](Node& child, Index first) {
      return tree_.may_split(child) ? waiting_.emplace_back(WaitingNode{&child, first}).first : -1;
    };
    for (std::size_t number = 0; number < batch.nodes.size(); ++number) {
      const Node& node = *batch.nodes[number];
      if (node.is_leaf()) continue;
      const Index first = lists_.opposite(batch.stretches[number].first);
      destinations[number] = {await(*node.left, first), await(*node.right, first + node.left->rows())};
      const SplitCondition& condition = node.condition;
      flat_tree.nodes.items[number] = {.threshold = condition.threshold,
                                       .column = condition.column,
                                       .children = {1, 0, condition.missing_goes_left ? 1 : 0},
                                       .first_code = static_cast<std::int32_t>(flat_tree.codes.size()),
                                       .code_count = static_cast<std::int32_t>(condition.codes.size())};
      flat_tree.codes.insert(flat_tree.codes.end(), condition.codes.begin(), condition.codes.end());
    }
    if (waiting_.size() > were_waiting) lists_.partition(device_batch, flat_tree, destinations);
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
