#include "mining/ensemble/cuda_histograms.cuh"
#include "mining/ensemble/passes.hpp"

namespace orefold::ensemble {
namespace {

using Word = unsigned long long;

/// Updates the sums and the negated maxima of a pass in GPU memory.
struct DeviceTotals {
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

void reset_minima(long long* minima, Index count) {
  gpu::for_items(count, [=] __device__(Index slot) { minima[slot] = Min<Index>::top; });
}

/// Holds what the steps of all the passes have: the pass's lists and its totals on the GPU.
template <class P>
class TotallingStep : public Step {
 public:
  TotallingStep(const P& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        arrays_(shard.budget()),
        rows_(pass.rows(arrays_, shard)),
        totals_{arrays_.allocate<Word>(pass.sum_count()), arrays_.allocate<long long>(pass.maximum_slots())} {
    gpu::clear(totals_.sums, pass.sum_count() * Index{sizeof(Word)});
    reset_minima(totals_.negated_maxima, pass.maximum_slots());
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    gpu::copy(reduction.get<Tallies>(0).overwrite(context), totals_.sums, pass_.sum_count() * Index{sizeof(Word)});
    gpu::copy(reduction.get<Minima>(1).overwrite(context), totals_.negated_maxima,
              pass_.maximum_slots() * Index{sizeof(Word)});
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
struct PlainStep final : TotallingStep<P> {
  using TotallingStep<P>::TotallingStep;

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(total_rows<typename P::Rows>, gpu::grid_for(block.rows), this->rows_, block, this->totals_);
  }
};

/// Holds a row's slot, and its position among the block's rows of that slot.
struct RoutedRow {
  QuantisedRow quantised;
  std::int32_t slot;
  std::int32_t position;
};

__global__ void route_rows(const __grid_constant__ HistogramPass::Rows rows, const __grid_constant__ Block block,
                           DeviceTotals totals, RoutedRow* routed, Index* counts) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    RoutedRow own{};
    own.slot = rows(block, row, totals, own.quantised);
    if (own.slot >= 0) own.position = static_cast<std::int32_t>(gpu::count_up(counts + own.slot));
    routed[row] = own;
  }
}

__global__ void sort_rows(const RoutedRow* routed, Index count, const Index* starts, QuantisedRow* sorted) {
  for (Index row = gpu::first_item(); row < count; row += gpu::item_step()) {
    const RoutedRow own = routed[row];
    if (own.slot >= 0) sorted[starts[own.slot] + own.position] = own.quantised;
  }
}

/// Sorts a block's rows by their slots, so that a thread block fills one histogram at a time.
class CudaHistogramStep final : public TotallingStep<HistogramPass> {
 public:
  CudaHistogramStep(const HistogramPass& pass, Shard& shard)
      : TotallingStep(pass, shard),
        counts_(arrays_.allocate<Index>(pass.slot_count)),
        layout_(DeviceLayout::of(pass.layout, arrays_)),
        words_(arrays_.allocate<Index>(word_count())) {
    gpu::clear(words_, word_count() * Index{sizeof(Index)});
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::DeviceArrays scratch(shard_.budget());
    auto* routed = scratch.allocate<RoutedRow>(block.rows);
    gpu::clear(counts_, pass_.slot_count * Index{sizeof(Index)});
    gpu::launch(route_rows, gpu::grid_for(block.rows), rows_, block, totals_, routed, counts_);
    std::vector<Index> starts{0};
    for (const Index count : gpu::to_host(counts_, pass_.slot_count)) starts.push_back(starts.back() + count);
    if (starts.back() == 0) return;
    auto* sorted = scratch.allocate<QuantisedRow>(starts.back());
    gpu::launch(sort_rows, gpu::grid_for(block.rows), routed, block.rows, scratch(starts), sorted);
    std::vector<HistogramRun> runs;
    for (Index slot = 0; slot < pass_.slot_count; ++slot)
      runs.push_back({sorted + starts[slot], starts[slot + 1] - starts[slot], words_ + slot * layout_.words()});
    add_runs(scratch, layout_, {static_cast<const std::uint8_t*>(block.values), block.columns, block_columns}, runs);
  }

  void finish(Reduction& reduction) override {
    TotallingStep::finish(reduction);
    Context& context = shard_.context();
    gpu::download(context.pool(), shard_.place(), HistogramPass::histograms(reduction).words(context), words_,
                  word_count() * Index{sizeof(Word)});
  }

 private:
  Index word_count() const { return pass_.slot_count * layout_.words(); }

  Index* counts_;
  DeviceLayout layout_;
  Index* words_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const TargetPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<TargetPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const MeasuringPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<MeasuringPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const DigitPass& pass, Shard& shard) {
  return std::make_unique<PlainStep<DigitPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaHistogramStep>(pass, shard);
}

}  // namespace orefold::ensemble
