#pragma once

// This applies any model of classes to rows.

#include <functional>
#include <memory>

#include "core/frozen.hpp"
#include "engine/shard.hpp"
#include "mining/classes/densities.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {

/// What a PosteriorPass writes for each row. All but the label are doubles.
enum class Answer : std::uint8_t {
  none,
  label,
  log_likelihood,
  probabilities,
  log_probabilities,
  log_joints,
  filled_row,  ///< Each missing number gets its expected value, and each missing category its most probable code.
};

/// Maps each row to an answer. With `Answer::none`, it sums the rows' weighted log-likelihoods, and their weights.
struct PosteriorPass {
  static constexpr auto name = "classes.posterior";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  Frozen<Densities> model;
  Answer answer = Answer::none;

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(SumGroup(answer == Answer::none ? 1 : 0, 2, "log-likelihood"));
  }

  Index work_per_value() const {
    return 8 * model->classes * (model->form == DensityForm::correlated ? model->columns : 2);
  }

  Index output_values() const {
    if (answer <= Answer::log_likelihood) return answer == Answer::none ? 0 : 1;
    return answer == Answer::filled_row ? model->columns : model->classes;
  }

  Index output_bytes() const { return output_values() * (answer == Answer::label ? 4 : 8); }

  static void fields(auto& self, auto&& visit) {
    visit("model", self.model);
    visit("answer", self.answer);
  }
};

std::unique_ptr<Step> cpu_step(const PosteriorPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const PosteriorPass& pass, Shard& shard);

/// A model that is ready to apply. `prepare` checks the rows, and encodes them as the model needs.
struct Predictor {
  Frozen<Densities> densities;
  std::function<void(Dataset&)> prepare;
  Index free_parameters = 0;
  std::shared_ptr<const Predictor> scorer{};  ///< If there is one, it gives the likelihoods.

  const Predictor& for_likelihoods() const { return scorer ? *scorer : *this; }
};

Workload workload_of(const Densities& model);

void answer_rows(Dataset& data, const Predictor& predictor, Answer answer, Sink& sink);

/// A model's log-likelihood on a dataset.
struct Likelihood {
  double total = 0;  ///< This is the weighted sum of the rows' log-likelihoods.
  double weight = 0;

  double mean() const { return total / weight; }

  double bic(Index free_parameters) const {
    return static_cast<double>(free_parameters) * log_of_any(weight) - 2 * total;
  }
};

/// Sums the log-likelihoods of rows that are already prepared for the model.
Likelihood likelihood_of(Dataset& data, const Frozen<Densities>& model);

}  // namespace orefold
