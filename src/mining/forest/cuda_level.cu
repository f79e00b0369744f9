#include "mining/forest/cuda_level.cuh"

namespace orefold::forest {
namespace {

using tree::histogram_cells;
using tree::impossible;
using tree::ThresholdTest;

/// Holds one column of a node's draw.
struct DrawnColumn {
  double lowest_cost;
  Index column;
};

/// Holds a row of a small node. If that has two classes, this is the row's weight in each, and otherwise its weight and
/// its class.
struct alignas(16) RowAddend {
  Weight weight;
  Weight second;
};

/// Each kernel runs this many teams at most, which bounds their scratch memory.
Index most_teams(const tree::ColumnSampler& columns) {
  return std::clamp<Index>((Index{32} << 20) / (columns.per_draw * Index{sizeof(DrawnColumn)}), 16, 8192);
}

__device__ Index warp_min(Index own) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2)
    own = std::min<Index>(own, __shfl_xor_sync(gpu::all_lanes, own, distance));
  return own;
}

// A team is the threads that split one node together.

struct WarpTeam {
  static constexpr bool is_for_small_nodes = true;
  static constexpr int cells = most_small_rows + 1;

  __device__ static int rank() { return gpu::lane(); }
  __device__ static int size() { return gpu::warp_size; }
  __device__ static void sync() { __syncwarp(); }
  __device__ static Index min(Index own) { return warp_min(own); }
};

struct BlockTeam {
  static constexpr bool is_for_small_nodes = false;
  static constexpr int cells = histogram_cells;

  __device__ static int rank() { return static_cast<int>(threadIdx.x); }
  __device__ static int size() { return static_cast<int>(blockDim.x); }
  __device__ static void sync() { __syncthreads(); }

  __device__ static Index min(Index own) {
    __shared__ Index of_warps[gpu::warp_size];
    own = warp_min(own);
    sync();
    if (gpu::lane() == 0) of_warps[rank() / gpu::warp_size] = own;
    sync();
    return warp_min(gpu::lane() < size() / gpu::warp_size ? of_warps[gpu::lane()] : INT64_MAX);
  }
};

/// Returns the words of shared memory that a team needs: its cells, the node's totals, two counters, and for a small
/// node its values.
template <class Team>
OREFOLD_SHARED Index shared_words(Index lanes) {
  return (Team::cells + 1) * lanes + 2 + (Team::is_for_small_nodes ? most_small_rows : 0);
}

/// Shared memory has fast atomic additions only for 32 bits.
__device__ void add_in_halves(Weight* sum, Weight amount) {
  auto* halves = reinterpret_cast<unsigned*>(sum);
  const auto low = static_cast<unsigned>(amount);
  const unsigned carry = atomicAdd(halves, low) + low < low ? 1 : 0;
  if (const unsigned high = static_cast<unsigned>(amount >> 32) + carry; high > 0) atomicAdd(halves + 1, high);
}

/// Splits one node. All the threads of a team make each call together.
template <class Team>
class NodeSplitter {
 public:
  __device__ NodeSplitter(const Level& level, Index number, Weight* shared, DrawnColumn* drawn)
      : level_(level),
        number_(number),
        node_(level.nodes[number]),
        rows_(level.rows + node_.first),
        targets_(level.data.raw.targets()),
        lanes_(static_cast<int>(level.splits.lanes)),
        cell_count_(Team::is_for_small_nodes ? static_cast<int>(node_.rows) : Team::cells - 1),
        cells_(shared),
        drawn_(drawn) {}

  __device__ void run() {
    if (node_.rows == 0) return;
    measure();
    if (!prepare_rules()) return;
    for (Index draw = 0; level_.rules.columns.has_draw(draw); ++draw) {
      double ceiling = 0;
      const Index column = best_column(draw, ceiling);
      if (column >= 0) return split(column, ceiling);
    }
    if constexpr (!Team::is_for_small_nodes) {
      if (tree::outgrows_bins(params_, node_.rows, weight_) && has_values_within_bins() && Team::rank() == 0)
        level_.above.head(number_ / 2).children[number_ % 2] = SplitHead::needs_values;
    }
  }

 private:
  __device__ Weight* cell(int number) const { return cells_ + number * lanes_; }
  __device__ Weight* missing() const { return cell(Team::cells - 1); }
  __device__ Weight* totals() const { return cell(Team::cells); }
  __device__ Weight* counters() const { return cell(Team::cells + 1); }
  __device__ double* values() const { return reinterpret_cast<double*>(counters() + 2); }
  // While a small node's columns are scored, these two take the place of its cells.
  __device__ RowAddend* row_addends() const { return reinterpret_cast<RowAddend*>(cells_); }
  __device__ double* item_costs() const { return reinterpret_cast<double*>(row_addends() + most_small_rows); }

  __device__ int classes() const { return lanes_ - 1; }
  __device__ Weight rows_up_to(int number) const { return cell(number)[classes()]; }

  __device__ static void clear(Weight* words, int count) {
    for (int at = Team::rank(); at < count; at += Team::size()) words[at] = 0;
  }

  __device__ void add(Weight* sums, const SampledRow& row) const {
    const Weight upper = targets_ != nullptr ? scale_.upper(targets_[row.row], row.weight) : 0;
    add_in_halves(sums + row.label, row.weight - upper);
    if (upper > 0) add_in_halves(sums + 1, upper);
    atomicAdd(reinterpret_cast<unsigned*>(sums + classes()), 1);
  }

  /// Sets the totals, and tells the level above what it lacks of this node.
  __device__ void measure() {
    Team::sync();
    clear(totals(), lanes_ + 2);
    tree::TargetRange range;
    if (targets_ != nullptr) {
      for (Index at = Team::rank(); at < node_.rows; at += Team::size()) range.include(targets_[rows_[at].row]);
      range = {value_of(Team::min(key_of(range.low))), value_of(-Team::min(-key_of(range.high)))};
      scale_ = tree::TargetScale::of(range);
    }
    Team::sync();
    tree::TargetSums own;
    for (Index at = Team::rank(); at < node_.rows; at += Team::size()) {
      add(totals(), rows_[at]);
      if (targets_ != nullptr) own.add(scale_, targets_[rows_[at].row], rows_[at].weight);
    }
    if (own.squares > 0) add_in_halves(counters(), own.squares);
    Team::sync();
    if (Team::rank() > 0) return;
    const Weight* sums = totals();
    if (targets_ != nullptr)
      level_.above.moments(number_ / 2)[number_ % 2] = {range, {sums[0] + sums[1], sums[1], counters()[0], sums[2]}};
    for (int lane = 0; lane < lanes_ && node_.min_weight == 0; ++lane)
      level_.above.left(number_ / 2)[lane] = sums[lane];
  }

  /// Returns whether the node may split.
  __device__ bool prepare_rules() {
    const GrowthRules& rules = level_.rules;
    int present = 0;
    for (int label = 0; label < classes(); ++label) {
      if (totals()[label] == 0) continue;
      weight_ += totals()[label];
      one_ = other_;
      other_ = label;
      ++present;
    }
    if (present != 2 || rules.criterion != tree::Criterion::gini) one_ = -1;
    if (node_.min_weight == 0) node_.min_weight = tree::min_weight_for(rules.min_weight_fraction_leaf, weight_);
    params_ = {rules.criterion, rules.min_samples_leaf, node_.min_weight};
    return !level_.is_last && present > 1 && node_.rows >= rules.min_samples_split &&
           node_.rows / 2 >= params_.min_rows;
  }

  /// Returns the cell of a small node's row, which is the number of rows below it.
  __device__ int rank_of(double value) const {
    int below = 0;
#pragma unroll 2
    for (int other = 0; other < cell_count_; ++other) below += values()[other] < value ? 1 : 0;
    return is_missing(value) ? Team::cells - 1 : below;
  }

  /// Sets each cell to the sums of the rows up to it in a column.
  __device__ void fill(Index column) {
    Team::sync();
    clear(cells_, cell_count_ * lanes_);
    clear(missing(), lanes_);
    if constexpr (Team::is_for_small_nodes) {
      for (int at = Team::rank(); at < cell_count_; at += Team::size())
        values()[at] = level_.data.raw.value(column, rows_[at].row);
    }
    Team::sync();
#pragma unroll(Team::is_for_small_nodes ? 1 : 4)
    for (Index at = Team::rank(); at < node_.rows; at += Team::size()) {
      const SampledRow row = rows_[at];
      add(cell(Team::is_for_small_nodes ? rank_of(values()[at]) : __ldg(level_.data.bins_of(row.row) + column)), row);
    }
    Team::sync();
    accumulate();
    Team::sync();
  }

  /// A warp takes a lane at a time, and each of its threads some consecutive cells.
  __device__ void accumulate() {
    const int length = (cell_count_ + gpu::warp_size - 1) / gpu::warp_size;
    const int first = gpu::lane() * length;
    const int last = std::min(first + length, cell_count_);
    for (int lane = Team::rank() / gpu::warp_size; lane < lanes_; lane += Team::size() / gpu::warp_size) {
      Weight own = 0;
      for (int at = first; at < last; ++at) own += cell(at)[lane];
      Weight sum = own;
      for (int distance = 1; distance < std::min(cell_count_, int{gpu::warp_size}); distance *= 2) {
        const Weight before = __shfl_up_sync(gpu::all_lanes, sum, distance);
        sum += gpu::lane() >= distance ? before : 0;
      }
      sum -= own;
      for (int at = first; at < last; ++at) cell(at)[lane] = sum += cell(at)[lane];
    }
  }

  /// A split's order is twice its last cell, plus one if missing values go left.
  __device__ Weight left_of(int order, Index lane) const {
    return cell(order / 2)[lane] + (order % 2 != 0 ? missing()[lane] : 0);
  }

  template <class Left>
  __device__ double cost_of(const Left& left) const {
    if (one_ >= 0) return tree::binary_split_cost(params_, totals(), classes(), left, one_, other_);
    return params_.criterion == tree::Criterion::gini
               ? tree::split_cost<tree::Gini>(params_, totals(), classes(), left)
               : tree::split_cost<tree::Entropy>(params_, totals(), classes(), left);
  }

  /// Calls `visit(order, cost)` for this thread's share of the splits.
  template <class Visit>
  __device__ void for_splits(const Visit& visit) const {
    const int sides = missing()[classes()] > 0 ? 2 : 1;
    for (int at = Team::rank(); at < cell_count_; at += Team::size()) {
      if (rows_up_to(at) == (at > 0 ? rows_up_to(at - 1) : 0)) continue;
      for (int order = 2 * at; order < 2 * at + sides; ++order)
        visit(order, cost_of([&](Index lane) { return left_of(order, lane); }));
    }
  }

  /// Returns the cost of sending those of a small node's rows to the left for which `is_left(position)` holds.
  template <class IsLeft>
  __device__ double cost_by_pairs(const IsLeft& is_left) const {
    const RowAddend* addends = row_addends();
    if (one_ >= 0) {
      Weight lower = 0;
      Weight upper = 0;
      int rows = 0;
#pragma unroll 2
      for (int at = 0; at < cell_count_; ++at) {
        if (!is_left(at)) continue;
        lower += addends[at].weight;
        upper += addends[at].second;
        ++rows;
      }
      return tree::binary_split_cost(
          params_, totals(), classes(),
          [&](Index lane) { return lane == one_     ? lower
                                   : lane == other_ ? upper
                                                    : rows; }, one_, other_);
    }
    // The cost asks for each lane twice in a row.
    Index known = -1;
    Weight sum = 0;
    return cost_of([&](Index lane) {
      if (lane == known) return sum;
      known = lane;
      sum = 0;
#pragma unroll 1
      for (int at = totals()[lane] > 0 ? 0 : cell_count_; at < cell_count_; ++at)
        sum += !is_left(at) ? 0 : lane == classes() ? 1 : lane == addends[at].second ? addends[at].weight : 0;
      return sum;
    });
  }

  __device__ void list_addends() const {
    for (int at = Team::rank(); at < cell_count_; at += Team::size()) {
      const SampledRow row = rows_[at];
      const Weight upper = targets_ != nullptr   ? scale_.upper(targets_[row.row], row.weight)
                           : row.label == other_ ? row.weight
                                                 : 0;
      row_addends()[at] = one_ >= 0 ? RowAddend{row.weight - upper, upper} : RowAddend{row.weight, row.label};
    }
  }

  /// Sets the lowest costs of a small node's next columns, and returns their number. A thread takes one value of one
  /// column as a threshold, and compares it with all the others.
  __device__ int score_by_pairs(DrawnColumn* columns, Index most, double& lowest) {
    const int rows = cell_count_;
    const auto count = static_cast<int>(std::min<Index>(static_cast<int>(most_small_rows) / rows, most));
    bool has_missing = false;
    Team::sync();
    for (int item = Team::rank(); item < count * rows; item += Team::size()) {
      values()[item] = level_.data.raw.value(columns[item / rows].column, rows_[item % rows].row);
      has_missing |= is_missing(values()[item]);
    }
    const int sides = __any_sync(gpu::all_lanes, has_missing) ? 2 : 1;
    Team::sync();
    for (int item = Team::rank(); item < count * rows; item += Team::size()) {
      const double* others = values() + item / rows * rows;
      double cost = impossible;
#pragma unroll 1
      for (int side = 0; side < sides; ++side) {
        const auto is_left = [others, side, own = values()[item]](int at) {
          return side == 0 ? others[at] <= own : !(others[at] > own);
        };
        cost = fmin(cost, cost_by_pairs(is_left));
      }
      item_costs()[item] = cost;
      lowest = fmin(lowest, cost);
    }
    Team::sync();
    for (int column = Team::rank(); column < count; column += Team::size()) {
      double own = impossible;
      for (int at = 0; at < rows; ++at) own = fmin(own, item_costs()[column * rows + at]);
      columns[column].lowest_cost = own;
    }
    return count;
  }

  /// Does the same for a large node's next column.
  __device__ int score_by_cells(DrawnColumn* columns, double& lowest) {
    fill(filled_ = columns->column);
    double own = impossible;
    for_splits([&](int /*order*/, double cost) { own = fmin(own, cost); });
    own = value_of(Team::min(key_of(own)));
    if (Team::rank() == 0) columns->lowest_cost = own;
    lowest = fmin(lowest, own);
    return 1;
  }

  /// Returns the first column of a draw that has a split within the ceiling, which it sets, or else -1.
  __device__ Index best_column(Index draw, double& ceiling) {
    const tree::ColumnSampler& sampler = level_.rules.columns;
    const tree::ColumnDraws draws = sampler.draws_of(node_.random);
    Index count = sampler.size_of(draw);
    Team::sync();
    for (Index at = Team::rank(); at < count; at += Team::size())
      drawn_[at].column = draws[draw * sampler.per_draw + at];
    Team::sync();
    double lowest = impossible;
    if constexpr (Team::is_for_small_nodes) {
      list_addends();
      for (Index at = 0; at < count;) {
        at += score_by_pairs(drawn_ + at, count - at, lowest);
        // No later column can beat a split into two pure sides.
        if (one_ >= 0 && sampler.takes_all() && __any_sync(gpu::all_lanes, lowest == 0)) count = at;
      }
      lowest = value_of(Team::min(key_of(lowest)));
    } else {
      for (Index at = 0; at < count;) at += score_by_cells(drawn_ + at, lowest);
    }
    if (lowest == impossible) return -1;
    ceiling = lowest + tree::tolerance_for(weight_);
    Team::sync();
    Index first = INT64_MAX;
    for (Index at = Team::rank(); at < count; at += Team::size()) {
      if (drawn_[at].lowest_cost <= ceiling)
        first = std::min<Index>(first, draws.order.rank_of(static_cast<std::int32_t>(drawn_[at].column)));
    }
    return draws.order.column_at(static_cast<std::int32_t>(Team::min(first)));
  }

  /// Returns whether any bin of any column has two different values of this node.
  __device__ bool has_values_within_bins() const {
    bool differs = false;
    for (Index column = 0; column < level_.data.columns(); ++column) {
      for (const bool compares : {false, true}) {
        Team::sync();
        for (Index at = Team::rank(); at < node_.rows; at += Team::size()) {
          const Index bin = level_.data.bins_of(rows_[at].row)[column];
          const auto key = static_cast<unsigned long long>(key_of(level_.data.raw.value(column, rows_[at].row)));
          auto* kept = reinterpret_cast<unsigned long long*>(cells_ + bin);
          compares ? static_cast<void>(differs |= bin != missing_cell && *kept != key)
                   : static_cast<void>(atomicExch(kept, key));
        }
      }
    }
    return Team::min(differs ? 0 : 1) == 0;
  }

  /// Returns the threshold after a cell, which is infinite if only missing values follow.
  __device__ double threshold_after(int last) const {
    Index low = INT64_MAX;
    Index high = key_of(HUGE_VAL);
    for (int at = Team::rank(); at < cell_count_; at += Team::size()) {
      const double value = Team::is_for_small_nodes ? values()[at] : at;
      const int own = Team::is_for_small_nodes ? rank_of(value) : at;
      if (own == last) low = key_of(value);
      if (own > last && own < cell_count_ && rows_up_to(own) > rows_up_to(last)) high = std::min(high, key_of(value));
    }
    const double above = value_of(Team::min(high));
    const double below = value_of(Team::min(low));
    return above == HUGE_VAL ? above : threshold_between(below, above);
  }

  __device__ void split(Index column, double ceiling) {
    if (column != filled_) fill(column);
    Index first = INT64_MAX;
    for_splits([&](int order, double cost) { first = cost <= ceiling ? std::min<Index>(first, order) : first; });
    const auto order = static_cast<int>(Team::min(first));
    const ThresholdTest test{threshold_after(order / 2), order % 2 != 0};
    partition(column, test);
    if (Team::rank() > 0) return;
    const auto number = static_cast<Index>(atomicAdd(&level_.counts->splits, 1));
    level_.above.head(number_ / 2).children[number_ % 2] = static_cast<std::int32_t>(number);
    level_.splits.head(number) = {
        test.threshold, static_cast<std::int32_t>(column), test.missing_goes_left, missing()[classes()] > 0, {-1, -1}};
    for (int lane = 0; lane < lanes_; ++lane) level_.splits.left(number)[lane] = left_of(order, lane);
    const Index left_rows = left_of(order, classes());
    for (int side = 0; side < 2; ++side) {
      const Index rows = side == 0 ? left_rows : node_.rows - left_rows;
      level_.next_nodes[2 * number + side] = {node_.first + side * left_rows, rows,
                                              tree::child_stream(node_.random, side), node_.min_weight};
      if (rows > most_small_rows)
        level_.next_large_nodes[atomicAdd(&level_.counts->large_nodes, 1)] =
            static_cast<std::int32_t>(2 * number + side);
    }
  }

  /// The left rows fill the node's places from the front, and the right ones from the back. Their order has no effect.
  __device__ void partition(Index column, const ThresholdTest& test) const {
    clear(counters(), 2);
    Team::sync();
    for (Index start = Team::rank() - gpu::lane(); start < node_.rows; start += Team::size()) {
      const Index at = start + gpu::lane();
      const unsigned active = __ballot_sync(gpu::all_lanes, at < node_.rows);
      if (at >= node_.rows) break;
      const SampledRow row = rows_[at];
      const bool is_left = Team::is_for_small_nodes ? test.is_left(values()[at])
                                                    : test.bin_is_left(level_.data.bins_of(row.row)[column]);
      const unsigned lefts = __ballot_sync(active, is_left);
      const unsigned peers = is_left ? lefts : active & ~lefts;
      const int rank = __popc(peers & ((1U << gpu::lane()) - 1));
      unsigned before = 0;
      if (rank == 0) before = atomicAdd(reinterpret_cast<unsigned*>(counters() + (is_left ? 0 : 1)), __popc(peers));
      const Index place = Index{__shfl_sync(active, before, __ffs(peers) - 1)} + rank;
      level_.next_rows[node_.first + (is_left ? place : node_.rows - 1 - place)] = row;
    }
  }

  const Level& level_;
  Index number_;
  LevelNode node_;
  const SampledRow* rows_;
  const double* targets_;
  int lanes_;
  int cell_count_;  // This many cells are for rows that have a value.
  Weight* cells_;
  DrawnColumn* drawn_;

  tree::TargetScale scale_{};
  tree::SplitParams params_{};
  Weight weight_ = 0;
  int one_ = -1;  // These are the node's classes, if it has two and the criterion is Gini.
  int other_ = -1;
  Index filled_ = -1;  // The cells are those of this column.
};

constexpr int most_block_threads = 512;
constexpr int most_warps = 4;

__global__ void __launch_bounds__(most_block_threads)
    split_large_nodes(const __grid_constant__ Level level, DrawnColumn* drawn) {
  extern __shared__ __align__(16) Weight shared[];
  for (Index at = blockIdx.x; at < level.large_count; at += gridDim.x)
    NodeSplitter<BlockTeam>(level, level.large_nodes[at], shared,
                            drawn + Index{blockIdx.x} * level.rules.columns.per_draw)
        .run();
}

__global__ void __launch_bounds__(most_warps* gpu::warp_size, 5)
    split_small_nodes(const __grid_constant__ Level level, DrawnColumn* drawn) {
  extern __shared__ __align__(16) Weight shared[];
  Weight* own = shared + threadIdx.x / gpu::warp_size * shared_words<WarpTeam>(level.splits.lanes);
  const Index warp = gpu::first_item() / gpu::warp_size;
  for (Index node = warp; node < level.node_count; node += gpu::item_step() / gpu::warp_size) {
    if (level.nodes[node].rows <= most_small_rows)
      NodeSplitter<WarpTeam>(level, node, own, drawn + warp * level.rules.columns.per_draw).run();
  }
}

}  // namespace

Index level_scratch_bytes(const tree::ColumnSampler& columns) {
  return most_teams(columns) * columns.per_draw * Index{sizeof(DrawnColumn)};
}

void split_level(const Level& level, gpu::DeviceArrays& arrays) {
  const Index teams = most_teams(level.rules.columns);
  auto* drawn = arrays.allocate<DrawnColumn>(teams * level.rules.columns.per_draw);
  // The top levels have few nodes with many rows, and the others many nodes with few.
  const int threads = level.large_count <= 512 ? most_block_threads : 128;
  gpu::launch(split_large_nodes,
              {std::min(level.large_count, teams), threads, shared_words<BlockTeam>(level.splits.lanes) * 8}, level,
              drawn);
  if (level.node_count == level.large_count) return;
  const Index warp_bytes = shared_words<WarpTeam>(level.splits.lanes) * 8;
  const Index warps = std::clamp<Index>((Index{48} << 10) / warp_bytes, 1, most_warps);
  gpu::launch(split_small_nodes,
              {std::min(divide_up(level.node_count, warps), teams / warps), static_cast<int>(warps) * gpu::warp_size,
               warps * warp_bytes},
              level, drawn);
}

}  // namespace orefold::forest
