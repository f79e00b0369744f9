#include "mining/classes/answers.hpp"

namespace orefold {
namespace {

/// The CPU step of a PosteriorPass.
class CpuPosterior final : public Step {
 public:
  CpuPosterior(const PosteriorPass& pass, Shard& shard)
      : pass_(pass), is_sparse_(shard.is_sparse()), kernels_(cpu_kernels(shard.context().instruction_set())) {}

  Needs needs() const override { return {.may_be_slow = is_sparse_}; }

  void process(const Block& block, Reduction& reduction) override {
    const DensitiesView model = pass_.model->view();
    const Index output_bytes = pass_.output_bytes();
    std::vector<double> joints(round_up(model.classes, class_lanes));
    std::vector<double> log_likelihoods(block.rows);
    block.visit([&]<class T>(const T* values) {
      for (Index row = 0; row < block.rows; ++row) {
        const T* own = values + row * block.columns;
        if (const Entries& entries = block.entries; is_sparse_) {
          kernels_.sparse_log_joints(model, entries.values_of(row).data(), entries.begin(row), entries.size(row),
                                     joints.data());
        } else {
          kernels_.rows<T>().log_joints(model, own, joints.data());
        }
        log_likelihoods[row] = write_answer(model, pass_.answer, own, joints.data(), block.output + row * output_bytes);
      }
    });
    if (pass_.answer != Answer::none) return;
    std::vector<RowUpdate<double>> updates(block.rows);
    for (Index row = 0; row < block.rows; ++row) updates[row] = {0, &log_likelihoods[row], block.weight(row)};
    reduction.get<SumGroup>().add_rows<double>(block.worker, kernels_, updates);
  }

 private:
  const PosteriorPass& pass_;
  bool is_sparse_;
  const CpuKernels& kernels_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const PosteriorPass& pass, Shard& shard) {
  return std::make_unique<CpuPosterior>(pass, shard);
}

Workload workload_of(const Densities& model) {
  return {1, 4 * model.classes * (model.form == DensityForm::correlated ? model.columns : 2)};
}

void answer_rows(Dataset& data, const Predictor& predictor, Answer answer, Sink& sink) {
  const Predictor& chosen = answer == Answer::log_likelihood ? predictor.for_likelihoods() : predictor;
  chosen.prepare(data);
  data.context().begin_stage("Predicting", 1);
  data.map(PosteriorPass{chosen.densities, answer}, sink);
}

Likelihood likelihood_of(Dataset& data, const Frozen<Densities>& model) {
  data.context().begin_stage("Scoring", 1);
  const Reduction result = data.fold(PosteriorPass{model});
  const ExactVector& sums = result.get<SumGroup>().totals()[0];
  return {sums.rounded(0).value, sums.rounded(1).value};
}

}  // namespace orefold
