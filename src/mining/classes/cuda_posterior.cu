#include "mining/classes/answers.hpp"
#include "mining/classes/densities.cuh"
#include "reduce/device_sums.cuh"

namespace orefold {
namespace {

template <class T>
__global__ void find_joints(DensitiesView model, const T* __restrict__ rows, Index count, double* joints) {
  for (Index item = gpu::first_item(); item < count * model.classes; item += gpu::item_step()) {
    const Index row = item / model.classes;
    joints[item] = log_joint<double>(model, rows + row * model.columns, item - row * model.classes);
  }
}

__global__ void find_sparse_joints(DensitiesView model, Entries entries, double* joints) {
  for (Index item = gpu::first_item(); item < entries.rows * model.classes; item += gpu::item_step()) {
    const Index row = item / model.classes;
    joints[item] = counts_joint<double>(model, entries.values + entries.first(row), entries.begin(row),
                                        entries.size(row), item % model.classes);
  }
}

template <class T>
__global__ void write_answers(DensitiesView model, Answer answer, Block block, Index output_bytes, double* joints,
                              gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(view, shared);
  for (Index row = gpu::first_item(); row < block.rows; row += gpu::item_step()) {
    const double log_likelihood = write_answer(model, answer, static_cast<const T*>(block.values) + row * block.columns,
                                               joints + row * model.classes, block.output + row * output_bytes);
    if (answer != Answer::none) continue;
    sums.add_weighted(0, log_likelihood, block.weight(row));
    sums.add(1, block.weight(row));
  }
  sums.flush();
}

/// The CUDA step of a PosteriorPass.
class CudaPosterior final : public Step {
 public:
  CudaPosterior(const PosteriorPass& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        model_(shard.budget(), *pass.model),
        sums_(shard.context(), shard.place(), "log-likelihood", pass.answer == Answer::none ? 1 : 0, 2,
              {lowest_exponent, 1000}) {
    constexpr Index cached_bytes = Index{32} << 20;
    const Index row_bytes = 8 * pass.model->classes;
    const Index affordable = std::min(cached_bytes, shard.budget().available() / 8) / row_bytes;
    part_rows_ = std::max<Index>(std::min(affordable, shard.known_rows().value_or(affordable)), 1);
    joints_ = shard.budget().allocate(part_rows_ * row_bytes, "the classes of a block of rows");
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    for (Index first = 0; first < block.rows; first += part_rows_) {
      const Block part = block.part(first, std::min(part_rows_, block.rows - first), pass_.output_bytes());
      const gpu::Grid pairs = gpu::grid_for(part.rows * pass_.model->classes);
      auto* joints = joints_.data<double>();
      part.visit([&]<class T>(const T* rows) {
        if (shard_.is_sparse()) {
          gpu::launch(find_sparse_joints, pairs, model_.view(), part.entries, joints);
        } else {
          gpu::launch(find_joints<T>, pairs, model_.view(), rows, part.rows, joints);
        }
        gpu::launch(write_answers<T>, gpu::grid_for(part.rows, sums_.view().shared_bytes()), model_.view(),
                    pass_.answer, part, pass_.output_bytes(), joints, sums_.view());
      });
    }
  }

  void finish(Reduction& reduction) override { sums_.add_to(shard_.context(), reduction.get<SumGroup>().totals()); }

 private:
  const PosteriorPass& pass_;
  Shard& shard_;
  gpu::DeviceDensities model_;
  gpu::DeviceSums sums_;
  Index part_rows_ = 0;
  Buffer joints_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const PosteriorPass& pass, Shard& shard) {
  return std::make_unique<CudaPosterior>(pass, shard);
}

}  // namespace orefold
