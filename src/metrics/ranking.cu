#include "metrics/ranking.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::metrics {
namespace {

/// Looks before it writes, since most keys change nothing, and tied scores would queue for one address.
__device__ void lower_to(long long* minimum, Index key) {
  if (key < *static_cast<volatile long long*>(minimum)) atomicMin(minimum, static_cast<long long>(key));
}

template <class T>
__global__ void count_scores_in_bins(const __grid_constant__ ScoreHistogramPass pass,
                                     const __grid_constant__ Block block, Index* counts, long long* extremes,
                                     gpu::SumsView all_weights) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums weights(all_weights, shared);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    pass.range.select<T>(block, row, [&](Index key, double weight, bool is_positive) {
      const Index first = 2 * pass.bin_of(key);
      gpu::count_up(counts + first + Index{is_positive});
      lower_to(extremes + first, key);
      lower_to(extremes + first + 1, -key);
      if (block.weights != nullptr) weights.add(Index{is_positive}, weight);
    });
  }
  weights.flush();
}

/// This range holds any sum of weights, each of which is below 2^167.
constexpr BitRange any_weight_total{lowest_exponent, 167 + 64};

class CudaScoreHistogramStep final : public Step {
 public:
  CudaScoreHistogramStep(const ScoreHistogramPass& pass, Shard& shard)
      : pass_(pass),
        context_(shard.context()),
        size_(2 * pass.bins()),
        counts_(gpu::to_device(shard.budget(), std::vector<Index>(size_), "the counts of scores")),
        extremes_(gpu::to_device(shard.budget(), std::vector<Minimum>(size_), "the extremes of scores")),
        weights_(context_, shard.place(), "the weights of scores", 1, 2, any_weight_total) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(count_scores_in_bins<T>, gpu::grid_for(block.rows, weights_.view().shared_bytes()), pass_, block,
                  counts_.data<Index>(), extremes_.data<long long>(), weights_.view());
    });
  }

  void finish(Reduction& reduction) override {
    ScoreHistogramPass::counts(reduction).assign(context_, gpu::to_host(counts_.data<Index>(), size_));
    ScoreHistogramPass::extremes(reduction).assign(context_, gpu::to_host(extremes_.data<Minimum>(), size_));
    weights_.add_to(context_, ScoreHistogramPass::weights(reduction).totals());
  }

 private:
  using Minimum = Min<Index>::State;

  ScoreHistogramPass pass_;
  Context& context_;
  Index size_;
  Buffer counts_;
  Buffer extremes_;
  gpu::DeviceSums weights_;
};

template <class T>
__global__ void gather_ranked_rows(const __grid_constant__ RankedRowsPass pass, const __grid_constant__ Block block,
                                   RankedRow* gathered, Index* count) {
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    pass.range.select<T>(block, row, [&](Index key, double weight, bool is_positive) {
      const Index place = gpu::count_up(count);
      if (place < pass.capacity) gathered[place] = RankedRow::of(pass.range.offset_of(key), weight, is_positive);
    });
  }
}

class CudaRankedRowsStep final : public Step {
 public:
  CudaRankedRowsStep(const RankedRowsPass& pass, Shard& shard)
      : pass_{pass.range, std::min(pass.capacity, shard.rows())},
        shard_(shard),
        gathered_(shard.budget().allocate(pass_.capacity * Index{sizeof(RankedRow)}, "the scores to sort")),
        count_(gpu::to_device(shard.budget(), std::vector<Index>(1), "the scores to sort")) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(gather_ranked_rows<T>, gpu::grid_for(block.rows), pass_, block, gathered_.data<RankedRow>(),
                  count_.data<Index>());
    });
  }

  void finish(Reduction& reduction) override {
    const Index count = gpu::to_host(count_.data<Index>(), 1).front();
    if (count == 0) return;
    Context& context = shard_.context();
    RankedRows& group = reduction.get<RankedRows>();
    group.allocate(context, count);
    gpu::download(context.pool(), shard_.place(), group.claim(count), gathered_.data(),
                  count * Index{sizeof(RankedRow)});
  }

 private:
  RankedRowsPass pass_;
  Shard& shard_;
  Buffer gathered_;
  Buffer count_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const ScoreHistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaScoreHistogramStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const RankedRowsPass& pass, Shard& shard) {
  return std::make_unique<CudaRankedRowsStep>(pass, shard);
}

}  // namespace orefold::metrics
