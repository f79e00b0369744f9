#pragma once

#include "mining/forest/cuda_team.cuh"
#include "mining/forest/forest_plan.hpp"

namespace orefold::forest {

/// Holds one column of a node's draw.
struct DrawnColumn {
  double lowest_cost;
  Index column;
};

/// Returns the words of shared memory that a team needs: its cells, the node's totals, two counters, and for a small
/// node its values.
template <class Team>
OREFOLD_SHARED Index shared_words(Index lanes) {
  return (Team::cells + 1) * lanes + 2 + (Team::is_for_small_nodes ? most_small_rows : 0);
}

/// Searches one node's columns for the splits that a NodeSearch finds. All the threads of a team make each call
/// together. `is_binary` says that the tree has two classes or targets, and the Gini cost.
template <class Team, bool is_binary>
class CudaNodeSearch {
 public:
  __device__ CudaNodeSearch(const BinnedRowsView& data, const SampledRow* rows, Index count, Index lanes,
                            Weight* shared)
      : data_(data),
        rows_(rows),
        count_(static_cast<unsigned>(count)),
        lanes_(static_cast<int>(lanes)),
        cells_(shared) {}

  __device__ int lanes() const { return is_binary ? 3 : lanes_; }
  __device__ int classes() const { return lanes() - 1; }
  __device__ Weight* totals() const { return cell(Team::cells); }
  __device__ Weight* counters() const { return cell(Team::cells + 1); }
  __device__ Weight weight() const { return weight_; }
  __device__ bool is_mixed() const { return present_ > 1; }

  /// Sets the totals, and returns the moments of any targets.
  __device__ tree::TargetMoments measure() {
    const double* targets = data_.raw.targets();
    Team::sync();
    clear(totals(), lanes() + 2);
    tree::TargetRange range;
    if (is_binary && targets != nullptr) {
      Team::share(count_, [&](unsigned at) { range.include(targets[rows_[at].row]); });
      range = {value_of(Team::min(key_of(range.low))), value_of(-Team::min(-key_of(range.high)))};
      scale_ = tree::TargetScale::of(range);
    }
    Team::sync();
    tree::TargetSums own;
    Team::share(count_, [&](unsigned at) {
      add(totals(), rows_[at]);
      if (is_binary && targets != nullptr) own.add(scale_, targets[rows_[at].row], rows_[at].weight);
    });
    if (own.squares > 0) add_in_halves(counters(), own.squares);
    Team::sync();
#pragma unroll 1
    for (int label = 0; label < classes(); ++label) {
      if (totals()[label] == 0) continue;
      weight_ += totals()[label];
      one_ = other_;
      other_ = label;
      ++present_;
    }
    return {range, {weight_, totals()[1], counters()[0], count_}};
  }

  /// Sets the lowest cost of some of the first columns, and returns their number. It also lowers this thread's
  /// `lowest`.
  __device__ unsigned score(const tree::SplitParams& params, DrawnColumn* columns, unsigned most, bool is_first,
                            double& lowest) {
    if constexpr (Team::is_for_small_nodes && is_binary) {
      if (is_first) list_addends();
      return score_by_pairs(params, columns, most, lowest);
    } else {
      fill(columns->column);
      double own = tree::impossible;
      for_splits(params, [&](int /*order*/, double cost) { own = fmin(own, cost); });
      own = value_of(Team::min(key_of(own)));
      if (Team::rank() == 0) columns->lowest_cost = own;
      lowest = fmin(lowest, own);
      return 1;
    }
  }

  /// Returns a column's first split within a ceiling, by its order: twice its last cell, plus one if missing values go
  /// left. The functions below describe that column.
  __device__ int first_within(const tree::SplitParams& params, Index column, double ceiling) {
    if (column != filled_) fill(column);
    Index first = INT64_MAX;
    for_splits(params,
               [&](int order, double cost) { first = cost <= ceiling ? std::min<Index>(first, order) : first; });
    return static_cast<int>(Team::min(first));
  }

  __device__ bool has_missing() const { return missing()[classes()] > 0; }

  __device__ Weight left_of(int order, Index lane) const {
    return cell(order / 2)[lane] + (order % 2 != 0 ? missing()[lane] : 0);
  }

  /// Returns the threshold after a cell, which is infinite if only missing values follow.
  __device__ double threshold_after(int last) const {
    Index low = INT64_MAX;
    Index high = key_of(HUGE_VAL);
    Team::share(cell_count(), [&](int at) {
      const double value = Team::is_for_small_nodes ? values()[at] : at;
      const int own = Team::is_for_small_nodes ? rank_of(value) : at;
      if (own == last) low = key_of(value);
      if (own > last && own < cell_count() && rows_up_to(own) > rows_up_to(last)) high = std::min(high, key_of(value));
    });
    const double above = value_of(Team::min(high));
    const double below = value_of(Team::min(low));
    return above == HUGE_VAL ? above : threshold_between(below, above);
  }

  __device__ bool is_left(const tree::ThresholdTest& test, unsigned at) const {
    return Team::is_for_small_nodes ? test.is_left(values()[at])
                                    : test.bin_is_left(data_.bins_of(rows_[at].row)[filled_]);
  }

  /// Returns whether any bin of any column has two different values of this node.
  __device__ bool has_values_within_bins() const {
    bool differs = false;
#pragma unroll 1
    for (Index step = 0; step < 2 * data_.columns(); ++step) {
      Team::sync();
      Team::share(count_, [&](unsigned at) {
        const Index bin = data_.bins_of(rows_[at].row)[step / 2];
        const auto key = static_cast<unsigned long long>(key_of(data_.raw.value(step / 2, rows_[at].row)));
        auto* kept = reinterpret_cast<unsigned long long*>(cells_ + bin);
        if (step % 2 == 0) atomicExch(kept, key);
        if (step % 2 == 1) differs |= bin != missing_cell && *kept != key;
      });
    }
    return Team::min(differs ? 0 : 1) == 0;
  }

 private:
  /// Holds a row's weight in each of two classes.
  struct alignas(16) Addend {
    Weight lower;
    Weight upper;
  };

  __device__ Weight* cell(int number) const { return cells_ + number * lanes(); }
  __device__ Weight* missing() const { return cell(Team::cells - 1); }
  __device__ double* values() const { return reinterpret_cast<double*>(counters() + 2); }
  __device__ Weight rows_up_to(int number) const { return cell(number)[classes()]; }

  /// This many cells are for rows that have a value.
  __device__ int cell_count() const { return Team::is_for_small_nodes ? static_cast<int>(count_) : Team::cells - 1; }

  // While a small node's columns are scored by pairs, these two take the place of its cells.
  __device__ Addend* addends() const { return reinterpret_cast<Addend*>(cells_); }
  __device__ double* item_costs() const { return reinterpret_cast<double*>(addends() + most_small_rows); }

  __device__ static void clear(Weight* words, int count) {
    Team::share(count, [&](unsigned at) { words[at] = 0; });
  }

  __device__ Weight upper_of(const SampledRow& row) const {
    return is_binary && data_.raw.shape.has_targets ? scale_.upper(data_.raw.targets()[row.row], row.weight) : 0;
  }

  __device__ void add(Weight* sums, const SampledRow& row) const {
    const Weight upper = upper_of(row);
    add_in_halves(sums + row.label, row.weight - upper);
    if (upper > 0) add_in_halves(sums + 1, upper);
    atomicAdd(reinterpret_cast<unsigned*>(sums + classes()), 1);
  }

  /// Returns the cell of a small node's row, which is the number of rows below it.
  __device__ int rank_of(double value) const {
    int below = 0;
#pragma unroll 2
    for (unsigned other = 0; other < count_; ++other) below += values()[other] < value ? 1 : 0;
    return is_missing(value) ? Team::cells - 1 : below;
  }

  /// Sets each cell to the sums of the rows up to it in a column.
  __device__ void fill(Index column) {
    filled_ = column;
    Team::sync();
    clear(cells_, cell_count() * lanes());
    clear(missing(), lanes());
    if constexpr (Team::is_for_small_nodes)
      Team::share(count_, [&](unsigned at) { values()[at] = data_.raw.value(column, rows_[at].row); });
    Team::sync();
    Team::share_rows(count_, [&](unsigned at) {
      const SampledRow row = rows_[at];
      add(cell(Team::is_for_small_nodes ? rank_of(values()[at]) : __ldg(data_.bins_of(row.row) + column)), row);
    });
    Team::sync();
    accumulate();
    Team::sync();
  }

  /// A warp takes a lane at a time, and each of its threads some consecutive cells.
  __device__ void accumulate() {
    const int length = (cell_count() + gpu::warp_size - 1) / gpu::warp_size;
    const int first = gpu::lane() * length;
    const int last = std::min(first + length, cell_count());
#pragma unroll 1
    for (int lane = Team::rank() / gpu::warp_size; lane < lanes(); lane += Team::size() / gpu::warp_size) {
      if (totals()[lane] == 0) continue;
      Weight own = 0;
#pragma unroll 1
      for (int at = first; at < last; ++at) own += cell(at)[lane];
      Weight sum = own;
#pragma unroll 1
      for (int distance = 1; distance < std::min(cell_count(), int{gpu::warp_size}); distance *= 2) {
        const Weight before = __shfl_up_sync(gpu::all_lanes, sum, distance);
        sum += gpu::lane() >= distance ? before : 0;
      }
      sum -= own;
#pragma unroll 1
      for (int at = first; at < last; ++at) cell(at)[lane] = sum += cell(at)[lane];
    }
  }

  template <class Left>
  __device__ double cost_of(const tree::SplitParams& params, const Left& left) const {
    if constexpr (is_binary) return tree::binary_split_cost(params, totals(), 2, left, 0, 1);
    if (params.criterion == tree::Criterion::entropy)
      return tree::split_cost<tree::Entropy>(params, totals(), classes(), left);
    return present_ == 2 ? tree::binary_split_cost(params, totals(), classes(), left, one_, other_)
                         : tree::split_cost<tree::Gini>(params, totals(), classes(), left);
  }

  /// Calls `visit(order, cost)` for this thread's share of the splits.
  template <class Visit>
  __device__ void for_splits(const tree::SplitParams& params, const Visit& visit) const {
    const int sides = has_missing() ? 2 : 1;
    Team::share(cell_count(), [&](int at) {
      if (rows_up_to(at) == (at > 0 ? rows_up_to(at - 1) : 0)) return;
#pragma unroll 1
      for (int order = 2 * at; order < 2 * at + sides; ++order)
        visit(order, cost_of(params, [&](Index lane) { return left_of(order, lane); }));
    });
  }

  __device__ void list_addends() const {
    Team::share(count_, [&](unsigned at) {
      const SampledRow row = rows_[at];
      const Weight upper = row.label == 1 ? row.weight : upper_of(row);
      addends()[at] = {row.weight - upper, upper};
    });
  }

  /// Returns the cost of sending the rows to the left whose values are at most `own`.
  __device__ double cost_by_pairs(const tree::SplitParams& params, const double* others, double own) const {
    Weight lower = 0;
    Weight upper = 0;
    int rows = 0;
#pragma unroll 2
    for (unsigned at = 0; at < count_; ++at) {
      const Addend addend = addends()[at];
      if (others[at] <= own) {
        lower += addend.lower;
        upper += addend.upper;
        ++rows;
      }
    }
    return cost_of(params, [&](Index lane) { return lane == 0 ? lower : lane == 1 ? upper : rows; });
  }

  /// A thread takes one value of one column as a threshold, and compares it with all the others.
  __device__ unsigned score_by_pairs(const tree::SplitParams& params, DrawnColumn* columns, unsigned most,
                                     double& lowest) {
    const unsigned count = std::min(unsigned{most_small_rows} / count_, most);
    // This divides any item's number by the number of rows, without a division.
    const auto column_of = [factor = 65535 / count_ + 1](unsigned item) { return item * factor >> 16; };
    bool lacks_values = false;
    Team::sync();
    Team::share(count * count_, [&](unsigned item) {
      values()[item] = data_.raw.value(columns[column_of(item)].column, rows_[item - column_of(item) * count_].row);
      lacks_values |= is_missing(values()[item]);
      item_costs()[item] = tree::impossible;
    });
#pragma unroll 1
    for (int sides = __any_sync(gpu::all_lanes, lacks_values) ? 2 : 1; sides > 0; --sides) {
      Team::sync();
      Team::share(count * count_, [&](unsigned item) {
        item_costs()[item] =
            fmin(item_costs()[item], cost_by_pairs(params, values() + column_of(item) * count_, values()[item]));
      });
      Team::sync();
      // Missing values have gone right, and next go left.
      Team::share(sides > 1 ? count * count_ : 0,
                  [&](unsigned item) { values()[item] = fmax(values()[item], -HUGE_VAL); });
    }
    Team::share(count, [&](unsigned column) {
      double own = tree::impossible;
#pragma unroll 1
      for (unsigned at = column * count_; at < (column + 1) * count_; ++at)
        own = item_costs()[at] < own ? item_costs()[at] : own;
      columns[column].lowest_cost = own;
      lowest = fmin(lowest, own);
    });
    return count;
  }

  const BinnedRowsView& data_;
  const SampledRow* rows_;
  unsigned count_;
  int lanes_;
  Weight* cells_;

  tree::TargetScale scale_{};
  Weight weight_ = 0;
  int present_ = 0;  // The node has this many classes, of which these are the last two.
  int one_ = 0;
  int other_ = 0;
  Index filled_ = -1;  // The cells are those of this column.
};

}  // namespace orefold::forest
