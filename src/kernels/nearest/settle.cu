#include <cub/block/block_merge_sort.cuh>

#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {
namespace {

/// For each entry, the number of sorted ones that come before it. The searches go in step, so their loads overlap.
template <int size>
__device__ void find_ranks(const KeyedRow* sorted, int count, const KeyedRow (&entries)[size], int (&ranks)[size]) {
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

/// A thread block at work on one query. All of its threads call each function.
template <int threads>
class Settler {
  static constexpr int per_thread = 8;
  static constexpr int capacity = per_thread * threads;
  static constexpr int in_flight = threads > warp_size ? 4 : 1;  // Entries that a thread moves at once.
  using MergeSort = cub::BlockMergeSort<KeyedRow, threads, per_thread>;

 public:
  struct Batch {
    union {
      KeyedRow entries[capacity];
      typename MergeSort::TempStorage sorting;
    };
    int places[capacity];
    int size;
    int marked;
  };

  __device__ Settler(const Round& round, int member, Batch& batch)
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

  __device__ void enter_marks() {
    for (bool has_more = true; has_more;) {
      has_more = __syncthreads_or(collect());
      const int count = min(batch_.size, capacity);
      measure(count);
      if (threads > warp_size && count > capacity / 4) {
        sort_many(count);
      } else {
        sort_few(count);
      }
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
    for (int item = threadIdx.x / quad; item < count; item += threads / quad) {
      const int row = round_.references.order.at(batch_.places[item]);
      const KeyedRow entry{quad_distance(round_.queries.vectors, query, round_.references.vectors, row),
                           round_.first_row + row};
      if (seat_in_quad() == 0) batch_.entries[item] = entry.key <= ceiling && entry < last ? entry : no_entry();
    }
    __syncthreads();
  }

  __device__ void sort_many(int count) {
    const int first = static_cast<int>(threadIdx.x) * per_thread;
    KeyedRow own[per_thread];
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) {
      // The order does not matter yet, and this one is free of bank conflicts.
      const int item = turn * threads + static_cast<int>(threadIdx.x);
      own[turn] = item < count ? batch_.entries[item] : no_entry();
    }
    __syncthreads();
    MergeSort(batch_.sorting).Sort(own, [](const KeyedRow& one, const KeyedRow& other) { return one < other; });
    __syncthreads();
#pragma unroll
    for (int turn = 0; turn < per_thread; ++turn) batch_.entries[first + turn] = own[turn];
    __syncthreads();
  }

  /// A bitonic network whose comparisons all point one way, so that those past the end can be left out.
  __device__ void sort_few(int count) {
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

  /// In place: from the back, each old entry moves up by the number of new ones before it.
  __device__ void merge(int count) {
    const int length = round_.lists.length;
    const int filled = count > 0 ? count_filled(list_, length) : 0;
    KeyedRow own[in_flight];
    int ranks[in_flight];
    for (int first = threadIdx.x; first < count; first += in_flight * threads) {
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) own[turn] = batch_.entries[min(first + turn * threads, count - 1)];
      find_ranks(list_, filled, own, ranks);
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        if (const int item = first + turn * threads; item < count) batch_.places[item] = item + ranks[turn];
      }
    }
    __syncthreads();
    const int unmoved = count > 0 ? batch_.places[0] : 0;
    for (int end = filled; end > unmoved; end -= in_flight * threads) {
      const int last = end - 1 - static_cast<int>(threadIdx.x);
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) own[turn] = list_[max(last - turn * threads, unmoved)];
      find_ranks(batch_.entries, count, own, ranks);
      __syncthreads();
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        const int from = last - turn * threads;
        if (from >= unmoved && from + ranks[turn] < length) list_[from + ranks[turn]] = own[turn];
      }
    }
    for (int item = threadIdx.x; item < count; item += threads) {
      if (batch_.places[item] < length) list_[batch_.places[item]] = batch_.entries[item];
    }
  }

  const Round& round_;
  int position_;
  const MaskWord* words_;
  KeyedRow* list_;
  Batch& batch_;
  int word_ = static_cast<int>(threadIdx.x) - threads;
  MaskWord marks_ = 0;
};

template <int threads>
__global__ void __launch_bounds__(threads, threads > warp_size ? 1024 / threads : 16)
    settle_queries(const __grid_constant__ Round round, int most, Shortlist::View crowded) {
  extern __shared__ uint4 room_for_batch[];
  auto& batch = *reinterpret_cast<typename Settler<threads>::Batch*>(room_for_batch);
  for (int member = blockIdx.x; member < round.subset.count; member += gridDim.x) {
    Settler<threads> settler(round, member, batch);
    const int marks = settler.count_marks();
    if (marks > most) {
      if (threadIdx.x == 0) crowded.numbers[atomicAdd(crowded.size, 1)] = round.subset.at(member);
      continue;
    }
    if (marks > 0) settler.enter_marks();
    settler.lower_ceiling();
  }
}

template <int threads>
void settle_with(const Round& round, int most, Shortlist::View crowded) {
  const Grid grid{round.subset.count, threads, sizeof(typename Settler<threads>::Batch)};
  launch(settle_queries<threads>, grid, round, most, crowded);
}

}  // namespace

void settle(const Round& round, int most, Shortlist::View crowded) {
  if (round.lists.length <= 64 && round.subset.count >= 2048) return settle_with<warp_size>(round, most, crowded);
  // Each batch moves most of its list, so long lists take long batches.
  if (round.lists.length > 4096) return settle_with<512>(round, most, crowded);
  settle_with<128>(round, most, crowded);
}

}  // namespace orefold::gpu::nearest
