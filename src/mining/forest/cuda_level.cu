#include "mining/forest/cuda_level.cuh"
#include "mining/forest/cuda_node_search.cuh"

namespace orefold::forest {
namespace {

/// Each kernel runs this many teams at most, which bounds their scratch memory.
Index most_teams(const tree::ColumnSampler& columns) {
  return std::clamp<Index>((Index{32} << 20) / (columns.per_draw * Index{sizeof(DrawnColumn)}), 16, 8192);
}

/// Splits one node. All the threads of a team make each call together.
template <class Team, bool is_binary>
class CudaNodeSplitter {
 public:
  __device__ CudaNodeSplitter(const Level& level, Index number, Weight* shared, DrawnColumn* drawn)
      : level_(level),
        number_(number),
        node_(level.nodes[number]),
        search_(level.data, level.rows + node_.first, node_.rows, level.splits.lanes, shared),
        drawn_(drawn) {}

  __device__ void run() {
    if (node_.rows == 0) return;
    const GrowthRules& rules = level_.rules;
    report(search_.measure());
    if (node_.min_weight == 0)
      node_.min_weight = tree::min_weight_for(rules.min_weight_fraction_leaf, search_.weight());
    if (level_.is_last || !search_.is_mixed() || node_.rows < rules.min_samples_split ||
        node_.rows / 2 < rules.min_samples_leaf)
      return;
#pragma unroll 1
    for (Index draw = 0; rules.columns.has_draw(draw); ++draw) {
      double ceiling = 0;
      const Index column = best_column(draw, ceiling);
      if (column >= 0) return split(column, search_.first_within(params(), column, ceiling));
    }
    if constexpr (!Team::is_for_small_nodes) {
      if (tree::outgrows_bins(params(), node_.rows, search_.weight()) && search_.has_values_within_bins() &&
          Team::rank() == 0)
        link() = SplitHead::needs_values;
    }
  }

 private:
  __device__ tree::SplitParams params() const {
    return {level_.rules.criterion, level_.rules.min_samples_leaf, node_.min_weight};
  }
  __device__ std::int32_t& link() const { return level_.above.head(number_ >> 1).children[number_ & 1]; }

  /// Tells the level above what it lacks of this node.
  __device__ void report(const tree::TargetMoments& moments) const {
    if (level_.above.has_targets && Team::rank() == 0) level_.above.moments(number_ >> 1)[number_ & 1] = moments;
    if (node_.min_weight == 0)
      Team::share(search_.lanes(),
                  [&](unsigned lane) { level_.above.left(number_ >> 1)[lane] = search_.totals()[lane]; });
  }

  /// Returns the first column of a draw that has a split within the ceiling, which it sets, or else -1.
  __device__ Index best_column(Index draw, double& ceiling) {
    const tree::ColumnSampler& sampler = level_.rules.columns;
    const tree::ColumnDraws draws = sampler.draws_of(node_.random);
    auto count = static_cast<unsigned>(sampler.size_of(draw));
    Team::sync();
    Team::share(count, [&](unsigned at) { drawn_[at].column = draws[draw * sampler.per_draw + at]; });
    Team::sync();
    double lowest = tree::impossible;
#pragma unroll 1
    for (unsigned at = 0; at < count;) {
      at += search_.score(params(), drawn_ + at, count - at, at == 0, lowest);
      // No later column can beat a split into two pure sides.
      if (is_binary && sampler.takes_all() && __any_sync(gpu::all_lanes, lowest == 0)) count = at;
    }
    lowest = value_of(Team::min(key_of(lowest)));
    if (lowest == tree::impossible) return -1;
    ceiling = lowest + tree::tolerance_for(search_.weight());
    Team::sync();
    Index first = INT64_MAX;
    Team::share(count, [&](unsigned at) {
      if (drawn_[at].lowest_cost <= ceiling)
        first = std::min<Index>(first, draws.order.rank_of(static_cast<std::int32_t>(drawn_[at].column)));
    });
    return draws.order.column_at(static_cast<std::int32_t>(Team::min(first)));
  }

  __device__ void split(Index column, int order) {
    const tree::ThresholdTest test{search_.threshold_after(order / 2), order % 2 != 0};
    partition(test);
    if (Team::rank() >= gpu::warp_size) return;
    unsigned long long claimed = 0;
    if (gpu::lane() == 0) claimed = atomicAdd(&level_.counts->splits, 1);
    const auto number = static_cast<Index>(__shfl_sync(gpu::all_lanes, claimed, 0));
    WarpTeam::share(search_.lanes(),
                    [&](unsigned lane) { level_.splits.left(number)[lane] = search_.left_of(order, lane); });
    if (gpu::lane() == 0) {
      link() = static_cast<std::int32_t>(number);
      level_.splits.head(number) = {
          test.threshold, static_cast<std::int32_t>(column), test.missing_goes_left, search_.has_missing(), {-1, -1}};
    }
    const Index left_rows = search_.left_of(order, search_.classes());
    WarpTeam::share(2, [&](int side) {
      const Index rows = side == 0 ? left_rows : node_.rows - left_rows;
      level_.next_nodes[2 * number + side] = {node_.first + side * left_rows, rows,
                                              tree::child_stream(node_.random, side), node_.min_weight};
      if (!Team::is_for_small_nodes && rows > most_small_rows)
        level_.next_large_nodes[atomicAdd(&level_.counts->large_nodes, 1)] =
            static_cast<std::int32_t>(2 * number + side);
    });
  }

  /// The left rows fill the node's places from the front, and the right ones from the back. Their order has no effect.
  __device__ void partition(const tree::ThresholdTest& test) const {
    Team::share(2, [&](unsigned side) { search_.counters()[side] = 0; });
    Team::sync();
#pragma unroll 1
    for (Index start = Team::rank() - gpu::lane(); start < node_.rows; start += Team::size()) {
      const Index at = start + gpu::lane();
      const unsigned active = __ballot_sync(gpu::all_lanes, at < node_.rows);
      if (at >= node_.rows) break;
      const bool is_left = search_.is_left(test, static_cast<unsigned>(at));
      const unsigned lefts = __ballot_sync(active, is_left);
      const unsigned peers = is_left ? lefts : active & ~lefts;
      const int rank = __popc(peers & ((1U << gpu::lane()) - 1));
      unsigned before = 0;
      if (rank == 0)
        before = atomicAdd(reinterpret_cast<unsigned*>(search_.counters() + (is_left ? 0 : 1)), __popc(peers));
      const Index place = Index{__shfl_sync(active, before, __ffs(peers) - 1)} + rank;
      level_.next_rows[node_.first + (is_left ? place : node_.rows - 1 - place)] = level_.rows[node_.first + at];
    }
  }

  const Level& level_;
  Index number_;
  LevelNode node_;
  CudaNodeSearch<Team, is_binary> search_;
  DrawnColumn* drawn_;
};

constexpr int most_block_threads = 512;
constexpr int most_warps = 4;

template <bool is_binary>
__global__ void __launch_bounds__(most_block_threads, 2)
    split_large_nodes(const __grid_constant__ Level level, DrawnColumn* drawn) {
  extern __shared__ __align__(16) Weight shared[];
  drawn += Index{blockIdx.x} * level.rules.columns.per_draw;
  for (Index at = blockIdx.x; at < level.large_count; at += gridDim.x)
    CudaNodeSplitter<BlockTeam, is_binary>(level, level.large_nodes[at], shared, drawn).run();
}

template <bool is_binary>
__global__ void __launch_bounds__(most_warps* gpu::warp_size, 6)
    split_small_nodes(const __grid_constant__ Level level, DrawnColumn* drawn) {
  extern __shared__ __align__(16) Weight shared[];
  Weight* own = shared + threadIdx.x / gpu::warp_size * shared_words<WarpTeam>(level.splits.lanes);
  const Index warp = gpu::first_item() / gpu::warp_size;
  drawn += warp * level.rules.columns.per_draw;
  for (Index node = warp; node < level.node_count; node += gpu::item_step() / gpu::warp_size) {
    if (level.nodes[node].rows <= most_small_rows) CudaNodeSplitter<WarpTeam, is_binary>(level, node, own, drawn).run();
  }
}

}  // namespace

Index level_scratch_bytes(const tree::ColumnSampler& columns) {
  return most_teams(columns) * columns.per_draw * Index{sizeof(DrawnColumn)};
}

void split_level(const Level& level, gpu::DeviceArrays& arrays) {
  const Index teams = most_teams(level.rules.columns);
  auto* drawn = arrays.allocate<DrawnColumn>(teams * level.rules.columns.per_draw);
  const Index lanes = level.splits.lanes;
  const bool is_binary = lanes == 3 && level.rules.criterion == tree::Criterion::gini;
  // The top levels have few nodes with many rows, and the others many nodes with few.
  const int threads = level.large_count <= 512 ? most_block_threads : 128;
  gpu::launch(is_binary ? split_large_nodes<true> : split_large_nodes<false>,
              {std::min(level.large_count, teams), threads, shared_words<BlockTeam>(lanes) * 8}, level, drawn);
  if (level.node_count == level.large_count) return;
  const Index warp_bytes = shared_words<WarpTeam>(lanes) * 8;
  const Index warps = std::clamp<Index>((Index{48} << 10) / warp_bytes, 1, most_warps);
  gpu::launch(is_binary ? split_small_nodes<true> : split_small_nodes<false>,
              {std::min(divide_up(level.node_count, warps), teams / warps), static_cast<int>(warps) * gpu::warp_size,
               warps * warp_bytes},
              level, drawn);
}

}  // namespace orefold::forest
