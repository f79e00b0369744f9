// Each node has the same stretch of every sorted list, and a split reorders that stretch in place.

#include "mining/tree/resident.hpp"

#include <algorithm>

#include "mining/tree/list_search.hpp"
#include "mining/tree/row_marks.hpp"

namespace orefold::tree {
namespace {

/// Limits the workers, as each needs spare room for half a column, and more could only wait for the largest node's
/// columns.
int workers_for_long_stretches(Index columns, int threads) {
  return static_cast<int>(std::min<Index>(threads, 2 * columns));
}

/// Holds a node whose split is being sought.
struct OpenNode {
  OpenNode(const GrowingTree& tree, Node& node, Index first)
      : node(node), first(first), best_split(tree.params(), node) {
    if (!tree.params().columns.takes_all()) drawn = tree.drawn_columns(node);
  }

  Node& node;
  Index first;
  BestSplit best_split;
  std::vector<bool> drawn;  // It is empty if the node searches every column.
};

using OpenNodes = std::vector<std::unique_ptr<OpenNode>>;

/// Describes a split by which the lists are yet to be partitioned. The larger child comes first in them.
struct PendingSplit {
  const Node* node = nullptr;
  Index first = 0;
  Index larger_rows = 0;
  std::vector<RowMarks::EntrySpan> leaving{};           // These are the smaller child's entries in the split's column.
  std::array<std::unique_ptr<OpenNode>, 2> children{};  // Only children that may split are set.

  bool needs_partition() const { return children[0] || children[1]; }

  /// The parent's column has the first turn. It is often good again, which spares the others most of their search.
  Index column_at(Index turn, Index columns) const { return (node->condition.column + turn) % columns; }
};

/// Grows a node's whole subtree from sorted lists, on the host's threads.
class CpuGrower {
 public:
  CpuGrower(Context& context, GrowingTree& tree, const Categories& categories, const NodeRowsView& node_rows)
      : context_(context),
        tree_(tree),
        lists_(context, node_rows, tree.classes()),
        marks_(context, lists_),
        columns_(node_rows.shape.columns),
        small_rows_(std::clamp<Index>(node_rows.capacity * columns_ / (16 * context.threads()), 1 << 13, 1 << 20) /
                    columns_) {
    for (int worker = 0; worker < context.threads(); ++worker) workers_.push_back({{lists_, categories}});
  }

  /// Threads share large nodes, a level at a time. One thread takes a small node's whole subtree.
  void grow(Node& root) {
    OpenNodes level;
    OpenNode& top = *level.emplace_back(std::make_unique<OpenNode>(tree_, root, 0));
    const int threads = root.rows() > small_rows_ ? context_.threads() : 1;
    context_.run(columns_, threads, [&](Index column, int worker) { search(top, column, worker); });
    while (!level.empty()) level = descend(std::move(level));
  }

 private:
  struct alignas(64) Worker {
    ListSearch search;
    HostArray<Entry> spare{};
  };

  std::span<Entry> entries_of(Index column, Index first, Index rows) const {
    return {lists_.of(column) + first, static_cast<std::size_t>(rows)};
  }

  void search(OpenNode& open, Index column, int worker) {
    if (!open.drawn.empty() && !open.drawn[column]) return;
    const auto entries = entries_of(column, open.first, open.node.rows());
    workers_[worker].search.search(open.best_split, static_cast<std::int32_t>(column), entries);
  }

  /// Splits one level's large nodes and returns their children. It finishes the small nodes' subtrees.
  OpenNodes descend(OpenNodes level) {
    std::ranges::sort(level, std::greater{}, [](const auto& open) { return open->node.rows(); });
    const auto is_large = [&](const auto& open) { return open->node.rows() > small_rows_; };
    const std::span small(std::ranges::partition_point(level, is_large), level.end());
    std::vector<PendingSplit> pending_splits(level.size() - small.size());
    context_.run(std::ssize(pending_splits), context_.threads(),
                 [&](Index number, int worker) { pending_splits[number] = split(*level[number], worker); });
    std::erase_if(pending_splits, [](const PendingSplit& pending) { return !pending.needs_partition(); });
    partition_level(pending_splits, small);
    OpenNodes next;
    for (PendingSplit& pending : pending_splits) keep_children(pending, next);
    return next;
  }

  /// Partitions the lists and searches the children. A thread takes one column of a node at a time, and small subtrees
  /// fill the wait for the last columns.
  void partition_level(std::span<const PendingSplit> pending_splits, std::span<std::unique_ptr<OpenNode>> small) {
    std::vector<RowMarks::EntrySpan> leaving;
    for (const PendingSplit& pending : pending_splits) std::ranges::copy(pending.leaving, std::back_inserter(leaving));
    const std::uint64_t* marks = pending_splits.empty() ? nullptr : marks_.set_together(leaving);
    const auto huge = pending_splits.first(count_huge(pending_splits));
    const auto others = pending_splits.subspan(huge.size());
    for (const PendingSplit& pending : huge) {
      for (Index column = 0; column < columns_; ++column) {
        const std::span<Entry> entries = entries_to_partition(pending, column);
        if (!entries.empty()) lists_.partition(context_, entries, marks);
      }
    }

    const int threads = context_.threads();
    const bool are_long = !others.empty() && others.front().node->rows() * threads > lists_.node_rows().capacity;
    const int workers = are_long ? workers_for_long_stretches(columns_, threads) : threads;
    const Index stretches = std::ssize(pending_splits) * columns_;
    context_.run(stretches + std::ssize(small), workers, [&](Index task, int worker) {
      if (task >= stretches) return finish(std::move(small[task - stretches]), worker);
      const PendingSplit& pending = pending_splits[task / columns_];
      const Index column = pending.column_at(task % columns_, columns_);
      if (task / columns_ >= std::ssize(huge)) partition(pending, column, marks, worker);
      search_children(pending, column, worker);
    });
  }

  /// Returns the number of nodes so large that all threads partition each column, as one thread would keep the others
  /// waiting.
  std::size_t count_huge(std::span<const PendingSplit> pending_splits) const {
    const Index threads = context_.threads();
    if (threads == 1) return 0;
    Index entries = 0;
    for (const PendingSplit& pending : pending_splits) entries += pending.node->rows() * columns_;
    const Index most_rows = std::max(entries / (2 * threads), threads << 14);
    return std::ranges::count_if(pending_splits,
                                 [&](const PendingSplit& pending) { return pending.node->rows() > most_rows; });
  }

  void finish(std::unique_ptr<OpenNode> top, int worker) {
    OpenNodes stack;
    stack.push_back(std::move(top));
    while (!stack.empty()) {
      if (worker == 0 && stack.back()->node.rows() > 1000) context_.poll();
      PendingSplit pending = split(*stack.back(), worker);
      stack.pop_back();
      if (!pending.needs_partition()) continue;
      const std::uint64_t* marks = marks_.set(pending.leaving, worker);
      for (Index turn = 0; turn < columns_; ++turn) {
        const Index column = pending.column_at(turn, columns_);
        partition(pending, column, marks, worker);
        search_children(pending, column, worker);
      }
      const auto entries = entries_of(pending.node->condition.column, pending.first, pending.node->rows());
      marks_.clear(entries.subspan(pending.larger_rows), worker);
      keep_children(pending, stack);
    }
  }

  static void keep_children(PendingSplit& pending, OpenNodes& open_nodes) {
    for (auto& child : pending.children) {
      if (child) open_nodes.push_back(std::move(child));
    }
  }

  /// Calls `use(entries, goes_left)` on stretches that make up the node.
  template <class Use>
  void for_sides(const SplitCondition& condition, std::span<const Entry> entries, const Use& use) const {
    const std::size_t present = lists_.present(condition.column, entries).size();
    use(entries.subspan(present), condition.missing_goes_left);
    entries = entries.first(present);
    if (condition.codes.empty()) {
      const auto below = static_cast<std::size_t>(std::min(condition.threshold, static_cast<double>(present)));
      use(entries.first(below), true);
      return use(entries.subspan(below), false);
    }
    const auto code_of = [&](Entry entry) { return static_cast<std::int32_t>(lists_.value(condition.column, entry)); };
    auto rest = entries.begin();
    for (const std::int32_t code : condition.codes) {
      const auto same = std::ranges::equal_range(rest, entries.end(), code, {}, code_of);
      use({rest, same.begin()}, false);
      use({same.begin(), same.end()}, true);
      rest = same.end();
    }
    use({rest, entries.end()}, false);
  }

  std::optional<SplitCandidate> winner_of(OpenNode& open, int worker) {
    std::optional<SplitCandidate> winner = open.best_split.take_winner();
    while (!winner && tree_.draw_again(open.node)) {
      open.drawn = tree_.drawn_columns(open.node);
      for (Index column = 0; column < columns_; ++column) search(open, column, worker);
      winner = open.best_split.take_winner();
    }
    return winner;
  }

  void measure_children(Node& node, const SplitCondition& found, std::span<const Entry> entries) const {
    const NodeRowsView& rows = lists_.node_rows();
    for (Node* child : {node.left, node.right}) {
      const auto for_rows = [&](const auto& visit) {
        for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
          if (goes_left != (child == node.left)) return;
          for (const Entry entry : side)
            visit(rows.targets()[lists_.layout().row(entry)], rows.weights()[lists_.layout().row(entry)]);
        });
      };
      GrowingTree::set_targets(*child, TargetMoments::of(for_rows));
    }
  }

  PendingSplit split(OpenNode& open, int worker) {
    Node& node = open.node;
    std::optional<SplitCandidate> winner = winner_of(open, worker);
    if (!winner) return {};
    const SplitEvaluator& evaluator = open.best_split.evaluator();
    const SplitCondition& found = winner->condition;
    const std::span<const Entry> entries = entries_of(found.column, open.first, node.rows());
    Totals& left = winner->left;
    if (left.empty()) {
      left.resize(evaluator.lanes());
      for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
        if (goes_left) lists_.add(evaluator, side, left.data());
      });
    }
    SplitCondition condition = found;
    if (condition.codes.empty() && condition.threshold != HUGE_VAL) {
      const Entry* above = &entries[static_cast<std::size_t>(condition.threshold)];
      condition.threshold =
          threshold_between(lists_.value(condition.column, above[-1]), lists_.value(condition.column, *above));
    }
    if (!tree_.split(node, std::move(condition), evaluator.expanded(left.data()), winner->has_missing, worker))
      return {};
    if (tree_.has_targets()) measure_children(node, found, entries);

    const bool left_is_larger = node.left->rows() >= node.right->rows();
    Node& larger = left_is_larger ? *node.left : *node.right;
    Node& smaller = left_is_larger ? *node.right : *node.left;
    PendingSplit pending{&node, open.first, larger.rows()};
    if (tree_.may_split(larger)) pending.children[0] = std::make_unique<OpenNode>(tree_, larger, open.first);
    if (tree_.may_split(smaller)) {
      pending.children[1] = std::make_unique<OpenNode>(tree_, smaller, open.first + larger.rows());
    }
    if (!pending.needs_partition()) return {};
    for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
      if (goes_left != left_is_larger && !side.empty()) pending.leaving.push_back(side);
    });
    return pending;
  }

  /// Returns no entries for a column with one value. That is never used again below this node, so it does not matter
  /// which rows it has.
  std::span<Entry> entries_to_partition(const PendingSplit& pending, Index column) const {
    const std::span<Entry> entries = entries_of(column, pending.first, pending.node->rows());
    return lists_.layout().key(entries.front() ^ entries.back()) == 0 ? std::span<Entry>() : entries;
  }

  void partition(const PendingSplit& pending, Index column, const std::uint64_t* marks, int worker) {
    const std::span<Entry> entries = entries_to_partition(pending, column);
    if (entries.empty()) return;
    const Index room = std::ssize(entries) - pending.larger_rows + PackedKernels::overrun;
    lists_.partition(entries, marks, workers_[worker].spare.reuse(context_.budget(host), room, "parting rows"));
  }

  void search_children(const PendingSplit& pending, Index column, int worker) {
    for (const auto& child : pending.children) {
      if (child) search(*child, column, worker);
    }
  }

  Context& context_;
  GrowingTree& tree_;
  SortedLists lists_;
  RowMarks marks_;
  Index columns_;
  Index small_rows_;
  std::vector<Worker> workers_;
};

}  // namespace

Index cpu_bytes(Index columns, int threads, Index rows) {
  // A worker's spare room is for a smaller child, and grows by half at a time. The other workers together need as much
  // as one of those, and the lists have a spare column.
  const Index entries = columns + 1 + divide_up(3 * (workers_for_long_stretches(columns, threads) + 1), 4);
  return rows * (entries * Index{sizeof(Entry)} + divide_up(threads + 1, 8));
}

void grow_on_cpu(Context& context, GrowingTree& tree, const Categories& categories, Node& node,
                 const NodeRowsView& node_rows) {
  CpuGrower(context, tree, categories, node_rows).grow(node);
}

}  // namespace orefold::tree
