// Each node has the same stretch of every sorted list, and a split reorders that stretch in place.

#include "mining/tree/resident.hpp"

#include <algorithm>

#include "mining/tree/list_search.hpp"
#include "mining/tree/marks.hpp"

namespace orefold::tree {
namespace {

/// Each needs spare room for half a column, and more could only wait for the largest node's columns.
int workers_for_long_stretches(Index columns, int threads) {
  return static_cast<int>(std::min<Index>(threads, 2 * columns));
}

/// A node whose split is being sought.
struct Branch {
  Branch(const Growth& growth, Node& node, Index first)
      : node(node), first(first), contest(growth.rules(), node.totals) {}

  Node& node;
  Index first;
  Contest contest;
};

using Branches = std::vector<std::unique_ptr<Branch>>;

/// A split that the lists are yet to follow. The larger child comes first in them.
struct Parting {
  const Node* node = nullptr;
  Index first = 0;
  Index larger_rows = 0;
  std::vector<Marks::Stretch> leaving{};              // The smaller child's entries in the rule's column.
  std::array<std::unique_ptr<Branch>, 2> children{};  // Those that may split.

  bool matters() const { return children[0] || children[1]; }

  /// The parent's column has the first turn. It is often good again, which spares the others most of their search.
  Index column_at(Index turn, Index columns) const { return (node->rule.column + turn) % columns; }
};

class Grower {
 public:
  Grower(Context& context, Growth& growth, const Categories& categories, const PileView& pile)
      : context_(context),
        growth_(growth),
        lists_(context, pile, growth.options().classes),
        marks_(context, lists_),
        columns_(pile.shape.columns),
        small_rows_(std::clamp<Index>(pile.capacity * columns_ / (16 * context.threads()), 1 << 13, 1 << 20) /
                    columns_) {
    for (int worker = 0; worker < context.threads(); ++worker) workers_.push_back({{lists_, categories}});
  }

  /// Threads share large nodes, a level at a time. One thread takes a small node's whole subtree.
  void grow(Node& root) {
    Branches level;
    Branch& top = *level.emplace_back(std::make_unique<Branch>(growth_, root, 0));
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

  void search(Branch& branch, Index column, int worker) {
    const auto entries = entries_of(column, branch.first, branch.node.rows());
    workers_[worker].search.search(branch.contest, static_cast<std::int32_t>(column), entries);
  }

  /// Returns the children of the large nodes.
  Branches descend(Branches level) {
    std::ranges::sort(level, std::greater{}, [](const auto& branch) { return branch->node.rows(); });
    const auto is_large = [&](const auto& branch) { return branch->node.rows() > small_rows_; };
    const std::span small(std::ranges::partition_point(level, is_large), level.end());
    std::vector<Parting> partings(level.size() - small.size());
    context_.run(std::ssize(partings), context_.threads(),
                 [&](Index number, int worker) { partings[number] = split(*level[number], worker); });
    std::erase_if(partings, [](const Parting& parting) { return !parting.matters(); });
    follow_level(partings, small);
    Branches next;
    for (Parting& parting : partings) keep_children(parting, next);
    return next;
  }

  /// A thread takes one column of a node at a time. Small subtrees fill the wait for the last of those.
  void follow_level(std::span<const Parting> partings, std::span<std::unique_ptr<Branch>> small) {
    std::vector<Marks::Stretch> leaving;
    for (const Parting& parting : partings) std::ranges::copy(parting.leaving, std::back_inserter(leaving));
    const std::uint64_t* marks = partings.empty() ? nullptr : marks_.set_together(leaving);
    const auto huge = partings.first(count_huge(partings));
    const auto others = partings.subspan(huge.size());
    for (const Parting& parting : huge) {
      for (Index column = 0; column < columns_; ++column) {
        const std::span<Entry> entries = entries_to_part(parting, column);
        if (!entries.empty()) lists_.part(context_, entries, marks);
      }
    }

    const int threads = context_.threads();
    const bool are_long = !others.empty() && others.front().node->rows() * threads > lists_.pile().capacity;
    const int workers = are_long ? workers_for_long_stretches(columns_, threads) : threads;
    const Index stretches = std::ssize(partings) * columns_;
    context_.run(stretches + std::ssize(small), workers, [&](Index task, int worker) {
      if (task >= stretches) return finish(std::move(small[task - stretches]), worker);
      const Parting& parting = partings[task / columns_];
      const Index column = parting.column_at(task % columns_, columns_);
      if (task / columns_ >= std::ssize(huge)) part(parting, column, marks, worker);
      search_children(parting, column, worker);
    });
  }

  /// All threads part the columns of so many nodes, as one thread would keep the others waiting.
  std::size_t count_huge(std::span<const Parting> partings) const {
    const Index threads = context_.threads();
    if (threads == 1) return 0;
    Index entries = 0;
    for (const Parting& parting : partings) entries += parting.node->rows() * columns_;
    const Index most_rows = std::max(entries / (2 * threads), threads << 14);
    return std::ranges::count_if(partings, [&](const Parting& parting) { return parting.node->rows() > most_rows; });
  }

  void finish(std::unique_ptr<Branch> top, int worker) {
    Branches stack;
    stack.push_back(std::move(top));
    while (!stack.empty()) {
      if (worker == 0 && stack.back()->node.rows() > 1000) context_.poll();
      Parting parting = split(*stack.back(), worker);
      stack.pop_back();
      if (!parting.matters()) continue;
      const std::uint64_t* marks = marks_.set(parting.leaving, worker);
      for (Index turn = 0; turn < columns_; ++turn) {
        const Index column = parting.column_at(turn, columns_);
        part(parting, column, marks, worker);
        search_children(parting, column, worker);
      }
      const auto entries = entries_of(parting.node->rule.column, parting.first, parting.node->rows());
      marks_.clear(entries.subspan(parting.larger_rows), worker);
      keep_children(parting, stack);
    }
  }

  static void keep_children(Parting& parting, Branches& branches) {
    for (auto& child : parting.children) {
      if (child) branches.push_back(std::move(child));
    }
  }

  /// Calls `use(entries, goes_left)` on stretches that make up the node.
  template <class Use>
  void for_sides(const Rule& rule, std::span<const Entry> entries, const Use& use) const {
    const std::size_t present = lists_.present(rule.column, entries).size();
    use(entries.subspan(present), rule.missing_goes_left);
    entries = entries.first(present);
    if (rule.codes.empty()) {
      const auto below = static_cast<std::size_t>(std::min(rule.threshold, static_cast<double>(present)));
      use(entries.first(below), true);
      return use(entries.subspan(below), false);
    }
    const auto code_of = [&](Entry entry) { return static_cast<std::int32_t>(lists_.value(rule.column, entry)); };
    auto rest = entries.begin();
    for (const std::int32_t code : rule.codes) {
      const auto same = std::ranges::equal_range(rest, entries.end(), code, {}, code_of);
      use({rest, same.begin()}, false);
      use({same.begin(), same.end()}, true);
      rest = same.end();
    }
    use({rest, entries.end()}, false);
  }

  Parting split(Branch& branch, int worker) {
    Node& node = branch.node;
    std::optional<Candidate> winner = branch.contest.take_winner();
    if (!winner) return {};
    const Judge& judge = branch.contest.judge();
    const Rule& found = winner->rule;
    const std::span<const Entry> entries = entries_of(found.column, branch.first, node.rows());
    Totals& left = winner->left;
    if (left.empty()) {
      left.resize(judge.lanes());
      for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
        if (goes_left) lists_.add(judge, side, left.data());
      });
    }
    Rule rule = found;
    if (rule.codes.empty() && rule.threshold != HUGE_VAL) {
      const Entry* above = &entries[static_cast<std::size_t>(rule.threshold)];
      rule.threshold = threshold_between(lists_.value(rule.column, above[-1]), lists_.value(rule.column, *above));
    }
    const bool has_missing = lists_.present(rule.column, entries).size() < entries.size();
    if (!growth_.split(node, std::move(rule), judge.expanded(left.data()), has_missing, worker)) return {};

    const bool left_is_larger = node.left->rows() >= node.right->rows();
    Node& larger = left_is_larger ? *node.left : *node.right;
    Node& smaller = left_is_larger ? *node.right : *node.left;
    Parting parting{&node, branch.first, larger.rows()};
    if (growth_.may_split(larger)) parting.children[0] = std::make_unique<Branch>(growth_, larger, branch.first);
    if (growth_.may_split(smaller)) {
      parting.children[1] = std::make_unique<Branch>(growth_, smaller, branch.first + larger.rows());
    }
    if (!parting.matters()) return {};
    for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
      if (goes_left != left_is_larger && !side.empty()) parting.leaving.push_back(side);
    });
    return parting;
  }

  /// None for a column with one value. That is never used again below, so its rows may be any.
  std::span<Entry> entries_to_part(const Parting& parting, Index column) const {
    const std::span<Entry> entries = entries_of(column, parting.first, parting.node->rows());
    return lists_.layout().key(entries.front() ^ entries.back()) == 0 ? std::span<Entry>() : entries;
  }

  void part(const Parting& parting, Index column, const std::uint64_t* marks, int worker) {
    const std::span<Entry> entries = entries_to_part(parting, column);
    if (entries.empty()) return;
    const Index room = std::ssize(entries) - parting.larger_rows + PackedKernels::overrun;
    lists_.part(entries, marks, workers_[worker].spare.reuse(context_.budget(host), room, "parting rows"));
  }

  void search_children(const Parting& parting, Index column, int worker) {
    for (const auto& child : parting.children) {
      if (child) search(*child, column, worker);
    }
  }

  Context& context_;
  Growth& growth_;
  SortedLists lists_;
  Marks marks_;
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

void grow_on_cpu(Context& context, Growth& growth, const Categories& categories, Node& node, const PileView& pile) {
  Grower(context, growth, categories, pile).grow(node);
}

}  // namespace orefold::tree
