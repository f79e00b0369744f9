#include "mining/mixture/unseen.hpp"

#include <algorithm>
#include <cmath>

#include "engine/statistics/features.hpp"
#include "mining/mixture/gaussians.hpp"

namespace orefold::mixture {
namespace {

/// Returns a feature's entry on the diagonal of the precision matrix, in the component where that is greatest.
double greatest_precision(const Model& model, const MixtureShape& shape, Index feature) {
  const Index end = shape.is_correlated() ? shape.columns : feature + 1;
  double greatest = 0;
  for (Index component = 0; component < shape.components; ++component) {
    double precision = 0;
    for (Index column = feature; column < end; ++column) {
      const double factor = model.factors[shape.position(component, feature, column)];
      precision += factor * factor;
    }
    greatest = std::max(greatest, precision);
  }
  return greatest;
}

/// Returns the precision of each categorical column's indicator of unknown categories.
std::vector<double> unseen_precisions(const Model& model) {
  constexpr double finite = 1e300;
  const MixtureShape shape = MixtureShape::of(model);
  // A spherical component would give even a column of zeros the variance of all the others.
  const bool is_regularised = model.regularisation > 0 && model.covariance != Covariance::spherical;
  std::vector<double> precisions;
  for (Index first = 0; const std::int32_t count : model.features.categories) {
    double precision = is_regularised ? 1 / model.regularisation : 0;
    for (Index code = 0; code < count; ++code) {
      precision = std::max(precision, greatest_precision(model, shape, first + code));
    }
    if (count > 0) precisions.push_back(std::min(precision, finite));
    first += std::max(count, 1);
  }
  return precisions;
}

/// Appends independent columns of mean 0, which add nothing where they are 0.
Densities with_more_columns(const Densities& densities, std::span<const double> precisions) {
  const Index known = densities.columns;
  Densities wider(densities.form, densities.classes, known + std::ssize(precisions));
  const bool is_correlated = densities.form == DensityForm::correlated;
  for (Index label = 0; label < wider.classes; ++label) {
    for (Index slot = 0; slot < densities.slot_count(); ++slot) {
      const Index new_means = is_correlated && slot > known ? wider.columns - known : 0;
      wider.at(slot + new_means, label) = densities.table[slot * densities.stride() + label];
    }
    for (Index column = known; column < wider.columns; ++column) {
      const Index slot =
          is_correlated ? wider.columns + (column + 1) * (column + 2) / 2 : wider.slots.starts[column] + 1;
      wider.at(slot, label) = std::sqrt(precisions[column - known] / 2);
    }
  }
  return wider;
}

}  // namespace

Predictor scorer_of(const Model& model, const Densities& densities) {
  const auto prepare = [columns = model.columns, features = model.features](Dataset& data) {
    apply_features_with_unseen(data, columns, features, false);
  };
  return {with_more_columns(densities, unseen_precisions(model)), prepare};
}

}  // namespace orefold::mixture
