#include <cub/block/block_scan.cuh>

#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {
namespace {

/// Counts, for each entry, the sorted ones that come before it. The searches go in step, so their loads overlap.
template <class Entry, int size>
__device__ void find_ranks(const Entry* sorted, int count, const Entry (&entries)[size], int (&ranks)[size]) {
  for (int& rank : ranks) rank = 0;
  for (; count > 0; count /= 2) {
#pragma unroll
    for (int turn = 0; turn < size; ++turn) {
      ranks[turn] += sorted[ranks[turn] + (count - 1) / 2] < entries[turn] ? (count + 1) / 2 : 0;
    }
  }
}

__device__ int count_filled(const KeyedRow* sorted, int count) {
  int ranks[1];
  find_ranks(sorted, count, {no_entry()}, ranks);
  return ranks[0];
}

/// The buckets of a bucket sort: equal ranges of keys, in order, which span a sample of the entries with room to spare.
/// Keys beyond them go to the ends.
class Buckets {
 public:
  /// A whole warp calls it, and every warp gets the same.
  __device__ Buckets(const KeyedRow* entries, int count, int buckets) : last_(buckets - 1) {
    const double key = entries[lane() * count / warp_size].key;
    double highest = key < never ? key : 0;
    for (int step = 1; step < warp_size; step *= 2) highest = fmax(highest, __shfl_xor_sync(all_lanes, highest, step));
    // Near neighbours are the thin tail of the distances, so their range reaches far below their mean.
    double depth = fmax(highest - key, 0.0) / warp_size;
    for (int step = 1; step < warp_size; step *= 2) depth += __shfl_xor_sync(all_lanes, depth, step);
    lowest_ = fmax(highest - 8 * depth, 0.0);
    scale_ = buckets / (highest + depth / 2 - lowest_);
  }

  __device__ int of(const KeyedRow& entry) const {
    return static_cast<int>(fmin(fmax((entry.key - lowest_) * scale_, 0.0), static_cast<double>(last_)));
  }

 private:
  int last_;
  double lowest_;
  double scale_;
};

/// Measures one query's candidates exactly, and merges them into its list. All threads of a block call each function.
template <int threads>
class Refiner {
  static constexpr int per_thread = 8;
  static constexpr int capacity = per_thread * threads;
  static constexpr int in_flight = threads > warp_size ? 4 : 1;  // A thread moves this many entries at once.
  using Scan = cub::BlockScan<int, threads, cub::BLOCK_SCAN_WARP_SCANS>;

 public:
  /// The block's shared memory, which holds a batch of candidates.
  struct Batch {
    KeyedRow entries[capacity];
    int places[capacity];  ///< Each step has its own use for these.
    typename Scan::TempStorage scanning;
    int size;
    int marked;
  };

  __device__ Refiner(const SearchRound& round, int member, Batch& batch)
      : round_(round),
        position_(round.subset.at(member)),
        words_(round.words_of(member)),
        list_(round.list_of(position_)),
        batch_(batch) {
    __syncthreads();
    if (threadIdx.x == 0) batch_.size = batch_.marked = 0;
    __syncthreads();
  }

  __device__ int count_marks() {
    int count = 0;
#pragma unroll 4
    for (int word = threadIdx.x; word < round_.words(); word += threads) count += __popcll(words_[word]);
    count = __reduce_add_sync(all_lanes, count);
    if (lane() == 0) atomicAdd(&batch_.marked, count);
    __syncthreads();
    return batch_.marked;
  }

  __device__ void merge_marks() {
    filled_ = count_filled(list_, round_.lists.length);
    for (bool has_more = true; has_more;) {
      has_more = __syncthreads_or(collect());
      const int count = min(batch_.size, capacity);
      measure(count);
      const bool has_many = threads > warp_size && count > threads;
      if (!has_many || !sort_in_buckets(count)) sort_by_network(count);
      merge(min(count_filled(batch_.entries, count), round_.lists.length));
      if (threadIdx.x == 0) batch_.size = 0;
      __syncthreads();
    }
  }

  __device__ void lower_ceiling() {
    double& ceiling = round_.lists.ceilings[position_];
    if (threadIdx.x == 0) ceiling = fmin(ceiling, list_[round_.rank - 1].key);
  }

 private:
  /// Adds this thread's marks to the batch. Returns true if that is full and some are left.
  __device__ bool collect() {
    while (true) {
      for (; marks_ != 0; marks_ &= marks_ - 1) {
        const int place = atomicAdd(&batch_.size, 1);
        if (place >= capacity) return true;
        batch_.places[place] = round_.first + word_ * word_bits + __ffsll(static_cast<long long>(marks_)) - 1;
      }
      if (word_ + threads >= round_.words()) return false;
      word_ += threads;
      marks_ = words_[word_];
    }
  }

  __device__ void measure(int count) {
    const int query = round_.queries.order.at(position_);
    const double ceiling = round_.lists.ceilings[position_];
    const KeyedRow last = list_[round_.lists.length - 1];
    int* const rows = batch_.places;
    for (int item = threadIdx.x; item < count; item += threads) rows[item] = round_.references.order.at(rows[item]);
    __syncthreads();
    for (int item = threadIdx.x / quad; item < count; item += threads / quad) {
      const int row = rows[item];
      const KeyedRow entry{quad_distance(round_.queries.vectors, query, round_.references.vectors, row),
                           round_.first_row + row};
      if (lane_in_quad() == 0) batch_.entries[item] = entry.key <= ceiling && entry < last ? entry : no_entry();
    }
    __syncthreads();
  }

  /// Deals the entries into buckets, and ranks each within its own. Where ties or odd keys overfill a bucket, it
  /// returns false and leaves them as they were.
  __device__ bool sort_in_buckets(int count) {
    constexpr int fullest = 96;
    const Buckets buckets(batch_.entries, count, capacity);
    int* const ends = batch_.places;
    for (int bucket = threadIdx.x; bucket < capacity; bucket += threads) ends[bucket] = 0;
    __syncthreads();
    KeyedRow own[per_thread];
    int slots[per_thread];
    bool overfills = false;
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      own[turn] = item_at(turn) < count ? batch_.entries[item_at(turn)] : no_entry();
      slots[turn] = own[turn].key < never ? atomicAdd(ends + buckets.of(own[turn]), 1) : -1;
      overfills |= slots[turn] >= fullest;
    }
    if (__syncthreads_or(overfills)) return false;
    auto& sizes = reinterpret_cast<int (*)[per_thread]>(ends)[threadIdx.x];
    int kept = 0;
    Scan(batch_.scanning).InclusiveSum(sizes, sizes, kept);
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      if (slots[turn] >= 0) batch_.entries[ends[buckets.of(own[turn])] - 1 - slots[turn]] = own[turn];
      if (item_at(turn) >= kept) batch_.entries[item_at(turn)] = no_entry();
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      own[turn] = batch_.entries[item_at(turn)];
      slots[turn] = item_at(turn) < kept ? rank_in_bucket(own[turn], buckets.of(own[turn])) : item_at(turn);
    }
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) batch_.entries[slots[turn]] = own[turn];
    __syncthreads();
    return true;
  }

  __device__ static int item_at(int turn) { return turn * threads + static_cast<int>(threadIdx.x); }

  __device__ int rank_in_bucket(const KeyedRow& entry, int bucket) const {
    const int first = bucket > 0 ? batch_.places[bucket - 1] : 0;
    int rank = first;
    for (int other = first; other < batch_.places[bucket]; ++other) rank += batch_.entries[other] < entry ? 1 : 0;
    return rank;
  }

  /// Sorts by a bitonic network whose comparisons all point one way, so that those past the end can be left out.
  __device__ void sort_by_network(int count) {
    for (int run = 1; run < count; run *= 2) {
      for (int step = run; step > 0; step /= 2) {
        for (int pair = threadIdx.x;; pair += threads) {
          const int low = 2 * pair - (pair & (step - 1));
          if (low >= count) break;
          const int high = low ^ (step == run ? 2 * run - 1 : step);
          if (high >= count) continue;
          const KeyedRow first = batch_.entries[low];
          const KeyedRow second = batch_.entries[high];
          if (!(second < first)) continue;
          batch_.entries[low] = second;
          batch_.entries[high] = first;
        }
        __syncthreads();
      }
    }
  }

  /// Merges the batch into the list in place. From the back, each old entry moves up by the number of new ones before
  /// it.
  __device__ void merge(int count) {
    if (count == 0) return;
    const int length = round_.lists.length;
    int* const olds_before = batch_.places;
    KeyedRow own[in_flight];
    int ranks[in_flight];
    for (int first = threadIdx.x; first < count; first += in_flight * threads) {
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) own[turn] = batch_.entries[min(first + turn * threads, count - 1)];
      find_ranks(list_, filled_, own, ranks);
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        if (const int item = first + turn * threads; item < count) olds_before[item] = ranks[turn];
      }
    }
    __syncthreads();
    const int unmoved = olds_before[0];
    for (int end = filled_; end > unmoved; end -= in_flight * threads) {
      int ends[in_flight];
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        ends[turn] = end - item_at(turn);
        own[turn] = list_[max(ends[turn] - 1, unmoved)];
      }
      find_ranks(olds_before, count, ends, ranks);
      __syncthreads();
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        const int from = ends[turn] - 1;
        if (from >= unmoved && from + ranks[turn] < length) list_[from + ranks[turn]] = own[turn];
      }
    }
    for (int item = threadIdx.x; item < count; item += threads) {
      if (const int place = item + olds_before[item]; place < length) list_[place] = batch_.entries[item];
    }
    filled_ = min(filled_ + count, length);
  }

  const SearchRound& round_;
  int position_;
  const MaskWord* words_;
  KeyedRow* list_;
  Batch& batch_;
  int filled_ = 0;
  int word_ = static_cast<int>(threadIdx.x) - threads;
  MaskWord marks_ = 0;
};

template <int threads>
__global__ void __launch_bounds__(threads, threads > warp_size ? 1024 / threads : 16)
    refine_queries(const __grid_constant__ SearchRound round, int most, IndexList::View crowded) {
  extern __shared__ uint4 room_for_batch[];
  auto& batch = *reinterpret_cast<typename Refiner<threads>::Batch*>(room_for_batch);
  for (int member = blockIdx.x; member < round.subset.count; member += gridDim.x) {
    Refiner<threads> refiner(round, member, batch);
    const int marks = refiner.count_marks();
    if (marks > most) {
      if (threadIdx.x == 0) crowded.numbers[atomicAdd(crowded.size, 1)] = round.subset.at(member);
      continue;
    }
    if (marks > 0) refiner.merge_marks();
    refiner.lower_ceiling();
  }
}

template <int threads>
void refine_with(const SearchRound& round, int most, IndexList::View crowded) {
  const Grid grid{round.subset.count, threads, sizeof(typename Refiner<threads>::Batch)};
  launch(refine_queries<threads>, grid, round, most, crowded);
}

}  // namespace

void refine(const SearchRound& round, int most, IndexList::View crowded) {
  if (round.lists.length <= 64 && round.subset.count >= 2048) return refine_with<warp_size>(round, most, crowded);
  // Each batch moves most of its list, so long lists take long batches.
  if (round.lists.length > 4096) return refine_with<512>(round, most, crowded);
  refine_with<128>(round, most, crowded);
}

}  // namespace orefold::gpu::nearest
