#include "mining/kmeans/stripes.cuh"

namespace orefold::kmeans {
namespace {

constexpr int stripe_columns = gpu::warp_size;
constexpr int stripe_threads = 256;

/// Leaves room for four blocks on a multiprocessor.
constexpr Index most_stripe_bytes = Index{48} << 10;

__host__ __device__ Index stripe_sums(const LabelJob& job) {
  return job.sums.size / (job.block.columns + 1) * stripe_columns;
}

Index stripe_bytes(const LabelJob& job) {
  return stripe_sums(job) * job.sums.count * Index{sizeof(unsigned)};
}

/// A thread block's copy of one stripe. Each lane has a column, and the one after the last is the weight.
template <class T>
class Stripe {
 public:
  __device__ Stripe(const LabelJob& job, int first_column, unsigned* shared)
      : job_(job),
        first_column_(first_column),
        columns_(static_cast<int>(job.block.columns)),
        words_{shared, static_cast<int>(stripe_sums(job)), job.sums.lowest, job.sums.count} {
    __syncthreads();
    for (int slot = threadIdx.x; slot < slots(); slot += stripe_threads) shared[slot] = gpu::zero_word;
    __syncthreads();
  }

  __device__ void apply(const detail::Move* moves, int count) const {
    constexpr int in_flight = 4;
    constexpr int warps = stripe_threads / gpu::warp_size;
    const int column = first_column_ + gpu::lane();
    const auto* rows = static_cast<const T*>(job_.block.values);
    const int warp = static_cast<int>(threadIdx.x) / gpu::warp_size;
    for (int first = warp * in_flight; first < count && column <= columns_; first += warps * in_flight) {
      detail::Move own[in_flight];
      T values[in_flight];
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        own[turn] = moves[min(first + turn, count - 1)];
        values[turn] = column < columns_ ? __ldg(rows + Index{own[turn].row} * columns_ + column) : T{1};
      }
#pragma unroll
      for (int turn = 0; turn < in_flight; ++turn) {
        if (first + turn < count) move(own[turn], values[turn]);
      }
    }
  }

  __device__ void flush() const {
    __syncthreads();
    const gpu::SumWords<Index> totals{job_.sums.words, job_.sums.size, job_.sums.lowest, job_.sums.count};
    for (int slot = threadIdx.x; slot < slots(); slot += stripe_threads) {
      const Index cluster = slot % words_.size / stripe_columns;
      const int column = first_column_ + slot % stripe_columns;
      const std::int64_t units = std::int64_t{words_.words[slot]} - gpu::zero_word;
      if (column <= columns_) totals.carry_in(cluster * (columns_ + 1) + column, slot / words_.size, units);
    }
  }

 private:
  __device__ int slots() const { return words_.size * words_.count; }

  __device__ void move(const detail::Move& move, T value) const {
    const int entered = move.to * stripe_columns + gpu::lane();
    const int left = move.from * stripe_columns + gpu::lane();
    if constexpr (std::is_same_v<T, float>) {
      if (job_.block.weights == nullptr) {
        words_.add_float(entered, value);
        if (job_.has_previous) words_.add_float(left, -value);
        return;
      }
    }
    const double weight = job_.block.weight(move.row);
#pragma unroll 1
    for (int side = 0; side < (job_.has_previous ? 2 : 1); ++side) {
      words_.add_weighted(side == 0 ? entered : left, value, side == 0 ? weight : -weight);
    }
  }

  const LabelJob& job_;
  int first_column_;
  int columns_;
  gpu::SumWords<int> words_;
};

template <class T>
__global__ void __launch_bounds__(stripe_threads)
    move_stripes(const __grid_constant__ LabelJob job, MoveList list, int stripes, int parts) {
  constexpr int repaying_moves = 256;  // Fewer would not repay clearing and flushing a stripe.
  extern __shared__ unsigned shared[];
  const int count = *list.size;
  // While blocks are idle, shorter tasks are quicker all the same: a flush waits for each sum that its moves touched.
  const int parts_at_once = max(static_cast<int>(gridDim.x) / stripes, 1);
  const int length = max((count + parts - 1) / parts, min(count / parts_at_once + 1, repaying_moves));
  for (int task = blockIdx.x; Index{task / stripes} * length < count; task += gridDim.x) {
    const int first = task / stripes * length;
    const Stripe<T> stripe(job, task % stripes * stripe_columns, shared);
    stripe.apply(list.moves + first, min(length, count - first));
    stripe.flush();
  }
}

}  // namespace

bool suits_stripes(const LabelJob& job) {
  return job.sums.words != nullptr && stripe_bytes(job) <= most_stripe_bytes;
}

void move_in_stripes(const LabelJob& job, const MoveList& list) {
  constexpr Index tasks = 2048;
  const Index stripes = divide_up(job.block.columns + 1, stripe_columns);
  const Index parts = divide_up(tasks, stripes);
  visit_real(job.block.type, [&]<class T>(T) {
    gpu::launch(move_stripes<T>, {stripes * parts, stripe_threads, stripe_bytes(job)}, job, list,
                static_cast<int>(stripes), static_cast<int>(parts));
  });
}

}  // namespace orefold::kmeans
