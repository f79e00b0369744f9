#include "mining/linear/logistic_errors.hpp"

#include <cmath>

#include "engine/statistics/features.hpp"
#include "mining/classes/sample.hpp"
#include "mining/linear/scatter.hpp"

namespace orefold::linear {
namespace {

/// Returns the Hessian by the first `width` inputs' coefficients of each output in turn.
Points hessian_of(Dataset& data, GramPass& pass, Index width) {
  const Index outputs = pass.map.outputs;
  data.context().begin_stage("Finding standard errors", static_cast<int>(outputs * (outputs + 1) / 2));
  Points hessian = zero_matrix(outputs * width, outputs * width);
  for (Index one = 0; one < outputs; ++one) {
    for (Index other = one; other < outputs; ++other) {
      pass.scores = {one, other};
      const Points block = gram_of(data, pass);
      for (Index at = 0; at < width * width; ++at) {
        const Index row = one * width + at / width;
        const Index column = other * width + at % width;
        hessian[row][column] = hessian[column][row] = (one == other ? 1 : -1) * block[at / width][at % width];
      }
    }
  }
  return hessian;
}

/// Returns the model as a map of the encoded features, which are shifted to about their means if it has intercepts.
LinearMap shifted_map(Dataset& data, const Model& model, bool has_intercepts) {
  const Points coefficients{data.columns(), model.coefficients};
  const std::vector<double> shift =
      has_intercepts ? medians_of(draw_sample(data, 256, 0, {})) : std::vector<double>(data.columns());
  LinearMap map = projection_onto(data.columns(), shift, coefficients);
  for (Index output = 0; output < map.outputs; ++output)
    map.at(map.numbers, output) = model.intercepts[output] + dot_of(coefficients[output], shift);
  return map;
}

}  // namespace

void add_standard_errors(Dataset& data, const LogisticOptions& options, const Contrasts& contrasts, LogisticFit& fit) {
  const Model& model = fit.model;
  const Index outputs = std::ssize(model.intercepts);
  if (outputs > 10 || model.coefficients.size() > 2000) return;
  data.encode({});
  apply_features(data, model.columns, model.features, false);
  GramPass pass{shifted_map(data, model, options.fit_intercept), {}, options.class_weights};
  const Index features = data.columns();
  const Index width = features + (options.fit_intercept ? 1 : 0);
  const Reservation held = reserve_matrices(data, outputs * width);
  Points root = inverse_root(data.context(), hessian_of(data, pass, width), 1e-13, options.eigensolver).rows;
  fit.rank = root.count() / std::max<Index>(outputs - 1, 1) - (width - features);
  StandardErrors& errors = fit.standard_errors;
  errors = {std::vector<double>(outputs * features), std::vector<double>(outputs)};
  for (Index row = 0; row < root.count(); ++row) {
    for (Index output = 0; output < outputs; ++output) {
      const std::span own = root[row].subspan(output * width, width);
      double intercept = options.fit_intercept ? own.back() - dot_of(pass.map.shift, own) : 0;
      intercept += contrasts.centre(own);
      for (Index feature = 0; feature < features; ++feature)
        errors.coefficients[output * features + feature] += own[feature] * own[feature];
      errors.intercepts[output] += intercept * intercept;
    }
  }
  for (std::vector<double>* variances : {&errors.coefficients, &errors.intercepts}) {
    for (double& variance : *variances) variance = std::sqrt(variance);
  }
}

}  // namespace orefold::linear
