// A pass builds a histogram of each range of values. The splits between its cells are evaluated, and a cell that could
// hide a better split becomes a range for a later pass.

#include "mining/tree/levels.hpp"

#include <algorithm>
#include <deque>
#include <numeric>

#include "mining/tree/entries/entry_passes.hpp"
#include "mining/tree/histogram_plan.hpp"

namespace orefold::tree {
namespace {

/// Holds those cells of one histogram that have rows.
struct OccupiedCells {
  Totals sums;  // These are prefix sums, as in StretchSums.
  std::vector<ValueInterval> cells;
  Totals missing;
};

/// Finds the best split of each node of one level, in as many passes as it takes.
class LevelSearch {
 public:
  LevelSearch(Dataset& data, const Quantiser& quantiser, GrowingTree& tree, Strategy strategy,
              std::vector<FrontierNode> nodes)
      : data_(data), quantiser_(quantiser), tree_(tree), strategy_(strategy), nodes_(std::move(nodes)) {
    // Each node has an interval for each column, and so will its two children.
    const Index intervals = 3 * std::ssize(nodes_) * data.width();
    held_ = data.context().budget(host).reserve(intervals * Index{sizeof(ValueInterval)}, "the nodes of a level");
    for (FrontierNode& frontier : nodes_) {
      best_splits_.emplace_back(tree.params(), *frontier.node);
      frontier.columns.resize(data.width());
      for (Index number = (std::ssize(best_splits_) - 1) * data.width();
           const bool is_drawn : tree.drawn_columns(*frontier.node)) {
        if (is_drawn) drawn_.push_back(number);
        ++number;
      }
    }
  }

  std::vector<FrontierNode> run() {
    while (!open_.empty() || started_ < std::ssize(drawn_)) take_a_pass();
    std::vector<FrontierNode> next;
    std::vector<Node*> children;
    for (Index number = 0; number < std::ssize(nodes_); ++number) split(number, next, children);
    if (quantiser_.has_targets && !children.empty()) measure(children);
    std::erase_if(next, [&](const FrontierNode& frontier) { return !tree_.may_split(*frontier.node); });
    return next;
  }

 private:
  PendingRange whole_column(Index number) const {
    const Index owner = number / data_.width();
    const auto column = static_cast<std::int32_t>(number % data_.width());
    const Node& node = *nodes_[owner].node;
    ValueInterval interval = nodes_[owner].columns[column];
    interval.values = std::min(interval.values, node.rows());
    return {owner, column, interval, node.rows(), node.depth};
  }

  /// Builds and examines one pass's histograms. The latest ranges go first, which bounds how many wait.
  void take_a_pass() {
    Context& context = data_.context();
    const Index range_bytes = Index{sizeof(PendingRange)} + (data_.is_sparse() ? 24 : 16) * (quantiser_.classes + 3);
    const Reservation held = context.budget(host).reserve(std::ssize(open_) * range_bytes, "ranges of values");
    HistogramPlan plan(data_, quantiser_, strategy_, std::ssize(open_) + std::ssize(drawn_) - started_);
    while (!open_.empty() && plan.take(open_.back())) open_.pop_back();
    while (open_.empty() && started_ < std::ssize(drawn_) && plan.take(whole_column(drawn_[started_]))) ++started_;

    const HistogramPass pass = plan.finish(tree_.root(), nodes_);
    context.begin_stage("Counting", 1);
    const Reduction counts = data_.fold(pass);
    const Index earlier = std::ssize(open_);
    context.run(std::ssize(plan.ranges()), [&](Index number, int /*worker*/) {
      const PendingRange& range = plan.ranges()[number];
      examine(range, occupied_cells(pass, counts, range, pass.histograms.items[number]));
    });
    // Threads have added the new ranges in any order, and every rank must plan the same next pass.
    std::ranges::sort(open_.begin() + earlier, open_.end(), {}, [](const PendingRange& range) {
      return std::tuple(range.owner, range.column, range.interval.low);
    });
    std::erase_if(open_, [&](const PendingRange& range) { return !best_splits_[range.owner].admits(range.bound); });
  }

  OccupiedCells occupied_cells(const HistogramPass& pass, const Reduction& counts, const PendingRange& range,
                               const HistogramLayout& histogram) const {
    const SplitEvaluator& evaluator = best_splits_[range.owner].evaluator();
    const Tallies& weights = HistogramPass::weights(counts, histogram.group);
    const Minima& extremes = HistogramPass::extremes(counts, histogram.group);
    Totals own(evaluator.lanes());
    const auto has_rows = [&](Index cell) {
      for (Index lane = 0; lane < evaluator.classes(); ++lane)
        own[lane] = weights.state(cell * pass.lanes() + evaluator.label(lane));
      own.back() = quantiser_.is_weighted() ? weights.state((cell + 1) * pass.lanes() - 1) : weight_of(own);
      return own.back() > 0;
    };
    OccupiedCells found{range.before, {}, range.missing};
    if (range.is_whole_column()) {
      has_rows(histogram.first_cell + histogram.cells);
      found = {Totals(evaluator.lanes()), {}, own};
    }
    for (Index cell = histogram.first_cell; cell < histogram.first_cell + histogram.cells; ++cell) {
      if (!has_rows(cell)) continue;
      for (const Weight weight : own) found.sums.push_back(found.sums.end()[-evaluator.lanes()] + weight);
      const auto whole = static_cast<double>(cell - histogram.first_cell);
      const double low = histogram.is_whole ? whole : value_of(extremes.state(2 * cell).value);
      const double high = histogram.is_whole ? whole : value_of(-extremes.state(2 * cell + 1).value);
      found.cells.push_back({low, high, low == high ? 1 : own.back()});
    }
    if (data_.is_sparse()) add_zeros(range, histogram, found);
    const Index missing_rows = range.is_whole_column() ? found.missing.back() : 0;
    require_unchanged(found.sums.back() - found.sums[evaluator.classes()] + missing_rows == range.rows);
    return found;
  }

  /// Adds the rows that have no entry in a sparse column. They are those that the range's cells lack.
  void add_zeros(const PendingRange& range, const HistogramLayout& histogram, OccupiedCells& found) const {
    const SplitEvaluator& evaluator = best_splits_[range.owner].evaluator();
    const Index lanes = evaluator.lanes();
    Totals zeros = range.is_whole_column() ? Totals(evaluator.totals(), evaluator.totals() + lanes) : range.within;
    for (Index lane = 0; lane < lanes; ++lane) zeros[lane] -= found.sums.end()[lane - lanes] - found.sums[lane];
    if (zeros.back() == 0) return;
    const double zero = quantiser_.view(host_arrays).value(0, range.column);
    require_unchanged(zeros.back() > 0 && zero >= histogram.low && zero <= histogram.high);
    const auto cell_of = [&](const ValueInterval& cell) { return histogram.cell_of(cell.low); };
    const auto place = std::ranges::lower_bound(found.cells, histogram.cell_of(zero), {}, cell_of);
    const Index next = (place - found.cells.begin() + 1) * lanes;
    if (place == found.cells.end() || cell_of(*place) != histogram.cell_of(zero)) {
      found.cells.insert(place, {zero, zero, 1});
      const Totals before(&found.sums[next - lanes], &found.sums[next - lanes] + lanes);
      found.sums.insert(found.sums.begin() + next, before.begin(), before.end());
    } else if (place->low != zero || place->high != zero) {
      *place = {std::min(place->low, zero), std::max(place->high, zero), place->values + 1};
    }
    for (Index at = next; at < std::ssize(found.sums); ++at) found.sums[at] += zeros[at % lanes];
  }

  void examine(const PendingRange& range, OccupiedCells found) {
    BestSplit& best_split = best_splits_[range.owner];
    if (quantiser_.categories[range.column] > 0) return offer_categories(best_split, range.column, std::move(found));
    if (range.is_whole_column()) note_column(range, found);
    const Index lanes = best_split.evaluator().lanes();
    const StretchSums stretches{found.sums.data(), std::ssize(found.cells), found.missing.data()};
    best_split.offer_boundaries(stretches, [&](double cost, Index cell, bool missing_goes_left) {
      const double threshold = threshold_between(found.cells[cell - 1].high, found.cells[cell].low);
      return SplitCandidate{
          cost, {range.column, missing_goes_left, threshold}, stretches.left_of(cell, lanes, missing_goes_left)};
    });
    for (Index cell = 0; cell < stretches.count; ++cell) {
      const ValueInterval& interval = found.cells[cell];
      const double bound = interval.values > 1 ? best_split.bound(stretches, cell) : impossible;
      if (!best_split.admits(bound)) continue;
      // Cells of equal width do little for values that are spread over many magnitudes.
      const Index rows = stretches.sums[(cell + 2) * lanes - 1] - stretches.sums[(cell + 1) * lanes - 1];
      const bool goes_by_keys = 2 * rows > range.rows && !range.goes_by_keys;
      Totals within = data_.is_sparse() ? stretches.left_of(cell + 1, lanes, false) : Totals();
      std::transform(within.begin(), within.end(), stretches.sums + cell * lanes, within.begin(), std::minus{});
      const std::scoped_lock lock(mutex_);
      open_.push_back({range.owner, range.column, interval, rows, range.depth, goes_by_keys, bound,
                       stretches.left_of(cell, lanes, false), found.missing, std::move(within)});
    }
  }

  void note_column(const PendingRange& range, const OccupiedCells& found) {
    best_splits_[range.owner].offer_missing_alone(range.column, found.missing.data());
    ValueInterval all{0, 0, 0};
    if (!found.cells.empty()) all = {found.cells.front().low, found.cells.back().high, 0};
    for (const ValueInterval& cell : found.cells) all.values += cell.values;
    nodes_[range.owner].columns[range.column] = all;
  }

  static void offer_categories(BestSplit& best_split, std::int32_t column, OccupiedCells found) {
    const Index lanes = best_split.evaluator().lanes();
    std::vector<std::int32_t> codes;
    codes.reserve(found.cells.size() + 1);
    for (const ValueInterval& cell : found.cells) codes.push_back(static_cast<std::int32_t>(cell.low));
    if (found.missing.back() > 0) codes.push_back(-1);
    Totals& weights = found.sums;
    std::transform(weights.begin() + lanes, weights.end(), weights.begin(), weights.begin(), std::minus{});
    std::ranges::copy(found.missing, weights.end() - lanes);
    best_split.offer_subset(column, codes, weights.data());
  }

  void split(Index number, std::vector<FrontierNode>& next, std::vector<Node*>& children) {
    std::optional<SplitCandidate> winner = best_splits_[number].take_winner();
    Node* node = nodes_[number].node;
    const std::vector<ValueInterval>& columns = nodes_[number].columns;
    if (!winner && tree_.draw_again(*node))
      next.push_back({node, node->ignores_bins == quantiser_.ignores_bins ? columns : std::vector<ValueInterval>()});
    if (!winner) return;
    winner->condition.is_raw = quantiser_.ignores_bins;
    const Totals left = best_splits_[number].evaluator().expanded(winner->left.data());
    if (!tree_.split(*node, std::move(winner->condition), left, winner->has_missing, 0)) return;
    for (Node* child : {node->left, node->right}) {
      children.push_back(child);
      ValueInterval& interval = next.emplace_back(FrontierNode{child, columns}).columns[node->condition.column];
      if (node->condition.codes.empty())
        (child == node->left ? interval.high : interval.low) = std::min(node->condition.threshold, interval.high);
    }
  }

  void measure(std::span<Node* const> nodes) {
    PathsToNodes paths(tree_.root(), nodes, quantiser_);
    const std::vector<TargetMoments> found =
        measure_targets(data_, quantiser_, std::move(paths.flat_tree), paths.targets);
    for (std::size_t number = 0; number < nodes.size(); ++number) {
      require_unchanged(found[number].sums.rows == nodes[number]->rows());
      GrowingTree::set_targets(*nodes[number], found[number]);
    }
  }

  Dataset& data_;
  const Quantiser& quantiser_;
  GrowingTree& tree_;
  Strategy strategy_;
  std::vector<FrontierNode> nodes_;
  Reservation held_;
  std::deque<BestSplit> best_splits_;
  std::vector<Index> drawn_;  // It has the drawn columns, as positions in [node][column].
  Index started_ = 0;         // This many of those have had their first pass.
  std::mutex mutex_;
  std::vector<PendingRange> open_;
};

}  // namespace

Totals count_classes(Dataset& data, const Quantiser& quantiser) {
  Totals totals(quantiser.classes + 1);
  if (data.is_sparse()) {
    for (Index label = 0; const EntryCounts& counts : count_entries(data, {{quantiser}, true})) {
      totals[label++] = counts.weight;
      totals.back() += counts.rows;
    }
    return totals;
  }
  const HistogramLayout everything{-HUGE_VAL, HUGE_VAL, 0, 0, 2, 0, 1, 63, 0, true, true};
  const HistogramPass pass{{{{FlatNode{}}}, {}}, quantiser, {{everything}}, {0, 1}, {everything.cells + 1, 0}};
  const Reduction counts = data.fold(pass);
  for (Index item = 0; item < pass.cells[0] * pass.lanes(); ++item) {
    totals[item % pass.lanes()] += HistogramPass::weights(counts, 0).state(item);
  }
  if (!quantiser.is_weighted()) totals.back() = weight_of(totals);
  return totals;
}

std::vector<TargetMoments> measure_targets(Dataset& data, const Quantiser& quantiser, FlatTree flat_tree,
                                           const std::vector<Index>& slots) {
  MomentsPass pass{std::move(flat_tree), quantiser, {slots.begin(), slots.end()}};
  Reduction result;
  const auto run = [&](const std::vector<TargetScale>& scales) {
    pass.scales.items = scales;
    result = data.fold(pass);
  };
  data.context().begin_stage("Measuring", 2);
  return moments_in_two_runs(
      std::ranges::max(slots) + 1, run, [&](Index slot) { return RowTotals{result}.sum(slot); },
      [&](Index slot) { return RowTotals{result}.maximum(slot); });
}

std::vector<FrontierNode> split_by_passes(Dataset& data, const Quantiser& quantiser, GrowingTree& tree,
                                          Strategy strategy, std::vector<FrontierNode> nodes) {
  return LevelSearch(data, quantiser, tree, strategy, std::move(nodes)).run();
}

}  // namespace orefold::tree
