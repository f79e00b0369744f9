#include "metrics/terms.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::metrics {
namespace {

/// A TermsPass as a kernel reads it, with its results in GPU memory.
struct TermsJob {
  Prediction kind;
  const Term* terms;
  Index term_count;
  Index rows_abreast;
  bool sums_weights;
  Index* scored_rows;
  Index* faults;
};

template <class T>
__global__ void sum_terms(const __grid_constant__ TermsJob job, const __grid_constant__ Block block,
                          const TermRows<T> rows, gpu::SumsView all_sums) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(all_sums, shared);
  const Index width = job.rows_abreast * rows.outputs;
  const Index first_lane = threadIdx.x % job.rows_abreast * rows.outputs;
  Index scored = 0;
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    const auto report = [&](Fault fault) {
      atomicMin(reinterpret_cast<long long*>(job.faults + fault), static_cast<long long>(block.first_row + row));
    };
    if (!is_scored<T>(job.kind, block, row, report)) continue;
    ++scored;
    const double weight = block.weight(row);
    for (Index key = 0; key < job.term_count; ++key) {
      const Term term = job.terms[key];
      for (Index output = 0; output < rows.outputs; ++output) {
        const double value = rows.value(term, row, output);
        const Index element = key * width + first_lane + output;
        sums.add(element, weight * value);
        if (is_weighted_exactly(term)) sums.add(element, product_error(weight, value));
      }
    }
    if (block.weights != nullptr && job.sums_weights) sums.add(job.term_count * width + first_lane, weight);
  }
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2) {
    scored += __shfl_xor_sync(gpu::all_lanes, scored, distance);
  }
  if (gpu::lane() == 0) CountBy::update<true>(*job.scored_rows, scored);
  sums.flush();
}

/// This range holds any sum of terms, so no pass needs to measure them first. A term is below 2^840.
constexpr BitRange any_total{lowest_exponent, 840 + 64};

class CudaTermsStep final : public Step {
 public:
  CudaTermsStep(const TermsPass& pass, Shard& shard)
      : pass_(pass),
        context_(shard.context()),
        terms_(gpu::to_device(shard.budget(), pass.terms.items, "the terms of a metric")),
        baseline_(gpu::to_device(shard.budget(), pass.baseline, "a baseline")),
        scored_rows_(gpu::to_device(shard.budget(), std::vector<Index>(1), "scored rows")),
        faults_(gpu::to_device(shard.budget(), std::vector<Minimum>(fault_count), "bad rows")),
        sums_(context_, shard.place(), "the sums of a metric", pass.weights_key() + 1, rows_abreast() * pass.outputs,
              any_total) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const TermsJob job{pass_.kind,         terms_.data<Term>(),        pass_.weights_key(),  rows_abreast(),
                       pass_.sums_weights, scored_rows_.data<Index>(), faults_.data<Index>()};
    // Each thread block clears and flushes a copy of the sums, so it should have several rows for each thread.
    const gpu::Grid grid = gpu::grid_for(divide_up(block.rows, 16), sums_.view().shared_bytes());
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(sum_terms<T>, grid, job, block, pass_.rows_of<T>(block, baseline_.data<double>()), sums_.view());
    });
  }

  void finish(Reduction& reduction) override {
    sums_.add_to(context_, TermsPass::sums(reduction).totals(), rows_abreast() * pass_.outputs);
    TermsPass::scored_rows(reduction).assign(context_, gpu::to_host(scored_rows_.data<Index>(), 1));
    TermsPass::faults(reduction).assign(context_, gpu::to_host(faults_.data<Minimum>(), fault_count));
  }

 private:
  using Minimum = Min<Index>::State;

  /// A GPU uses only the first lanes, one for each thread of a warp, so that they fit in shared memory.
  Index rows_abreast() const { return divide_up(gpu::warp_size, pass_.outputs); }

  const TermsPass& pass_;
  Context& context_;
  Buffer terms_;
  Buffer baseline_;
  Buffer scored_rows_;
  Buffer faults_;
  gpu::DeviceSums sums_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const TermsPass& pass, Shard& shard) {
  return std::make_unique<CudaTermsStep>(pass, shard);
}

}  // namespace orefold::metrics
