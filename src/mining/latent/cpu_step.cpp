#include "mining/latent/pass.hpp"

namespace orefold::latent {
namespace {

/// The CPU step of an ExpectationPass.
class CpuExpectation final : public Step {
 public:
  CpuExpectation(const ExpectationPass& pass, Shard& shard)
      : pass_(pass), kernels_(cpu_kernels(shard.context().instruction_set())) {}

  Needs needs() const override {
    return {tile_rows_for(pass_.model.columns, pass_.size()),
            8 * (pass_.size() + responsibility_batch * pass_.model.stride())};
  }

  void process(const Block& block, Reduction& reduction) override {
    const DensitiesView model = pass_.model.view();
    std::vector<double> sums(padded_tile_sums(pass_.size()));
    std::vector<double> responsibilities(responsibility_batch * model.stride);
    for (Index first = 0; first < block.rows; first += responsibility_batch) {
      const Block part = block.part(first, std::min(responsibility_batch, block.rows - first), 0);
      part.visit([&]<class T>(const T* rows) {
        sums[pass_.size()] += kernels_.rows<T>().add_expected_statistics(model, rows, part.weights, part.rows,
                                                                         responsibilities.data(), sums.data());
      });
    }
    add_tile(kernels_, block.worker, sums, reduction);
  }

 private:
  const ExpectationPass& pass_;
  const CpuKernels& kernels_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const ExpectationPass& pass, Shard& shard) {
  return std::make_unique<CpuExpectation>(pass, shard);
}

}  // namespace orefold::latent
