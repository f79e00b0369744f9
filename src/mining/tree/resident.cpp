// Each node has the same stretch of every sorted list, and a split reorders that stretch in place.

#include "mining/tree/resident.hpp"

#include <algorithm>

#include "mining/tree/list_search.hpp"

namespace orefold::tree {
namespace {

/// More could only wait for a large node's columns.
int workers_for_large_nodes(Index columns, int threads) {
  return static_cast<int>(std::min<Index>(threads, 2 * columns));
}

/// A bit for each row, set while it moves to a smaller child. Each worker has its own, so none shares a cache line.
using Marks = HostArray<std::uint64_t>;

/// A node whose split is being sought.
struct Branch {
  Branch(const Growth& growth, Node& node, Index first)
      : node(node), first(first), contest(growth.rules(), node.totals) {}

  Node& node;
  Index first;
  Contest contest;
};

/// A split that the lists are yet to follow. The larger child comes first in them.
struct Parting {
  const Node* node = nullptr;
  Index first = 0;
  Index larger_rows = 0;
  const Marks* marks = nullptr;
  std::array<std::unique_ptr<Branch>, 2> children{};  // Those that may split.

  bool matters() const { return children[0] || children[1]; }
};

class Grower {
 public:
  Grower(Context& context, Growth& growth, const Categories& categories, const PileView& pile)
      : context_(context),
        growth_(growth),
        lists_(context, pile, growth.options().classes),
        columns_(pile.shape.columns),
        small_rows_(std::clamp<Index>(pile.capacity * columns_ / (16 * context.threads()), 1 << 13, 1 << 20) /
                    columns_) {
    for (int worker = 0; worker < context.threads(); ++worker) workers_.push_back({{lists_, categories}});
  }

  /// Threads share the columns of large nodes, a level at a time, and then take a small node's whole subtree each.
  void grow(Node& root) {
    std::vector<std::unique_ptr<Branch>> level;
    Branch& top = *level.emplace_back(std::make_unique<Branch>(growth_, root, 0));
    const int threads = root.rows() > small_rows_ ? context_.threads() : 1;
    run(columns_, threads, [&](Index column, int worker) { search(top, column, worker); });
    std::vector<std::unique_ptr<Branch>> small;
    while (true) {
      const auto is_large = [&](const auto& branch) { return branch->node.rows() > small_rows_; };
      std::ranges::sort(level, std::greater{}, [](const auto& branch) { return branch->node.rows(); });
      const auto large_end = std::ranges::partition_point(level, is_large);
      std::move(large_end, level.end(), std::back_inserter(small));
      level.erase(large_end, level.end());
      if (level.empty()) break;
      level = descend(level);
    }
    for (Worker& worker : workers_) worker.spare = {};
    std::ranges::sort(small, std::greater{}, [](const auto& branch) { return branch->node.rows(); });
    run(std::ssize(small), threads, [&](Index number, int worker) { finish(std::move(small[number]), worker); });
  }

 private:
  struct alignas(64) Worker {
    ListSearch search;
    Marks marks{};
    HostArray<Entry> spare{};
  };

  void run(Index tasks, int workers, const ThreadPool::Task& task) {
    context_.pool().run(tasks, workers, [&](Index number, int worker) {
      if (worker == 0) context_.poll();
      task(number, worker);
    });
  }

  std::span<Entry> entries_of(Index column, Index first, Index rows) const {
    return {lists_.of(column) + first, static_cast<std::size_t>(rows)};
  }

  void search(Branch& branch, Index column, int worker) {
    const auto entries = entries_of(column, branch.first, branch.node.rows());
    workers_[worker].search.search(branch.contest, static_cast<std::int32_t>(column), entries);
  }

  std::vector<std::unique_ptr<Branch>> descend(const std::vector<std::unique_ptr<Branch>>& level) {
    std::vector<Parting> partings(level.size());
    run(std::ssize(level), context_.threads(),
        [&](Index number, int worker) { partings[number] = split(*level[number], worker); });
    std::erase_if(partings, [](const Parting& parting) { return !parting.matters(); });
    run(std::ssize(partings) * columns_, workers_for_large_nodes(columns_, context_.threads()),
        [&](Index task, int worker) { follow(partings[task / columns_], task % columns_, worker); });
    run(context_.threads(), context_.threads(),
        [&](Index owner, int /*worker*/) { std::ranges::fill(workers_[owner].marks, 0); });
    std::vector<std::unique_ptr<Branch>> next;
    for (Parting& parting : partings) keep_children(parting, next);
    return next;
  }

  void finish(std::unique_ptr<Branch> top, int worker) {
    std::vector<std::unique_ptr<Branch>> stack;
    stack.push_back(std::move(top));
    while (!stack.empty()) {
      if (worker == 0 && stack.back()->node.rows() > 1000) context_.poll();
      Parting parting = split(*stack.back(), worker);
      stack.pop_back();
      if (!parting.matters()) continue;
      for (Index turn = 0; turn < columns_; ++turn) follow(parting, turn, worker);
      const auto entries = entries_of(parting.node->rule.column, parting.first, parting.node->rows());
      for (const Entry entry : entries.subspan(parting.larger_rows)) {
        workers_[worker].marks[lists_.layout().row(entry) / 64] = 0;
      }
      keep_children(parting, stack);
    }
  }

  static void keep_children(Parting& parting, std::vector<std::unique_ptr<Branch>>& branches) {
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
    Totals left(judge.lanes());
    for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
      if (goes_left) lists_.add(judge, side, left.data());
    });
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
    Parting parting{&node, branch.first, larger.rows(), &workers_[worker].marks};
    if (growth_.may_split(larger)) parting.children[0] = std::make_unique<Branch>(growth_, larger, branch.first);
    if (growth_.may_split(smaller)) {
      parting.children[1] = std::make_unique<Branch>(growth_, smaller, branch.first + larger.rows());
    }
    if (!parting.matters()) return {};
    for_sides(found, entries, [&](std::span<const Entry> side, bool goes_left) {
      if (goes_left != left_is_larger) mark(side, worker);
    });
    return parting;
  }

  void mark(std::span<const Entry> entries, int worker) {
    Marks& marks = workers_[worker].marks;
    if (marks.size() == 0) {
      marks = Marks(context_.budget(host), divide_up(lists_.pile().capacity, 64), "the sides of rows");
      std::ranges::fill(marks, 0);
    }
    std::uint64_t* words = marks.data();
    const EntryLayout layout = lists_.layout();
    for (const Entry entry : entries) {
      const auto row = static_cast<std::uint64_t>(layout.row(entry));
      words[row / 64] |= std::uint64_t{1} << row % 64;
    }
  }

  /// The parent's column has the first turn. It is often good again, which spares the others most of their search.
  void follow(Parting& parting, Index turn, int worker) {
    const Index column = (parting.node->rule.column + turn) % columns_;
    const std::span<Entry> entries = entries_of(column, parting.first, parting.node->rows());
    // A column with one value is never used again below, so its rows may be any.
    if (lists_.layout().key(entries.front() ^ entries.back()) == 0) return;
    const Index room = std::ssize(entries) - parting.larger_rows + PackedKernels::overrun;
    Entry* const spare = workers_[worker].spare.reuse(context_.budget(host), room, "parting rows");
    lists_.part(entries, parting.marks->data(), spare);
    for (const auto& child : parting.children) {
      if (child) search(*child, column, worker);
    }
  }

  Context& context_;
  Growth& growth_;
  SortedLists lists_;
  Index columns_;
  Index small_rows_;
  std::vector<Worker> workers_;
};

}  // namespace

Index cpu_bytes(Index columns, int threads, Index rows) {
  // A worker's spare room is for a smaller child, and grows by half at a time.
  const Index entries = columns + workers_for_large_nodes(columns, threads);
  return rows * (entries * Index{sizeof(Entry)} + divide_up(threads, 8));
}

void grow_on_cpu(Context& context, Growth& growth, const Categories& categories, Node& node, const PileView& pile) {
  Grower(context, growth, categories, pile).grow(node);
}

}  // namespace orefold::tree
