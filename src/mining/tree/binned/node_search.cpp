#include "mining/tree/binned/node_search.hpp"

#include <algorithm>

namespace orefold::tree {
namespace {

/// This many rows ahead, a row's bins or values are fetched.
constexpr Index prefetch_distance = 16;

// These add a row to a cell, which has the lanes of the node's evaluator.

/// `known` is the number of lanes if the compiler is to know it, and otherwise 0.
template <Index known>
struct ClassLanes {
  const SplitEvaluator& evaluator;

  Index count() const { return known > 0 ? known : evaluator.lanes(); }

  auto adder(const SampledRow& row, Index /*position*/) const {
    return [lane = evaluator.lane(row.label), last = count() - 1, weight = row.weight](Weight* cell) {
      cell[lane] += weight;
      ++cell[last];
    };
  }
};

/// Where weights are small, a class's lane counts its rows too, in the high half. That spares a second addition.
struct PackedLanes {
  static constexpr int row_shift = 32;

  const SplitEvaluator& evaluator;
  Index lanes;

  Index count() const { return lanes; }

  auto adder(const SampledRow& row, Index /*position*/) const {
    return [lane = evaluator.lane(row.label), packed = row.weight + (Weight{1} << row_shift)](Weight* cell) {
      cell[lane] += packed;
    };
  }

  void unpack(std::span<Weight> cells) const {
    for (Weight* cell = cells.data(); cell < cells.data() + cells.size(); cell += lanes) {
      for (Index lane = 0; lane + 1 < lanes; ++lane) {
        cell[lanes - 1] += cell[lane] >> row_shift;
        cell[lane] &= (Weight{1} << row_shift) - 1;
      }
    }
  }
};

struct TargetLanes {
  const Weight* uppers;

  static constexpr Index count() { return 3; }

  auto adder(const SampledRow& row, Index position) const {
    return [lower = row.weight - uppers[position], upper = uppers[position]](Weight* cell) {
      cell[0] += lower;
      cell[1] += upper;
      ++cell[2];
    };
  }
};

void make_room(Totals& list, Index size) {
  if (std::ssize(list) < size) list.resize(size);
}

}  // namespace

NodeSearch::NodeSearch(const Quantiser& quantiser, InstructionSet set, bool keeps_raw_values)
    : quantiser_(quantiser),
      set_(set),
      keeps_raw_values_(keeps_raw_values),
      slots_(std::ranges::max(quantiser.categories) + 1, -1) {}

void NodeSearch::choose_columns(const ColumnSampler& sampler, const Node& node, Index part, Index parts) {
  const ColumnDraws draws = sampler.draws_of(node.random);
  const Index count = sampler.size_of(node.draw);
  ignores_bins_ = node.ignores_bins;
  columns_.clear();
  for (Index at = count * part / parts; at < count * (part + 1) / parts; ++at)
    columns_.push_back(static_cast<std::int32_t>(draws.shuffle(node.draw * Index{sampler.per_draw} + at)));
  if (!sampler.takes_all()) std::ranges::sort(columns_);
  for (std::int32_t& rank : columns_) rank = draws.order.column_at(rank);
}

void NodeSearch::search(const BinnedRowsView& data, const HostSplitParams& params, std::span<const SampledRow> rows,
                        const Weight* uppers, BestSplit& best_split) {
  data_ = data;
  params_ = &params;
  rows_ = rows;
  uppers_ = uppers;
  best_split_ = &best_split;
  const SplitEvaluator& evaluator = best_split.evaluator();
  make_room(sums_, LeftSides::stride * evaluator.lanes());
  const auto search_with = [&](const auto& lanes) {
    std::erase_if(columns_, [&](std::int32_t column) {
      const Index count = quantiser_.categories[column];
      if (count == 0) return false;
      const bool is_dense = count <= std::min(missing_cell, 8 * std::ssize(rows));
      is_dense ? offer_few_categories(lanes, column) : offer_many_categories(lanes, column);
      return true;
    });
    if (std::ssize(rows) <= most_small_rows) return search_small(lanes);
    if (!ignores_bins_) return search_large(lanes);
    for (const std::int32_t column : columns_) offer_sorted(lanes, column);
  };
  if (quantiser_.has_targets) return search_with(TargetLanes{uppers});
  if (evaluator.lanes() == 3) return search_with(ClassLanes<3>{evaluator});
  search_with(ClassLanes<0>{evaluator});
}

template <class Lanes>
void NodeSearch::search_small(const Lanes& lanes) {
  if (columns_.empty()) return;
  list_addends();
  const double tolerance = best_split_->evaluator().tolerance();
  double lowest = impossible;
  lowest_.clear();
  SmallColumn* kept = small_columns_.data();
  SmallColumn* next = kept + 1;
  kept->column = -1;
  for (const std::int32_t column : columns_) {
    lowest_.push_back(lowest_in_values(column, *next));
    if (lowest_.back() + tolerance < lowest) std::swap(kept, next);
    lowest = std::min(lowest, lowest_.back());
    // No later column can beat a split into two pure sides.
    if (lowest == 0 && best_split_->evaluator().is_binary_gini()) break;
  }
  const double ceiling = std::min(lowest + tolerance, best_split_->ceiling());
  const auto first = std::ranges::find_if(lowest_, [&](double cost) { return cost <= ceiling && cost != impossible; });
  if (first == lowest_.end()) return;
  best_split_->expect(lowest);
  const std::int32_t winner = columns_[first - lowest_.begin()];
  if (kept->column != winner) lowest_in_values(winner, *kept);
  offer_values(lanes, *kept, false);
  if (kept->has_missing) offer_values(lanes, *kept, true);
}

void NodeSearch::list_addends() {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  const Index count = std::ssize(rows_);
  auto& [addends, ends] = addends_;
  const Index even = round_up(count, 2);
  addends.assign(3 * even + evaluator.lanes(), {});
  ends.assign(evaluator.lanes(), 0);
  if (quantiser_.has_targets) {
    for (Index at = 0; at < count; ++at) {
      addends[at] = {at, rows_[at].weight - uppers_[at]};
      addends[even + at] = {at, uppers_[at]};
    }
    ends = {even, 2 * even, 2 * even};
  } else {
    // This is a counting sort, after which each lane's start has become its end.
    for (const SampledRow& row : rows_) ++ends[evaluator.lane(row.label) + 1];
    for (Index lane = 1; lane < evaluator.lanes(); ++lane) ends[lane] = ends[lane - 1] + round_up(ends[lane], 2);
    for (Index at = 0; at < count; ++at) addends[ends[evaluator.lane(rows_[at].label)]++] = {at, rows_[at].weight};
    for (Index& end : ends) end = round_up(end, 2);
  }
  if (params_->min_rows > 1) {
    for (Index at = 0; at < count; ++at) addends[ends.back() + at] = {at, 1};
    ends.back() += even;
    return;
  }
  // A side with any weight has enough rows, so they need not be counted.
  ends.pop_back();
}

double NodeSearch::lowest_in_values(std::int32_t column, SmallColumn& found) {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  visit_real(data_.raw.shape.type, [&]<class T>(T) {
    const T* first = &data_.raw.at<T>(column, 0);
    double* out = found.values.data();
    for (const Index stride = data_.columns(); const SampledRow& row : rows_) *out++ = first[row.row * stride];
    std::fill_n(out, candidate_batch, NAN);
  });
  const std::span<double> values(found.values.data(), rows_.size());
  const auto lowest = [&](int side) {
    if (params_->min_rows == 1) std::fill_n(&sums_[evaluator.classes() * LeftSides::stride], candidate_batch, 1);
    return lowest_cost_among(set_, *params_, evaluator, values, addends_, sums_.data(), found.costs[side].data());
  };
  found.column = column;
  found.has_missing = quantiser_.has_missing && std::ranges::any_of(values, is_missing<double>);
  const double with_missing_right = lowest(0);
  if (!found.has_missing) return with_missing_right;
  std::ranges::replace_if(values, is_missing<double>, SmallColumn::missing);
  return std::min(with_missing_right, lowest(1));
}

/// Offers the first of a column's cheapest splits, and any before it that may tie with it.
template <class Lanes>
void NodeSearch::offer_values(const Lanes& lanes, const SmallColumn& found, bool missing_goes_left) {
  const Index count = std::ssize(rows_);
  const auto& [column, has_missing, values, all_costs] = found;
  const double* costs = all_costs[missing_goes_left ? 1 : 0].data();
  std::pair cheapest(impossible, HUGE_VAL);
  for (Index at = 0; at < count; ++at) {
    if (values[at] != SmallColumn::missing) cheapest = std::min(cheapest, std::pair(costs[at], values[at]));
  }
  const auto offer = [&](double cost, double value) {
    Totals left(lanes.count());
    double above = HUGE_VAL;
    for (Index at = 0; at < count; ++at) {
      if (values[at] == SmallColumn::missing ? missing_goes_left : values[at] <= value)
        lanes.adder(rows_[at], at)(left.data());
      above = std::min(above, values[at] > value ? values[at] : HUGE_VAL);
    }
    // Above the highest value, only the missing ones go right.
    const bool is_last = above == HUGE_VAL;
    const double threshold = is_last ? HUGE_VAL : threshold_between(value, above);
    best_split_->offer({cost,
                        {column, missing_goes_left, threshold, {}, keeps_raw_values_ && !is_last},
                        std::move(left),
                        has_missing});
  };
  if (!best_split_->admits(cheapest.first)) return;
  offer(cheapest.first, cheapest.second);
  const double ceiling = best_split_->ceiling();
  for (Index at = 0; at < count; ++at) {
    if ((costs[at] <= ceiling) & (values[at] < cheapest.second) & (values[at] != SmallColumn::missing))
      offer(costs[at], values[at]);
  }
}

template <class Lanes>
void NodeSearch::offer_sorted(const Lanes& lanes, std::int32_t column) {
  const Index width = lanes.count();
  Totals missing(width);
  std::vector<std::pair<double, Index>> sorted;
  for (Index at = 0; at < std::ssize(rows_); ++at) {
    const double value = data_.raw.value(column, rows_[at].row);
    is_missing(value) ? lanes.adder(rows_[at], at)(missing.data()) : static_cast<void>(sorted.emplace_back(value, at));
  }
  if (!std::ranges::is_sorted(sorted)) std::ranges::sort(sorted);
  std::vector<double> values;
  Totals sums(width);
  for (const auto& [value, at] : sorted) {
    if (values.empty() || values.back() != value) {
      values.push_back(value);
      sums.resize(sums.size() + width);
      std::copy_n(sums.end() - 2 * width, width, sums.end() - width);
    }
    lanes.adder(rows_[at], at)(&sums[sums.size() - width]);
  }
  offer_stretches(column, {sums.data(), std::ssize(values), missing.data()},
                  [&](Index stretch) { return values[stretch]; });
}

template <class Lanes>
void NodeSearch::search_large(const Lanes& lanes) {
  // The histograms that are filled together stay in the first cache.
  const Index together =
      divide_up(std::ssize(columns_), std::max<Index>(divide_up(std::ssize(columns_) * lanes.count(), 30), 1));
  const Index size = histogram_cells * lanes.count();
  make_room(cells_, together * size);
  const bool is_packed =
      !quantiser_.has_targets && std::ssize(rows_) > 2 * size && best_split_->evaluator().weight() <= INT32_MAX;
  for (Index first = 0; first < std::ssize(columns_); first += together) {
    const auto some = std::span(columns_).subspan(first, std::min(together, std::ssize(columns_) - first));
    if (is_packed) {
      const PackedLanes packed{best_split_->evaluator(), lanes.count()};
      fill_histograms(packed, some);
      for (Weight* cells = cells_.data(); const std::int32_t column : some) {
        packed.unpack({cells, cells + quantiser_.whole_values(column) * lanes.count()});
        cells += size;
        packed.unpack({cells - lanes.count(), cells});
      }
    } else {
      fill_histograms(lanes, some);
    }
    lowest_.clear();
    for (const Weight* cells = cells_.data(); const std::int32_t column : some)
      lowest_.push_back(lowest_in_cells(std::exchange(cells, cells + size), quantiser_.whole_values(column)));
    best_split_->expect(std::ranges::min(lowest_));
    for (std::size_t at = 0; at < some.size(); ++at) {
      if (!best_split_->admits(lowest_[at])) continue;
      offer_cells(some[at], &cells_[at * size], quantiser_.whole_values(some[at]));
    }
  }
}

template <class Lanes>
void NodeSearch::fill_histograms(const Lanes& lanes, std::span<const std::int32_t> columns) {
  const Index size = histogram_cells * lanes.count();
  for (Weight* cells = cells_.data(); const Index column : columns) {
    std::fill_n(cells, quantiser_.whole_values(column) * lanes.count(), 0);
    cells += size;
    std::fill_n(cells - lanes.count(), lanes.count(), 0);
  }
  const Index count = std::ssize(rows_);
  if (shared_ == nullptr) return add_rows(lanes, columns, 0, count, cells_.data());
  const Index parts = shared_->threads();
  worker_cells_.resize(parts);
  shared_->run(parts, [&](Index part, int /*worker*/) {
    worker_cells_[part].assign(size * std::ssize(columns), 0);
    add_rows(lanes, columns, count * part / parts, count * (part + 1) / parts, worker_cells_[part].data());
  });
  shared_->run(std::ssize(columns), [&](Index at, int /*worker*/) {
    Weight* cells = &cells_[at * size];
    for (const Totals& own : worker_cells_) std::transform(cells, cells + size, &own[at * size], cells, std::plus{});
  });
}

template <class Lanes>
void NodeSearch::add_rows(const Lanes& lanes, std::span<const std::int32_t> columns, Index first, Index last,
                          Weight* histograms) const {
  const Index size = histogram_cells * lanes.count();
  const BinnedRowsView data = data_;
  const std::span<const SampledRow> rows = rows_;
  for (Index at = first; at < last; ++at) {
    __builtin_prefetch(data.bins_of(rows[std::min(at + prefetch_distance, last - 1)].row) + columns[0]);
    const std::uint8_t* bins = data.bins_of(rows[at].row);
    const auto add = lanes.adder(rows[at], at);
    Weight* cells = histograms;
    for (const Index column : columns) add(std::exchange(cells, cells + size) + bins[column] * lanes.count());
  }
}

double NodeSearch::lowest_in_cells(const Weight* cells, Index count) {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  const Index lanes = evaluator.lanes();
  const Weight* missing = cells + missing_cell * lanes;
  const LeftSides lefts{sums_.data(), count};
  std::array<double, LeftSides::stride> costs;
  double lowest = impossible;
  for (Index with_missing = 0; with_missing <= (missing[lanes - 1] > 0 ? 1 : 0); ++with_missing) {
    for (Index lane = 0; lane < lanes; ++lane) {
      Weight* out = lefts.of_lane(lane);
      Weight sum = with_missing * missing[lane];
      for (Index cell = 0; cell < count; ++cell) out[cell] = sum += cells[cell * lanes + lane];
      std::fill_n(out + count, candidate_batch, 0);
    }
    lowest = std::min(lowest, lowest_cost(set_, *params_, evaluator, lefts, costs.data()));
  }
  return lowest;
}

/// Offers the splits between those of the first `count` cells that have rows.
void NodeSearch::offer_cells(std::int32_t column, const Weight* cells, Index count) {
  const Index lanes = best_split_->evaluator().lanes();
  std::array<std::uint8_t, histogram_cells> occupied;
  Index found = 0;
  for (Index cell = 0; cell < count; ++cell) {
    occupied[found] = static_cast<std::uint8_t>(cell);
    found += cells[(cell + 1) * lanes - 1] > 0 ? 1 : 0;
  }
  Weight* sums = sums_.data();
  for (Index lane = 0; lane < lanes; ++lane) {
    Weight sum = sums[lane] = 0;
    for (Index at = 0; at < found; ++at) sums[(at + 1) * lanes + lane] = sum += cells[occupied[at] * lanes + lane];
  }
  offer_stretches(column, {sums, found, cells + missing_cell * lanes},
                  [&](Index stretch) { return static_cast<double>(occupied[stretch]); });
}

template <class ValueOf>
void NodeSearch::offer_stretches(std::int32_t column, const StretchSums& stretches, const ValueOf& value_of) {
  const bool is_raw = keeps_raw_values_ && ignores_bins_;
  best_split_->offer_missing_alone(column, stretches.missing);
  best_split_->offer_boundaries(stretches, [&](double cost, Index boundary, bool missing_goes_left) {
    return SplitCandidate{
        cost,
        {column, missing_goes_left, threshold_between(value_of(boundary - 1), value_of(boundary)), {}, is_raw},
        stretches.left_of(boundary, best_split_->evaluator().lanes(), missing_goes_left)};
  });
}

template <class Lanes>
void NodeSearch::offer_few_categories(const Lanes& lanes, std::int32_t column) {
  const Index width = lanes.count();
  const std::int32_t count = quantiser_.categories[column];
  make_room(cells_, histogram_cells * width);
  fill_histograms(lanes, {&column, 1});
  codes_.resize(count + 1);
  Index found = 0;
  for (std::int32_t code = 0; code <= count; ++code) {
    const Weight* cell = &cells_[(code < count ? code : missing_cell) * width];
    codes_[found] = code < count ? code : -1;
    for (Index lane = 0; lane < width; ++lane) sums_[found * width + lane] = cell[lane];
    found += cell[width - 1] > 0 ? 1 : 0;
  }
  best_split_->offer_subset(column, std::span(codes_).first(found), sums_.data());
}

/// Gives cells only to the categories that the node has.
template <class Lanes>
void NodeSearch::offer_many_categories(const Lanes& lanes, std::int32_t column) {
  const Index width = lanes.count();
  const Index count = std::ssize(rows_);
  const std::int32_t missing = quantiser_.categories[column];
  const Index most = std::min<Index>(missing + 1, count);
  make_room(cells_, most * width);
  std::fill_n(cells_.begin(), most * width, 0);
  codes_.resize(most + 1);
  std::int32_t found = 0;
  // A batch's codes are all fetched before any is used, so that their loads overlap.
  std::array<std::int32_t, 256> batch;
  for (Index first = 0; first < count; first += std::ssize(batch)) {
    const Index size = std::min(std::ssize(batch), count - first);
    for (Index at = 0; at < size; ++at) {
      const double value = data_.raw.value(column, rows_[first + at].row);
      batch[at] = is_missing(value) ? missing : static_cast<std::int32_t>(value);
    }
    for (Index at = 0; at < size; ++at) {
      const std::int32_t is_new = slots_[batch[at]] < 0 ? 1 : 0;
      const std::int32_t slot = slots_[batch[at]] += is_new * (found + 1);
      codes_[found] = batch[at];
      found += is_new;
      lanes.adder(rows_[first + at], first + at)(&cells_[slot * width]);
    }
  }
  codes_.resize(found);
  std::ranges::sort(codes_);
  make_room(sums_, std::ssize(codes_) * width);
  for (Weight* out = sums_.data(); const std::int32_t code : codes_)
    out = std::copy_n(&cells_[std::exchange(slots_[code], -1) * width], width, out);
  if (codes_.back() == missing) codes_.back() = -1;
  best_split_->offer_subset(column, codes_, sums_.data());
}

}  // namespace orefold::tree
