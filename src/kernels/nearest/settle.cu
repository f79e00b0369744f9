#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {
namespace {

/// The number of entries that come before `entry`.
__device__ int rank_in(const KeyedRow* sorted, int count, const KeyedRow& entry) {
  int first = 0;
  while (count > 0) {
    const int half = count / 2;
    const bool is_before = sorted[first + half] < entry;
    first += is_before ? half + 1 : 0;
    count = is_before ? count - half - 1 : half;
  }
  return first;
}

/// A thread block at work on one query. All of its threads call each function.
template <int threads>
class Settler {
  static constexpr int capacity = 8 * threads;

 public:
  struct Batch {
    KeyedRow entries[capacity];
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
      sort(count);
      merge(min(rank_in(batch_.entries, count, no_entry()), round_.lists.length));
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

  /// A bitonic network whose comparisons all point one way, so that those past the end can be left out.
  __device__ void sort(int count) {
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
    const int filled = count > 0 ? rank_in(list_, length, no_entry()) : 0;
    for (int item = threadIdx.x; item < count; item += threads) {
      batch_.places[item] = item + rank_in(list_, filled, batch_.entries[item]);
    }
    __syncthreads();
    const int unmoved = count > 0 ? batch_.places[0] : 0;
    for (int end = filled; end > unmoved; end -= threads) {
      const int from = end - 1 - static_cast<int>(threadIdx.x);
      const KeyedRow entry = from >= unmoved ? list_[from] : no_entry();
      const int to = from + rank_in(batch_.entries, count, entry);
      __syncthreads();
      if (from >= unmoved && to < length) list_[to] = entry;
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
__global__ void __launch_bounds__(threads)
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
