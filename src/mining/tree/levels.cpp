// A pass counts ranges of values in cells. The splits between cells are judged, and a cell that could hide a better one
// becomes a range for a later pass.

#include "mining/tree/levels.hpp"

#include <algorithm>
#include <numeric>

#include "mining/tree/count_plan.hpp"

namespace orefold::tree {
namespace {

/// The cells of one range that have rows.
struct Occupied {
  Totals sums;  // As in Stretches.
  std::vector<Reach> cells;
  Totals missing;
};

class LevelSearch {
 public:
  LevelSearch(Dataset& data, const Reading& reading, Growth& growth, Strategy strategy, std::vector<Frontier> nodes)
      : data_(data), reading_(reading), growth_(growth), strategy_(strategy), nodes_(std::move(nodes)) {
    for (Frontier& frontier : nodes_) {
      contests_.emplace_back(growth.rules(), frontier.node->totals);
      frontier.columns.resize(data.columns());
    }
    has_missing_.resize(nodes_.size() * data.columns());
  }

  std::vector<Frontier> run() {
    while (!open_.empty() || started_ < std::ssize(has_missing_)) take_a_pass();
    std::vector<Frontier> children;
    for (Index number = 0; number < std::ssize(nodes_); ++number) split(number, children);
    return children;
  }

 private:
  Range whole_column(Index number) const {
    const Index owner = number / data_.columns();
    const auto column = static_cast<std::int32_t>(number % data_.columns());
    const Node& node = *nodes_[owner].node;
    Reach reach = nodes_[owner].columns[column];
    reach.values = std::min(reach.values, node.rows());
    return {owner, column, reach, node.rows(), node.depth};
  }

  /// The latest ranges go first, which bounds how many wait.
  void take_a_pass() {
    Context& context = data_.context();
    const Index range_bytes = Index{sizeof(Range)} + 16 * (reading_.classes + 3);
    const Reservation held = context.budget(host).reserve(std::ssize(open_) * range_bytes, "ranges of values");
    CountPlan plan(data_, reading_, strategy_, std::ssize(open_) + std::ssize(has_missing_) - started_);
    while (!open_.empty() && plan.take(open_.back())) open_.pop_back();
    while (open_.empty() && started_ < std::ssize(has_missing_) && plan.take(whole_column(started_))) ++started_;

    const CountPass pass = plan.finish(growth_.root(), nodes_);
    context.begin_stage("Counting", 1);
    const Reduction counts = data_.fold(pass);
    const Index earlier = std::ssize(open_);
    context.run(std::ssize(plan.ranges()), [&](Index number, int /*worker*/) {
      const Range& range = plan.ranges()[number];
      examine(range, occupied_cells(pass, counts, range, pass.rulers.items[number]));
    });
    // Threads have added them in any order, and every rank must plan the same next pass.
    std::ranges::sort(open_.begin() + earlier, open_.end(), {},
                      [](const Range& range) { return std::tuple(range.owner, range.column, range.reach.low); });
    std::erase_if(open_, [&](const Range& range) { return !contests_[range.owner].admits(range.bound); });
  }

  Occupied occupied_cells(const CountPass& pass, const Reduction& counts, const Range& range,
                          const Ruler& ruler) const {
    const Judge& judge = contests_[range.owner].judge();
    const Tallies& weights = CountPass::weights(counts, ruler.group);
    const Minima& extremes = CountPass::extremes(counts, ruler.group);
    Totals own(judge.lanes());
    const auto has_rows = [&](Index cell) {
      for (Index lane = 0; lane < judge.classes(); ++lane)
        own[lane] = weights.state(cell * pass.lanes() + judge.label(lane));
      own.back() = reading_.is_weighted() ? weights.state((cell + 1) * pass.lanes() - 1) : weight_of(own);
      return own.back() > 0;
    };
    Occupied found{range.before, {}, range.missing};
    if (range.is_whole_column()) {
      has_rows(ruler.first_cell + ruler.cells);
      found = {Totals(judge.lanes()), {}, own};
    }
    for (Index cell = ruler.first_cell; cell < ruler.first_cell + ruler.cells; ++cell) {
      if (!has_rows(cell)) continue;
      for (const Weight weight : own) found.sums.push_back(found.sums.end()[-judge.lanes()] + weight);
      const auto whole = static_cast<double>(cell - ruler.first_cell);
      const double low = ruler.is_whole ? whole : value_of(extremes.state(2 * cell).value);
      const double high = ruler.is_whole ? whole : value_of(-extremes.state(2 * cell + 1).value);
      found.cells.push_back({low, high, low == high ? 1 : own.back()});
    }
    const Index missing_rows = range.is_whole_column() ? found.missing.back() : 0;
    require_unchanged(found.sums.back() - found.sums[judge.classes()] + missing_rows == range.rows);
    return found;
  }

  void examine(const Range& range, Occupied found) {
    Contest& contest = contests_[range.owner];
    if (reading_.categories[range.column] > 0) return offer_categories(contest, range.column, std::move(found));
    if (range.is_whole_column()) note_column(range, found);
    const Index lanes = contest.judge().lanes();
    const Stretches stretches{found.sums.data(), std::ssize(found.cells), found.missing.data()};
    contest.offer_boundaries(stretches, [&](double cost, Index cell, bool missing_goes_left) {
      const double threshold = threshold_between(found.cells[cell - 1].high, found.cells[cell].low);
      return Candidate{
          cost, {range.column, missing_goes_left, threshold}, stretches.left_of(cell, lanes, missing_goes_left)};
    });
    for (Index cell = 0; cell < stretches.count; ++cell) {
      const Reach& reach = found.cells[cell];
      const double bound = reach.values > 1 ? contest.bound(stretches, cell) : impossible;
      if (!contest.admits(bound)) continue;
      // Even cells do little for values that are spread over many magnitudes.
      const bool goes_by_keys = 2 * reach.values > range.rows && !range.goes_by_keys;
      const std::scoped_lock lock(mutex_);
      open_.push_back({range.owner, range.column, reach, reach.values, range.depth, goes_by_keys, bound,
                       stretches.left_of(cell, lanes, false), found.missing});
    }
  }

  void note_column(const Range& range, const Occupied& found) {
    contests_[range.owner].offer_missing_alone(range.column, found.missing.data());
    has_missing_[range.owner * data_.columns() + range.column] = found.missing.back() > 0 ? 1 : 0;
    Reach all{0, 0, 0};
    if (!found.cells.empty()) all = {found.cells.front().low, found.cells.back().high, 0};
    for (const Reach& cell : found.cells) all.values += cell.values;
    nodes_[range.owner].columns[range.column] = all;
  }

  static void offer_categories(Contest& contest, std::int32_t column, Occupied found) {
    const Index lanes = contest.judge().lanes();
    std::vector<std::int32_t> codes;
    codes.reserve(found.cells.size() + 1);
    for (const Reach& cell : found.cells) codes.push_back(static_cast<std::int32_t>(cell.low));
    if (found.missing.back() > 0) codes.push_back(-1);
    Totals& weights = found.sums;
    std::transform(weights.begin() + lanes, weights.end(), weights.begin(), weights.begin(), std::minus{});
    std::ranges::copy(found.missing, weights.end() - lanes);
    contest.offer_subset(column, codes, weights.data());
  }

  void split(Index number, std::vector<Frontier>& children) {
    std::optional<Candidate> winner = contests_[number].take_winner();
    if (!winner) return;
    auto& [node, columns] = nodes_[number];
    const bool has_missing = has_missing_[number * data_.columns() + winner->rule.column] != 0;
    const Totals left = contests_[number].judge().expanded(winner->left.data());
    if (!growth_.split(*node, std::move(winner->rule), left, has_missing, 0)) return;
    for (Node* child : {node->left, node->right}) {
      if (!growth_.may_split(*child)) continue;
      Reach& reach = children.emplace_back(Frontier{child, columns}).columns[node->rule.column];
      if (node->rule.codes.empty())
        (child == node->left ? reach.high : reach.low) = std::min(node->rule.threshold, reach.high);
    }
  }

  Dataset& data_;
  const Reading& reading_;
  Growth& growth_;
  Strategy strategy_;
  std::vector<Frontier> nodes_;
  std::deque<Contest> contests_;
  std::vector<std::uint8_t> has_missing_;  // [node][column]
  Index started_ = 0;                      // So many of those have had their first pass.
  std::mutex mutex_;
  std::vector<Range> open_;
};

}  // namespace

Totals count_classes(Dataset& data, const Reading& reading) {
  const Ruler everything{-HUGE_VAL, HUGE_VAL, 0, 0, 2, 0, 1, 63, 0, true, true};
  const CountPass pass{{{{Fork{}}}, {}}, reading, {{everything}}, {0, 1}, {everything.cells + 1, 0}};
  const Reduction counts = data.fold(pass);
  Totals totals(reading.classes + 1);
  for (Index item = 0; item < pass.cells[0] * pass.lanes(); ++item) {
    totals[item % pass.lanes()] += CountPass::weights(counts, 0).state(item);
  }
  if (!reading.is_weighted()) totals.back() = weight_of(totals);
  return totals;
}

std::vector<Frontier> split_by_passes(Dataset& data, const Reading& reading, Growth& growth, Strategy strategy,
                                      std::vector<Frontier> nodes) {
  return LevelSearch(data, reading, growth, strategy, std::move(nodes)).run();
}

}  // namespace orefold::tree
