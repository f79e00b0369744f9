#include "mining/tree/entries/column_sweep.hpp"

#include <algorithm>

namespace orefold::tree {
namespace {

/// One bound may rule out so many boundaries together. It costs about as much as three of them.
constexpr Index bounded_together = 16;

/// Returns the draws for a random split. A node's columns and children have the earlier branches.
RandomStream split_stream(const Node& node, Index column) {
  return node.random.branch(Shuffle::rounds + 2).branch(column);
}

}  // namespace

void ColumnSweep::begin(const GrowingTree& tree, const Node& node, const DrawnRows& rows, bool is_raw,
                        BestSplit& best_split) {
  options_ = &tree.options();
  node_ = &node;
  rows_ = rows;
  is_raw_ = is_raw;
  best_split_ = &best_split;
  evaluator_ = &best_split.evaluator();
  medians_.resize(options_->criterion == Criterion::absolute_error ? rows.outputs : 0);
  for (Index output = 0; MedianTree& medians : medians_) medians.reset(rows, output++, node.details->target_factor);
}

void ColumnSweep::offer(std::int32_t column, std::span<const NodeEntry> entries, double zero) {
  const auto missing =
      std::ranges::partition_point(entries, [](const NodeEntry& entry) { return !is_missing(entry.value); });
  column_ = column;
  direction_ = options_->monotonic.empty() ? 0 : options_->monotonic[column];
  entries_ = {entries.begin(), missing};
  missing_entries_ = {missing, entries.end()};
  list_stretches(zero);
  if (stretches_.size() + std::min<std::size_t>(missing_entries_.size(), 1) < 2) return;

  const Index lanes = evaluator_->lanes();
  missing_.assign(lanes, 0);
  for (const NodeEntry& entry : missing_entries_) add_row(entry.position, missing_.data());
  if (zero_stretch_ < std::ssize(stretches_)) {
    zeros_ = missing_;
    for (const NodeEntry& entry : entries_) add_row(entry.position, zeros_.data());
    for (Index lane = 0; lane < lanes; ++lane) zeros_[lane] = evaluator_->totals()[lane] - zeros_[lane];
  }
  const bool is_random = options_->splitter == Splitter::random;
  if (quantiser_.categories[column] > 0) return is_random ? offer_random_categories() : offer_categories();
  if (is_random) return offer_random_threshold();
  offer_boundaries(false);
  if (!missing_entries_.empty()) offer_boundaries(true);
}

void ColumnSweep::list_stretches(double zero) {
  stretches_.clear();
  for (Index end = 0; const NodeEntry& entry : entries_) {
    if (stretches_.empty() || stretches_.back().value != entry.value) stretches_.push_back({entry.value, 0});
    stretches_.back().end = ++end;
  }
  zero_stretch_ = std::ssize(stretches_);
  if (entries_.size() + missing_entries_.size() == rows_.rows.size()) return;
  const auto place = std::ranges::lower_bound(stretches_, zero, {}, &Stretch::value);
  zero_stretch_ = place - stretches_.begin();
  if (place == stretches_.end() || place->value != zero)
    stretches_.insert(place, {zero, zero_stretch_ > 0 ? place[-1].end : 0});
}

void ColumnSweep::add_row(Index position, Weight* sums) const {
  const SampledRow& row = rows_.rows[position];
  ++sums[evaluator_->classes()];
  if (quantiser_.has_targets) {
    for (Label output = 0; output < rows_.outputs; ++output) {
      sums[evaluator_->lane(2 * output)] += row.weight - rows_.upper(position, output);
      sums[evaluator_->lane(2 * output + 1)] += rows_.upper(position, output);
    }
    return;
  }
  sums[evaluator_->lane(row.label)] += row.weight;
  for (Index output = 1; output < rows_.outputs; ++output)
    sums[evaluator_->lane(static_cast<Label>(rows_.target(position, output)))] += row.weight;
}

std::span<const NodeEntry> ColumnSweep::entries_of(Index first, Index last) const {
  const auto start = [&](Index number) { return entries_.begin() + (number > 0 ? stretches_[number - 1].end : 0); };
  return {start(first), start(last)};
}

void ColumnSweep::add_stretches(Index first, Index last, Totals& sums) const {
  for (const NodeEntry& entry : entries_of(first, last)) add_row(entry.position, sums.data());
  if (first <= zero_stretch_ && zero_stretch_ < last) std::ranges::transform(sums, zeros_, sums.begin(), std::plus{});
}

void ColumnSweep::offer_categories() {
  std::vector<std::int32_t> codes;
  codes.reserve(stretches_.size() + 1);
  Totals weights;
  for (Index number = 0; number < std::ssize(stretches_); ++number) {
    codes.push_back(static_cast<std::int32_t>(stretches_[number].value));
    left_.assign(evaluator_->lanes(), 0);
    add_stretches(number, number + 1, left_);
    weights.insert(weights.end(), left_.begin(), left_.end());
  }
  if (!missing_entries_.empty()) codes.push_back(-1);
  weights.insert(weights.end(), missing_.begin(), missing_.end());
  best_split_->offer_subset(column_, codes, weights.data());
}

/// Tosses a coin for each category, until both sides have rows. The missing values go right.
void ColumnSweep::offer_random_categories() {
  for (Index attempt = 0;; ++attempt) {
    const RandomStream coins = split_stream(*node_, column_).branch(attempt);
    SplitCandidate candidate{0, {column_}};
    candidate.left.resize(evaluator_->lanes());
    for (Index number = 0; number < std::ssize(stretches_); ++number) {
      if (coins.uniform(number) < 0.5) continue;
      candidate.condition.codes.push_back(static_cast<std::int32_t>(stretches_[number].value));
      add_stretches(number, number + 1, candidate.left);
    }
    if (candidate.left.back() == 0 || candidate.left.back() == rows_.size()) continue;
    candidate.cost = evaluator_->cost(candidate.left.data(), best_split_->zeros());
    return best_split_->offer(std::move(candidate));
  }
}

/// Draws a threshold between the lowest and the highest value, and a side for the missing values (Geurts, Ernst and
/// Wehenkel, 2006). The stretches on each side become one.
void ColumnSweep::offer_random_threshold() {
  if (stretches_.size() == 1) return offer_boundaries(false);
  const RandomStream random = split_stream(*node_, column_);
  const Stretch last = stretches_.back();
  const double low = stretches_.front().value;
  const double drawn = low * (1 - random.uniform(0)) + last.value * random.uniform(0);
  const double threshold = drawn >= low && drawn < last.value ? drawn + 0.0 : low;
  const Index above = std::ranges::upper_bound(stretches_, threshold, {}, &Stretch::value) - stretches_.begin();
  zero_stretch_ = zero_stretch_ < above ? 0 : zero_stretch_ < std::ssize(stretches_) ? 1 : 2;
  stretches_ = {stretches_[above - 1], last};
  offer_boundaries(!missing_entries_.empty() && random.uniform(1) < 0.5, threshold);
}

/// Offers the first of the cheapest boundaries, and any before it that may tie with it. After the last stretch, only
/// the missing values go right.
void ColumnSweep::offer_boundaries(bool missing_goes_left, std::optional<double> threshold) {
  const bool has_last = !missing_entries_.empty() && !missing_goes_left && !threshold;
  costs_.assign(stretches_.size() - (has_last ? 0 : 1), impossible);
  if (costs_.empty()) return;
  find_costs(missing_goes_left);
  if (!medians_.empty()) find_absolute_errors(missing_goes_left);
  const Index cheapest = std::ranges::min_element(costs_) - costs_.begin();
  if (!best_split_->admits(costs_[cheapest])) return;
  missing_goes_left ? static_cast<void>(left_ = missing_) : left_.assign(missing_.size(), 0);
  for (Index at = 0, added = 0; at <= cheapest; ++at) {
    if (costs_[at] > costs_[cheapest] + evaluator_->tolerance()) continue;
    add_stretches(std::exchange(added, at + 1), at + 1, left_);
    const bool is_last = at + 1 == std::ssize(stretches_);
    const double between = is_last ? HUGE_VAL : threshold_between(stretches_[at].value, stretches_[at + 1].value);
    SplitCandidate candidate{costs_[at], {column_, missing_goes_left, threshold.value_or(between), {}, is_raw_}};
    candidate.left = left_;
    candidate.has_missing = !missing_entries_.empty();
    best_split_->offer(std::move(candidate));
  }
}

/// Leaves a boundary impossible if a bound shows that it cannot win.
void ColumnSweep::find_costs(bool missing_goes_left) {
  const bool has_bounds = medians_.empty() && options_->criterion != Criterion::poisson;
  const Index count = std::ssize(costs_);
  double ceiling = best_split_->ceiling();
  missing_goes_left ? static_cast<void>(left_ = missing_) : left_.assign(missing_.size(), 0);
  for (Index first = 0, last = 0; first < count; first = last) {
    // The zeros are most of the rows, and would spoil a bound.
    const Index end = first < zero_stretch_ ? zero_stretch_ : first == zero_stretch_ ? first + 1 : count;
    last = std::min({first + bounded_together, end, count});
    if (has_bounds && last - first > 3) {
      ahead_ = left_;
      add_stretches(first, last, ahead_);
      if (evaluator_->bound(left_.data(), ahead_.data(), best_split_->zeros()) > ceiling) {
        std::swap(left_, ahead_);
        continue;
      }
    }
    for (Index at = first; at < last; ++at) {
      add_stretches(at, at + 1, left_);
      const double cost = evaluator_->cost(left_.data(), best_split_->zeros());
      if (direction_ != 0 && medians_.empty() && !keeps_order(left_)) continue;
      costs_[at] = cost;
      ceiling = std::min(ceiling, cost + evaluator_->tolerance());
    }
  }
}

/// Replaces the costs that are possible. Rows are moved from both ends towards the zeros, which never move.
void ColumnSweep::find_absolute_errors(bool missing_goes_left) {
  const auto move = [&](std::span<const NodeEntry> entries, Weight sign) {
    for (MedianTree& medians : medians_) {
      for (const NodeEntry& entry : entries) medians.move(entry.position, sign);
    }
  };
  const auto replace = [&](Index at, bool is_left_moved) {
    if (at < std::ssize(costs_) && costs_[at] != impossible) costs_[at] = absolute_error(is_left_moved);
  };
  const Index count = std::ssize(stretches_);
  const auto missing_on = [&](bool is_left) {
    return missing_entries_.first(is_left == missing_goes_left ? missing_entries_.size() : 0);
  };
  move(missing_on(true), 1);
  for (Index at = 0; at < zero_stretch_; ++at) {
    move(entries_of(at, at + 1), 1);
    replace(at, true);
  }
  move(missing_on(true), -1);
  move(entries_of(0, zero_stretch_), -1);
  if (zero_stretch_ == count) return;
  move(missing_on(false), 1);
  for (Index at = count - 1; at >= zero_stretch_; --at) {
    replace(at, false);
    if (at > zero_stretch_) move(entries_of(at, at + 1), 1);
  }
  move(missing_on(false), -1);
  move(entries_of(zero_stretch_ + 1, count), -1);
}

double ColumnSweep::absolute_error(bool is_left_moved) const {
  using enum MedianTree::Side;
  const auto [left, right] = is_left_moved ? std::pair(moved, rest) : std::pair(rest, moved);
  if (direction_ != 0 && !keeps_order(medians_[0].median(left), medians_[0].median(right))) return impossible;
  double cost = 0;
  for (const MedianTree& medians : medians_) cost += medians.cost(left) + medians.cost(right);
  return cost;
}

bool ColumnSweep::keeps_order(const Totals& left) const {
  const Weight weight = weight_of(left);
  const Weight upper = left[evaluator_->lane(1)];
  const auto value_of = [&](Weight part, Weight whole) {
    const double share = static_cast<double>(part) / static_cast<double>(whole);
    return quantiser_.has_targets ? node_->targets.low + share / node_->details->target_factor : share;
  };
  return keeps_order(value_of(upper, weight), value_of(node_->totals[1] - upper, evaluator_->weight() - weight));
}

/// Returns whether two children's values go the way of the column's constraint, within what their parent allows.
bool ColumnSweep::keeps_order(double left, double right) const {
  const auto [low, high] = direction_ > 0 ? std::pair(left, right) : std::pair(right, left);
  return node_->details->allowed.low <= low && low <= high && high <= node_->details->allowed.high;
}

}  // namespace orefold::tree
