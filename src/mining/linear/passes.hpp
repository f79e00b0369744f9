#pragma once

// These are the passes of linear models. Their sums are made in tiles, as `engine/tile_sums.hpp` describes, and are
// followed by one that counts the tiles which have overflowed.

#include "engine/shard.hpp"
#include "engine/tile_sums.hpp"
#include "kernels/linear.hpp"
#include "mining/linear/linear_map.hpp"
#include "reduce/operation_group.hpp"

namespace orefold::linear {

/// Returns a row's weight, times that of its class if there are such.
OREFOLD_SHARED double weight_of(const Block& block, Index row, const double* class_weights) {
  return block.weight(row) * (class_weights != nullptr ? class_weights[block.labels[row]] : 1);
}

/// Names two scores of a logistic model.
struct ScorePair {
  Index one = -1;
  Index other = -1;

  /// Returns the size of the second derivative of a row's loss by them. It overwrites the row's scores.
  OREFOLD_SHARED double curvature(double* scores, Index outputs) const {
    if (outputs == 1) return logistic_term(scores[0], false).slope * -logistic_term(scores[0], true).slope;
    softmax_in_place(scores, outputs);
    return scores[one] * (one == other ? 1 - scores[one] : scores[other]);
  }

  static void fields(auto& self, auto&& visit) {
    visit("one", self.one);
    visit("other", self.other);
  }
};

/// Sums the weighted products of each pair of a map's outputs, or of its inputs if it has none. The sums are the upper
/// triangle, row by row. With `scores`, they are those of the inputs, and each row's weight includes its curvature.
/// For sparse rows, it only multiplies outputs.
struct GramPass {
  static constexpr auto name = "linear.gram";
  static constexpr auto layouts = dense_or_sparse;

  LinearMap map;
  ScorePair scores{};
  std::vector<double> class_weights{};

  bool has_curvature() const { return scores.one >= 0; }
  bool multiplies_outputs() const { return map.outputs > 0 && !has_curvature(); }
  Index width() const { return multiplies_outputs() ? map.outputs : map.inputs(); }
  Index size() const { return width() * (width() + 1) / 2; }

  Reduction reduction(Index /*columns*/) const { return tile_reduction(size() + 1); }
  Index work_per_value() const { return 2 * (map.outputs + divide_up(size(), map.inputs())); }

  static void fields(auto& self, auto&& visit) {
    visit("map", self.map);
    visit("scores", self.scores);
    visit("class_weights", self.class_weights);
  }
};

/// The sums that follow a gradient.
enum LossSum : std::uint8_t { loss_sum, weight_sum, mistakes_sum, loss_sum_count };

/// Replaces a row's scores by the weighted slopes of its logistic loss, and writes its part of each LossSum.
OREFOLD_SHARED void to_slopes(double* scores, Index outputs, Label label, double weight, double* sums) {
  double loss = 0;
  if (outputs == 1) {
    const LogisticTerm term = logistic_term(scores[0], label != 0);
    loss = term.loss;
    scores[0] = term.slope;
  } else {
    const double own = scores[label];
    loss = softmax_in_place(scores, outputs) - own;
    scores[label] -= 1;
  }
  sums[loss_sum] = weight * loss;
  sums[weight_sum] = weight;
  sums[mistakes_sum] = fabs(scores[outputs == 1 ? 0 : label]) >= 0.5 ? weight : 0;
  for (Index output = 0; output < outputs; ++output) scores[output] *= weight;
}

/// Sums the gradient of a loss by a map's coefficients, in their layout, and then each LossSum. The loss is logistic,
/// or else half the sum of the squared outputs, for which the map has no categories and the LossSums are zero.
struct SlopePass {
  static constexpr auto name = "linear.slopes";

  LinearMap map;
  bool is_logistic = false;
  std::vector<double> class_weights{};
  double most_weight = 1;  ///< No row weighs more.

  Index size() const { return std::ssize(map.coefficients) + loss_sum_count; }
  Reduction reduction(Index /*columns*/) const { return tile_reduction(size() + 1); }
  Index work_per_value() const { return 4 * map.outputs + 8; }

  static void fields(auto& self, auto&& visit) {
    visit("map", self.map);
    visit("is_logistic", self.is_logistic);
    visit("class_weights", self.class_weights);
    visit("most_weight", self.most_weight);
  }
};

/// Turns a row's outputs into its slopes, in the scales of a SparseSlopePass.
struct SlopeScaling {
  Index outputs;
  bool is_logistic;
  const double* class_weights;
  const double* scales;

  OREFOLD_SHARED void apply(const Block& block, Index row, double* scores, double* losses) const {
    const double weight = weight_of(block, row, class_weights);
    if (is_logistic) to_slopes(scores, outputs, block.labels[row], weight, losses);
    for (Index output = 0; output < outputs; ++output)
      scores[output] = (is_logistic ? scores[output] : scores[output] * weight) * scales[output];
  }
};

/// Does a SlopePass's work for sparse rows. Each product of an entry and a slope is scaled and rounded to an integer,
/// so the sums are the same in any order. They are for each column and then for a column of ones, without the shift.
struct SparseSlopePass {
  static constexpr auto name = "linear.sparse_slopes";
  static constexpr std::array layouts{FeatureLayout::sparse};

  SlopePass slopes;
  std::vector<double> column_scales;  ///< These two keep the magnitudes of any sum's terms below 2^50 in all.
  std::vector<double> output_scales;

  Index size() const { return std::ssize(column_scales) * slopes.map.outputs; }
  Index work_per_value() const { return 16 * slopes.work_per_value(); }

  /// The steps assign the slopes, and so need no copies of them.
  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(Counts(size(), "slopes", Technique::atomic), SumGroup(1, loss_sum_count, "losses"));
  }

  SlopeScaling scaling(auto&& place) const {
    return {slopes.map.outputs, slopes.is_logistic, place(slopes.class_weights), place(output_scales)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("slopes", self.slopes);
    visit("column_scales", self.column_scales);
    visit("output_scales", self.output_scales);
  }
};

/// What a ScorePass makes of a row's scores. The last is -1/2 times the sum of their squares, plus a constant.
enum class Answer : std::uint8_t { scores, label, probabilities, log_probabilities, log_density };

/// Writes each row's answer.
struct AnswerWriter {
  Answer answer = Answer::scores;
  Scalar type = Scalar::float64;
  double constant = 0;

  OREFOLD_SHARED Index width(Index outputs) const {
    if (answer == Answer::label || answer == Answer::log_density) return 1;
    return answer != Answer::scores && outputs == 1 ? 2 : outputs;
  }

  OREFOLD_SHARED void put(const Block& block, Index position, double value) const {
    if (type == Scalar::float32) reinterpret_cast<float*>(block.output)[position] = static_cast<float>(value);
    if (type == Scalar::float64) reinterpret_cast<double*>(block.output)[position] = value;
  }

  /// It may overwrite the scores.
  OREFOLD_SHARED void write(const Block& block, Index row, double* scores, Index outputs) const {
    const Index first = row * width(outputs);
    if (answer == Answer::label) {
      Label best = outputs == 1 && scores[0] > 0 ? 1 : 0;
      for (Label other = 1; other < outputs; ++other) best = scores[other] > scores[best] ? other : best;
      reinterpret_cast<Label*>(block.output)[row] = best;
    } else if (answer == Answer::log_density) {
      double squares = 0;
      for (Index output = 0; output < outputs; ++output) squares += scores[output] * scores[output];
      put(block, row, constant - squares / 2);
    } else if (answer != Answer::scores && outputs == 1) {
      for (const int label : {0, 1}) {
        const double value = answer == Answer::probabilities ? fabs(logistic_term(scores[0], label == 0).slope)
                                                             : -logistic_term(scores[0], label == 1).loss;
        put(block, first + label, value);
      }
    } else {
      const double offset = answer == Answer::log_probabilities ? log_sum_exp(scores, outputs) : 0;
      if (answer == Answer::probabilities) softmax_in_place(scores, outputs);
      for (Index output = 0; output < outputs; ++output) put(block, first + output, scores[output] - offset);
    }
  }

  static void fields(auto& self, auto&& visit) {
    visit("answer", self.answer);
    visit("type", self.type);
    visit("constant", self.constant);
  }
};

/// Maps each row to its answer.
struct ScorePass {
  static constexpr auto name = "linear.scores";
  static constexpr auto layouts = dense_or_sparse;

  LinearMap map;
  AnswerWriter writer{};

  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 2 * map.outputs + 4; }
  Index output_bytes() const { return writer.width(map.outputs) * size_of(writer.type); }

  static void fields(auto& self, auto&& visit) {
    visit("map", self.map);
    visit("writer", self.writer);
  }
};

/// An exact sum takes only finite numbers. If some of the first `size` sums are too large, this clears them, and sets
/// the next to 1.
void flag_overflow(std::span<double> sums, Index size);

std::unique_ptr<Step> cpu_step(const GramPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const SlopePass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const SparseSlopePass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const ScorePass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const GramPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SlopePass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SparseSlopePass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ScorePass& pass, Shard& shard);

}  // namespace orefold::linear
