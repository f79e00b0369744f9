#include <cub/block/block_reduce.cuh>

#include "mining/ensemble/cuda_split_search.cuh"
#include "mining/ensemble/split_scorer.hpp"

namespace orefold::ensemble {
namespace {

/// A thread block searches one tile of one node, and a thread searches one segment of one column's bins.
constexpr int segment_bins = 8;
constexpr int segments = most_bins / segment_bins;
constexpr int searching_threads = segments * tile_columns;

struct SearchedHistogram {
  Index* words;
  const Index* subtracted;
  SplitScorer scorer;
  bool is_bounded;
};

/// Holds what says whether, and in which direction, a column's thresholds may split a node. Each list may be null.
struct ColumnRules {
  const std::int32_t* categories;
  const std::int8_t* monotonic;
  const std::uint8_t* candidates;  ///< [node][column]
};

/// Ranks a threshold. Of equal gains the lowest column wins, then sending missing values right, then the lowest bin.
struct ThresholdRank {
  double gain;
  Index order;

  OREFOLD_SHARED static ThresholdRank of(const Threshold& one) {
    return {one.gain, (2 * one.column + (one.missing_goes_left ? 1 : 0)) * most_bins + one.bin};
  }

  OREFOLD_SHARED bool beats(const ThresholdRank& other) const {
    return gain > other.gain || (gain == other.gain && order < other.order);
  }
};

/// Returns a cell of the histogram, after any subtraction.
__device__ Sums settled_cell(const SearchedHistogram& histogram, Index cell, Index plane_stride) {
  Index values[Cells::planes];
  for (Index plane = 0; plane < Cells::planes; ++plane) {
    const Index at = plane * plane_stride + cell;
    values[plane] = histogram.words[at] - (histogram.subtracted != nullptr ? __ldg(histogram.subtracted + at) : 0);
  }
  return {values[0], values[1], values[2]};
}

/// Improves `best`, which names the column, from the segment that begins at `first_bin` and follows the sums `before`.
__device__ void search_segment(const SearchedHistogram& histogram, const Sums (&bins)[segment_bins], int first_bin,
                               const Sums& before, const Sums& missing, int missing_bin, int sign, Threshold& best) {
  for (int side = 0; side < (missing.rows > 0 ? 2 : 1); ++side) {
    Sums left = side == 0 ? before : before + missing;
#pragma unroll
    for (int at = 0; at < segment_bins; ++at) {
      const int bin = first_bin + at;
      left = left + bins[at];
      // An empty bin repeats the split before it.
      if ((bins[at].rows == 0 && bin > 0) || bin >= missing_bin - side) continue;
      const double gain = histogram.is_bounded || sign != 0 ? histogram.scorer.gain<true>(left, sign)
                                                            : histogram.scorer.gain<false>(left);
      if (gain > best.gain) best = {gain, best.column, bin, left, missing.rows > 0, side == 1};
    }
  }
}

/// Writes the best of the thread block's thresholds.
__device__ void write_best(const Threshold& own, Threshold& out) {
  using Reduce = cub::BlockReduce<ThresholdRank, searching_threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ Index winner;
  const ThresholdRank rank = ThresholdRank::of(own);
  const ThresholdRank top = Reduce(storage).Reduce(
      rank, [](const ThresholdRank& one, const ThresholdRank& other) { return one.beats(other) ? one : other; });
  if (threadIdx.x == 0) winner = top.order;
  __syncthreads();
  if (rank.order == winner) out = own;
}

__global__ void __launch_bounds__(searching_threads, 2)
    search_tiles(DeviceLayout layout, ColumnRules rules, const SearchedHistogram* histograms, Index count,
                 Threshold* bests) {
  __shared__ Index room[(segments + 1) * tile_columns * Cells::planes];
  const int lane = threadIdx.x % tile_columns;
  const int segment = threadIdx.x / tile_columns;
  // The column's sums for each segment are followed by those of its missing values.
  const auto totals = [own = reinterpret_cast<Sums*>(room) + lane](int at) -> Sums& { return own[at * tile_columns]; };
  for (Index task = blockIdx.x; task < count * layout.tiles; task += gridDim.x) {
    const Index node = task / layout.tiles;
    const Index column = task % layout.tiles * tile_columns + lane;
    const SearchedHistogram histogram = histograms[node];
    const int missing_bin = column < layout.columns ? layout.missing_bins[column] : -1;
    const Index start =
        layout.tile_starts[task % layout.tiles] + threadIdx.x / tile_columns * segment_bins * tile_columns + lane;
    Sums bins[segment_bins];
    Sums total;
#pragma unroll
    for (int at = 0; at < segment_bins; ++at) {
      if (segment * segment_bins + at <= missing_bin)
        bins[at] = settled_cell(histogram, start + at * tile_columns, layout.cells);
      total = total + bins[at];
    }
#pragma unroll
    for (int at = 0; at < segment_bins; ++at) {
      if (segment * segment_bins + at == missing_bin) totals(segments) = bins[at];
      if (segment * segment_bins + at > missing_bin || histogram.subtracted == nullptr) continue;
      Index* cell = histogram.words + start + at * tile_columns;
      cell[0] = bins[at].gradient;
      cell[layout.cells] = bins[at].hessian;
      cell[2 * layout.cells] = bins[at].rows;
    }
    totals(segment) = total;
    __syncthreads();
    Threshold best{0, column, segment * segment_bins};
    if (missing_bin >= 0 && (rules.categories == nullptr || rules.categories[column] == 0) &&
        (rules.candidates == nullptr || rules.candidates[node * layout.columns + column] != 0)) {
      Sums before;
      for (int earlier = 0; earlier < segment; ++earlier) before = before + totals(earlier);
      search_segment(histogram, bins, segment * segment_bins, before, totals(segments), missing_bin,
                     rules.monotonic != nullptr ? rules.monotonic[column] : 0, best);
    }
    write_best(best, bests[task]);
    __syncthreads();
  }
}

/// Copies `cells` cells of each plane of each histogram, from `start` on, until `out` has `words` words.
void gather_block(const SearchRequest* requests, Index words, Index start, Index cells, Index plane_stride,
                  Index* out) {
  gpu::for_items(words, [=] __device__(Index word) {
    const Index plane = word / cells;
    out[word] = requests[plane / Cells::planes].words[plane % Cells::planes * plane_stride + start + word % cells];
  });
}

}  // namespace

CudaSplitSearch::CudaSplitSearch(Shard& shard, const HistogramLayout& layout, const Options& options)
    : shard_(shard),
      layout_(layout),
      arrays_(shard.budget()),
      scratch_(shard.budget()),
      device_layout_(DeviceLayout::of(layout, arrays_)),
      categories_(arrays_(options.categories)),
      monotonic_(arrays_(options.monotonic)) {
  for (Index column = 0; column < std::ssize(options.categories); ++column) {
    if (options.categories[column] > 0) blocks_with_categories_.push_back(column / block_columns);
  }
  blocks_with_categories_.erase(std::unique(blocks_with_categories_.begin(), blocks_with_categories_.end()),
                                blocks_with_categories_.end());
}

void CudaSplitSearch::search(gpu::LaunchBatch& batch, GrowingTree& tree, std::span<const SearchRequest> requests) {
  // A batch of this many nodes takes 12 MiB on the host.
  constexpr std::size_t most_on_host = 64;
  search_thresholds(batch, tree, requests);
  for (const Index block : blocks_with_categories_) {
    for (std::size_t first = 0; first < requests.size(); first += most_on_host)
      search_on_host(tree, requests.subspan(first, std::min(most_on_host, requests.size() - first)), block);
  }
}

void CudaSplitSearch::search_thresholds(gpu::LaunchBatch& batch, GrowingTree& tree,
                                        std::span<const SearchRequest> requests) {
  std::vector<SearchedHistogram> histograms;
  std::vector<std::uint8_t> candidates;
  for (const SearchRequest& request : requests) {
    const SearchedNode& node = tree[request.node];
    histograms.push_back(
        {request.words, request.subtracted, SplitScorer::of(tree.rules(), node), node.bounds.confines()});
    candidates.insert(candidates.end(), node.candidates.begin(), node.candidates.end());
  }
  scratch_.reuse();
  const Index tasks = std::ssize(requests) * layout_.tiles();
  auto* found = scratch_.allocate<Threshold>(tasks);
  const ColumnRules rules{categories_, monotonic_, batch(candidates)};
  const SearchedHistogram* listed = batch(histograms);
  batch.add([&] {
    gpu::launch(search_tiles, {tasks, searching_threads}, device_layout_, rules, listed, std::ssize(requests), found);
  });
  batch.run();
  const std::vector<Threshold> bests = gpu::to_host(found, tasks);
  for (auto next = bests.begin(); const SearchRequest& request : requests) {
    GrowingTree::Node& node = tree[request.node];
    const Threshold& best = *std::ranges::max_element(next, next + layout_.tiles(), {}, &Threshold::gain);
    if (best.gain > noise_gain(tree.rules(), node.sums)) node.split = best.split(layout_, node.sums);
    next += layout_.tiles();
  }
}

void CudaSplitSearch::search_on_host(GrowingTree& tree, std::span<const SearchRequest> requests, Index block) {
  const Index cells = layout_.block_cells(block);
  const Index words = std::ssize(requests) * Cells::planes * cells;
  scratch_.reuse();
  auto* gathered = scratch_.allocate<Index>(words);
  gather_block(scratch_(std::vector(requests.begin(), requests.end())), words, layout_.block_start(block), cells,
               layout_.cells(), gathered);
  Context& context = shard_.context();
  const Buffer on_host = context.budget(host).allocate(words * Index{sizeof(Index)}, "the histograms of nodes");
  gpu::download(context.pool(), shard_.place(), on_host.data(), gathered, words * Index{sizeof(Index)});
  context.run(std::ssize(requests), [&](Index at, int /*worker*/) {
    GrowingTree::Node& node = tree[requests[at].node];
    const Cells own{on_host.data<Index>() + at * Cells::planes * cells, cells};
    node.split.offer(best_split(context.instruction_set(), layout_, tree.rules(), node, own, block));
  });
}

}  // namespace orefold::ensemble
