// A thread block turns a tile of 1024 baskets into a bitmap for each item, with a word for each lane of a warp. A warp
// then takes a prefix, and intersects its bitmaps. Few words of that are not zero, and only those are visited, with a
// lane for each last item.

#include "mining/itemsets/cuda_counts.cuh"
#include "mining/itemsets/passes.hpp"
#include "orefold/error.hpp"

namespace orefold::itemsets {
namespace {

constexpr int tile_rows = 1024;
constexpr int tile_warps = tile_rows / gpu::warp_size;
constexpr int bitmap_stride = tile_warps + 1;  // The padding puts the same word of different items in different banks.

/// Views the candidates on the GPU, with each item replaced by the offset of its bitmap.
struct TileCandidates {
  int prefix_length;
  const int* prefixes;
  const int* firsts;
  const int* lasts;
  Item bound;
  /// It has an offset for each code below the bound, which is negative unless a candidate has the code.
  const int* offset_of;
  int words;  ///< It counts the words of all the bitmaps.
};

/// Describes one launch. Each tile takes the prefixes from `first` up to `last` in `slices` parts, so that a few tiles
/// still fill the GPU.
struct TileWork {
  int first;
  int last;
  int slices;
};

/// Sets the bits of this thread's basket, or clears the words that hold them.
template <bool sets>
__device__ void mark(const Entries& rows, Index row, const TileCandidates& candidates, unsigned* bitmaps) {
  if (row >= rows.rows || rows.size(row) <= candidates.prefix_length) return;
  const Item* end = rows.begin(row + 1);
  for (const Item* item = rows.begin(row); item < end && *item < candidates.bound; ++item) {
    const int offset = candidates.offset_of[*item];
    if (offset < 0) continue;
    unsigned* word = bitmaps + offset + threadIdx.x / gpu::warp_size;
    sets ? atomicOr(word, 1U << gpu::lane()) : atomicExch(word, 0);
  }
}

__device__ void count_lasts(const TileCandidates& candidates, int first, int last, unsigned rows,
                            const unsigned* bitmaps, DeviceCounts::Count* counts) {
  const unsigned words = __ballot_sync(gpu::all_lanes, rows != 0);
  if (words == 0) return;
  for (; first < last; first += gpu::warp_size) {
    const int leaf = first + gpu::lane();
    const unsigned* bitmap = bitmaps + candidates.lasts[min(leaf, last - 1)];
    unsigned count = 0;
    for (unsigned left = words; left != 0; left &= left - 1) {
      const int word = __ffs(static_cast<int>(left)) - 1;
      count += __popc(__shfl_sync(gpu::all_lanes, rows, word) & bitmap[word]);
    }
    if (leaf < last && count != 0) atomicAdd(counts + leaf, count);
  }
}

/// Counts the candidates of up to 32 prefixes. Each lane loads what one prefix needs, so that the warp waits for memory
/// only once.
__device__ void count_prefixes(const TileCandidates& candidates, int first, int last, const unsigned* bitmaps,
                               DeviceCounts::Count* counts) {
  const int length = candidates.prefix_length;
  const int own = min(first + gpu::lane(), last - 1);
  const int own_first = candidates.firsts[own];
  const int own_last = candidates.firsts[own + 1];
  const int* own_prefix = candidates.prefixes + Index{own} * length;
  const int own_rarest = own_prefix[0];
  const int own_second = own_prefix[1];
  for (int member = 0; member < last - first; ++member) {
    const auto of_member = [&](int value) { return __shfl_sync(gpu::all_lanes, value, member); };
    unsigned rows = bitmaps[of_member(own_rarest) + gpu::lane()] & bitmaps[of_member(own_second) + gpu::lane()];
    const int* prefix = candidates.prefixes + Index{first + member} * length;
    for (int position = 2; position < length; ++position) rows &= bitmaps[prefix[position] + gpu::lane()];
    count_lasts(candidates, of_member(own_first), of_member(own_last), rows, bitmaps, counts);
  }
}

/// Bitmaps that exceed the shared memory are in `spilled`, which starts and ends as zeros.
template <bool is_shared>
__global__ void __launch_bounds__(tile_rows) count_tiles(Entries rows, TileCandidates candidates, TileWork work,
                                                         unsigned* spilled, DeviceCounts::Count* counts) {
  extern __shared__ unsigned shared_bitmaps[];
  __shared__ int next_prefix;
  unsigned* bitmaps = is_shared ? shared_bitmaps : spilled + Index{blockIdx.x} * candidates.words;
  for (Index task = blockIdx.x; task < divide_up(rows.rows, tile_rows) * work.slices; task += gridDim.x) {
    const Index row = task / work.slices * tile_rows + threadIdx.x;
    const auto edge = [&](Index slice) {
      return work.first + static_cast<int>((work.last - work.first) * slice / work.slices);
    };
    const int last = edge(task % work.slices + 1);
    if (threadIdx.x == 0) next_prefix = edge(task % work.slices);
    for (int word = threadIdx.x; is_shared && word < candidates.words; word += tile_rows) bitmaps[word] = 0;
    __syncthreads();
    mark<true>(rows, row, candidates, bitmaps);
    __syncthreads();
    while (true) {
      int first = gpu::lane() == 0 ? atomicAdd(&next_prefix, gpu::warp_size) : 0;
      first = __shfl_sync(gpu::all_lanes, first, 0);
      if (first >= last) break;
      count_prefixes(candidates, first, min(first + gpu::warp_size, last), bitmaps, counts);
    }
    __syncthreads();
    if (!is_shared) mark<false>(rows, row, candidates, bitmaps);
  }
}

class CudaSupport final : public Step {
 public:
  CudaSupport(const SupportPass& pass, Shard& shard)
      : candidates_(*pass.candidates), shard_(shard), counts_(shard, std::ssize(candidates_.lasts)) {
    std::vector<int> offset_of(candidates_.bound(), -1);
    Index words = 0;
    const auto send = [&](const std::vector<int>& values) {
      return memory_.emplace_back(gpu::to_device(shard.budget(), values, "the candidates")).data<int>();
    };
    const auto send_offsets = [&](std::vector<Item> items) {
      for (Item& item : items) {
        if (offset_of[item] < 0) offset_of[item] = static_cast<int>(std::exchange(words, words + bitmap_stride));
        item = offset_of[item];
      }
      return send(items);
    };
    view_ = {static_cast<int>(candidates_.length - 1),
             send_offsets(candidates_.prefixes),
             send(candidates_.firsts),
             send_offsets(candidates_.lasts),
             candidates_.bound(),
             send(offset_of),
             static_cast<int>(words)};
    if (words > INT32_MAX) throw LimitError("The candidates have too many different items for a GPU. Use the CPU.");
    if (4 * words <= gpu::most_shared_bytes()) return;
    blocks_ = std::clamp<Index>(shard.budget().available() / 4 / (4 * words), 1, blocks_);
    spilled_ = shard.budget().allocate(blocks_ * 4 * words, "the bitmaps of items");
    gpu::clear(spilled_.data(), blocks_ * 4 * words);
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    // This keeps a launch within about a tenth of a second, even if no word is zero.
    constexpr Index most_work = Index{1} << 34;
    const Index tiles = divide_up(block.rows, tile_rows);
    const Index work = tiles * (std::ssize(candidates_.lasts) + 16 * candidates_.prefix_count());
    const Index step = divide_up(candidates_.prefix_count(), divide_up(work, most_work));
    for (Index first = 0; first < candidates_.prefix_count(); first += step) {
      if (first > 0) gpu::wait();
      shard_.context().poll();
      launch(block.entries, first, std::min(first + step, candidates_.prefix_count()));
    }
  }

  void finish(Reduction& reduction) override { counts_.download(reduction.get<Tallies>()); }

 private:
  void launch(const Entries& rows, Index first, Index last) const {
    const Index tiles = divide_up(rows.rows, tile_rows);
    const Index slices = std::min(divide_up(2 * blocks_, tiles), divide_up(last - first, tile_rows));
    const TileWork work{static_cast<int>(first), static_cast<int>(last), static_cast<int>(slices)};
    if (spilled_) {
      const gpu::Grid grid{std::min(tiles * slices, blocks_), tile_rows};
      return gpu::launch(count_tiles<false>, grid, rows, view_, work, spilled_.data<unsigned>(), counts_.data());
    }
    const gpu::Grid grid{tiles * slices, tile_rows, Index{4} * view_.words};
    gpu::launch(count_tiles<true>, grid, rows, view_, work, nullptr, counts_.data());
  }

  const Candidates& candidates_;
  Shard& shard_;
  DeviceCounts counts_;
  std::vector<Buffer> memory_;
  TileCandidates view_{};
  Index blocks_ = 256;  // About this many thread blocks run at once.
  Buffer spilled_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const SupportPass& pass, Shard& shard) {
  return std::make_unique<CudaSupport>(pass, shard);
}

}  // namespace orefold::itemsets
