#pragma once

// These are the GPU's steps for the passes that row_totals.hpp describes.

#include "core/cuda.cuh"
#include "engine/row_totals.hpp"

namespace orefold {

/// Updates the sums and the negated maxima of a pass in GPU memory.
struct DeviceTotals {
  using Word = unsigned long long;

  Word* sums;
  long long* negated_maxima;

  /// A whole warp that names one slot makes a single addition.
  __device__ void add(Index slot, Index amount) const {
    int is_uniform = 0;
    if (__activemask() == gpu::all_lanes) __match_all_sync(gpu::all_lanes, static_cast<Word>(slot), &is_uniform);
    for (int distance = gpu::warp_size / 2; is_uniform != 0 && distance > 0; distance /= 2) {
      amount += __shfl_down_sync(gpu::all_lanes, amount, distance);
    }
    if (amount != 0 && (is_uniform == 0 || gpu::lane() == 0)) atomicAdd(sums + slot, static_cast<Word>(amount));
  }

  /// Few rows raise a maximum, so most only read it. A stale value costs no more than a needless update.
  __device__ void raise(Index slot, Index key) const {
    if (-key < __ldcg(negated_maxima + slot)) atomicMin(negated_maxima + slot, static_cast<long long>(-key));
  }
};

inline void reset_minima(long long* minima, Index count) {
  gpu::for_items(count, [=] __device__(Index slot) { minima[slot] = Min<Index>::top; });
}

/// Holds a pass's lists and its totals on the GPU.
template <class P>
class TotallingStep : public Step {
 public:
  TotallingStep(const P& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        arrays_(shard.budget()),
        rows_(pass.rows(arrays_, shard)),
        totals_{arrays_.allocate<DeviceTotals::Word>(pass.sum_count()),
                arrays_.allocate<long long>(pass.maximum_slots())} {
    gpu::clear(totals_.sums, pass.sum_count() * Index{sizeof(Index)});
    reset_minima(totals_.negated_maxima, pass.maximum_slots());
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    gpu::copy(reduction.get<Tallies>(0).overwrite(context), totals_.sums, pass_.sum_count() * Index{sizeof(Index)});
    gpu::copy(reduction.get<Minima>(1).overwrite(context), totals_.negated_maxima,
              pass_.maximum_slots() * Index{sizeof(Index)});
  }

 protected:
  const P& pass_;
  Shard& shard_;
  gpu::DeviceArrays arrays_;
  typename P::Rows rows_;
  DeviceTotals totals_;
};

template <class Rows>
__global__ void total_rows(const __grid_constant__ Rows rows, const __grid_constant__ Block block,
                           DeviceTotals totals) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) rows(block, row, totals);
}

template <class P>
struct CudaTotallingStep final : TotallingStep<P> {
  using TotallingStep<P>::TotallingStep;

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(total_rows<typename P::Rows>, gpu::grid_for(block.rows), this->rows_, block, this->totals_);
  }
};

}  // namespace orefold
