// The GPU judges the splits on numbers and moves the rows. The host settles each contest, and keeps the tree.

#include <deque>

#include "mining/tree/gpu_search.cuh"
#include "mining/tree/resident.hpp"

namespace orefold::tree {
namespace {

/// What a round takes on either side, for one tile of every column and for one category of one node.
Index tile_bytes(Index columns, Index classes) {
  return columns * (classes + 2) * Index{sizeof(Weight)} + 4;
}
Index record_bytes(Index classes) {
  return (classes + 2) * Index{sizeof(Weight)};
}

struct Stretch {
  Node* node;
  Index first;
};

/// Nodes that go through the GPU together.
struct Batch {
  std::vector<Node*> nodes;
  std::vector<GpuNode> stretches;
  Totals totals;
  CategoryRecords records;
  Index record_count = 0;
  Index tiles = 0;
  Index bytes = 0;
};

class GpuGrower {
 public:
  GpuGrower(Context& context, Place gpu, Growth& growth, const Categories& categories, const PileView& pile)
      : context_(context),
        budget_(context.budget(gpu)),
        vectors_(keyed::gpu_vectors(context, gpu)),
        growth_(growth),
        categories_(categories),
        has_categories_(std::ranges::max(categories) > 0),
        classes_(growth.options().classes),
        lists_(budget_, *vectors_, pile, classes_) {}

  void grow(Node& root) {
    for (waiting_ = {{&root, 0}}; !waiting_.empty();) {
      context_.poll();
      Batch batch = next_batch();
      SentLists sent(budget_);
      const Round round = lists_.round_of(batch.stretches, sent);
      split(batch, round);
      follow(batch, round);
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

  void split(Batch& batch, const Round& round) {
    std::deque<Contest> contests;
    std::vector<GpuJudge> judges;
    for (const Node* node : batch.nodes) {
      const Judge& judge = contests.emplace_back(growth_.rules(), node->totals).judge();
      judges.push_back(judge.is_binary_gini() ? GpuJudge{judge.label(0), judge.label(1)} : GpuJudge{-1, -1});
    }
    GpuSearch search(budget_, *vectors_, round, growth_.rules(), categories_, batch.totals, judges);
    std::vector<double> costs = search.lowest_costs();
    if (has_categories_) search.list_categories(batch.records, batch.record_count);
    for_nodes(batch, [&](Index number, int /*worker*/) {
      contests[number].expect(costs[number]);
      for (std::int32_t column = 0; column < std::ssize(categories_) && has_categories_; ++column) {
        if (categories_[column] > 0) offer_categories(contests[number], batch.records, number, column);
      }
      costs[number] = std::min(contests[number].ceiling(), __DBL_MAX__);
    });
    Totals lefts;
    const std::vector<Finding> findings = search.first_within(costs, lefts);
    for_nodes(batch, [&](Index number, int worker) {
      settle(*batch.nodes[number], contests[number], findings[number], &lefts[number * (classes_ + 1)], worker);
    });
  }

  void offer_categories(Contest& contest, const CategoryRecords& records, Index node, std::int32_t column) const {
    const Index at = node * std::ssize(categories_) + column;
    std::vector<const Weight*> sorted;
    for (Index record = records.starts[at]; record < records.ends[at]; ++record) {
      sorted.push_back(&records.words[record * (classes_ + 2)]);
    }
    std::ranges::sort(sorted, {}, [](const Weight* record) { return static_cast<std::uint64_t>(record[0]); });
    const Judge& judge = contest.judge();
    std::vector<std::int32_t> codes;
    Totals sums(sorted.size() * judge.lanes());
    for (const Weight* record : sorted) {
      judge.compact(record + 1, &sums[codes.size() * judge.lanes()]);
      codes.push_back(static_cast<std::int32_t>(record[0]));
    }
    sums.insert(sums.end(), judge.totals(), judge.totals() + judge.lanes());
    std::transform(sums.begin() + judge.lanes(), sums.end(), sums.begin(), sums.begin(), std::minus{});
    contest.offer_subset(column, codes, sums.data());
  }

  void settle(Node& node, Contest& contest, const Finding& finding, const Weight* left, int worker) {
    const Judge& judge = contest.judge();
    const double threshold = is_missing(finding.high) ? HUGE_VAL : threshold_between(finding.low, finding.high);
    Candidate candidate{finding.cost, {finding.column, finding.missing_goes_left, threshold}, Totals(judge.lanes())};
    judge.compact(left, candidate.left.data());
    contest.offer(std::move(candidate));
    if (std::optional<Candidate> winner = contest.take_winner()) {
      growth_.split(node, std::move(winner->rule), judge.expanded(winner->left.data()), finding.has_missing, worker);
    }
  }

  void follow(const Batch& batch, const Round& round) {
    Routes routes{{std::vector<Fork>(batch.nodes.size())}, {}};
    std::vector<Destination> destinations(batch.nodes.size());
    const std::size_t were_waiting = waiting_.size();
    const auto await = [&](Node& child, Index first) {
      return growth_.may_split(child) ? waiting_.emplace_back(Stretch{&child, first}).first : -1;
    };
    for (std::size_t number = 0; number < batch.nodes.size(); ++number) {
      const Node& node = *batch.nodes[number];
      if (node.is_leaf()) continue;
      const Index first = lists_.opposite(batch.stretches[number].first);
      destinations[number] = {await(*node.left, first), await(*node.right, first + node.left->rows())};
      const Rule& rule = node.rule;
      routes.forks.items[number] = {.threshold = rule.threshold,
                                    .column = rule.column,
                                    .ways = {1, 0, rule.missing_goes_left ? 1 : 0},
                                    .first_code = static_cast<std::int32_t>(routes.codes.size()),
                                    .code_count = static_cast<std::int32_t>(rule.codes.size())};
      routes.codes.insert(routes.codes.end(), rule.codes.begin(), rule.codes.end());
    }
    if (waiting_.size() > were_waiting) lists_.part(round, routes, destinations);
  }

  Context& context_;
  Budget& budget_;
  std::unique_ptr<keyed::Vectors> vectors_;
  Growth& growth_;
  const Categories& categories_;
  bool has_categories_;
  Index classes_;
  GpuLists lists_;
  std::vector<Stretch> waiting_;
};

}  // namespace

Index gpu_bytes(const Categories& categories, Index classes, Index rows) {
  const Index columns = std::ssize(categories);
  Index bytes = (2 * columns + 1) * rows * Index{sizeof(Entry)};
  bytes += divide_up(rows, tile_entries) * tile_bytes(columns, classes);
  for (const Index count : categories) bytes += std::min(count + 1, rows) * record_bytes(classes);
  return bytes;
}

void grow_on_gpu(Context& context, Place gpu, Growth& growth, const Categories& categories, Node& node,
                 const PileView& pile) {
  GpuGrower(context, gpu, growth, categories, pile).grow(node);
}

}  // namespace orefold::tree
