#pragma once

// A mixture's parameters under each kind of covariance, and the tables that passes read them from.

#include "mining/classes/posterior.hpp"
#include "mining/mixture/pass.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

struct Shape {
  Covariance covariance;
  Index components;
  Index columns;  ///< Of features.

  static Shape of(const Model& model) {
    return {model.covariance, std::ssize(model.weights), std::ssize(model.means) / std::ssize(model.weights)};
  }

  bool is_correlated() const { return covariance == Covariance::full || covariance == Covariance::tied; }

  /// Where an entry of a component's matrix lies among the covariances or the factors. Unless they are correlated,
  /// it must be on the diagonal.
  Index position(Index component, Index row, Index column) const {
    if (is_correlated()) return ((covariance == Covariance::full ? component : 0) * columns + row) * columns + column;
    return covariance == Covariance::diagonal ? component * columns + row : component;
  }

  Index size() const { return position(components - 1, columns - 1, columns - 1) + 1; }
  Index free_parameters() const;
};

/// Of covariances or of precisions. Nothing unless they are positive definite.
std::optional<std::vector<double>> inverse_factors(Context& context, const Shape& shape,
                                                   std::span<const double> matrices);

/// The matrices that these are the factors of.
std::vector<double> squared_factors(Context& context, const Shape& shape, std::span<const double> factors);

/// A component with too few rows for its covariance owes its peak to the regularisation. This is what such components
/// gain over the usual peak of the others, so that an outlier gets its own only by lying far away.
double unearned_likelihood(const Model& model, double rows);

Densities densities_of(const Model& model);

/// Its origins are the means.
MomentPass pass_for(const Model& model);

/// Moves the origins to these means, rounded as the kernels will round them.
void set_origins(MomentPass& pass, std::span<const double> means, Scalar type);

}  // namespace orefold::mixture
