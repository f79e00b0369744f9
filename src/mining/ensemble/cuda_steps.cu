#include "engine/cuda_row_totals.cuh"
#include "mining/ensemble/cuda_histograms.cuh"
#include "mining/ensemble/passes.hpp"

namespace orefold::ensemble {
namespace {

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
    gpu::LaunchBatch batch(shard_.budget());
    add_runs(batch, layout_, {static_cast<const std::uint8_t*>(block.values), block.columns, block_columns}, runs);
    batch.run();
  }

  void finish(Reduction& reduction) override {
    TotallingStep::finish(reduction);
    Context& context = shard_.context();
    gpu::download(context.pool(), shard_.place(), HistogramPass::histograms(reduction).words(context), words_,
                  word_count() * Index{sizeof(Index)});
  }

 private:
  Index word_count() const { return pass_.slot_count * layout_.words(); }

  Index* counts_;
  DeviceLayout layout_;
  Index* words_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const TargetPass& pass, Shard& shard) {
  return std::make_unique<CudaTotallingStep<TargetPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const MeasuringPass& pass, Shard& shard) {
  return std::make_unique<CudaTotallingStep<MeasuringPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const DigitPass& pass, Shard& shard) {
  return std::make_unique<CudaTotallingStep<DigitPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaHistogramStep>(pass, shard);
}

}  // namespace orefold::ensemble
