#pragma once

// This lays out a mixture's parameters for each kind of covariance, and builds the tables that passes read.

#include "mining/classes/posterior.hpp"
#include "mining/mixture/pass.hpp"
#include "orefold/mixture.hpp"

namespace orefold::mixture {

/// A mixture's dimensions and kind of covariance, which decide the layout of its matrices.
struct MixtureShape {
  Covariance covariance;
  Index components;
  Index columns;  ///< This counts the encoded features.

  static MixtureShape of(const Model& model) {
    return {model.covariance, std::ssize(model.weights), std::ssize(model.means) / std::ssize(model.weights)};
  }

  bool is_correlated() const { return covariance == Covariance::full || covariance == Covariance::tied; }

  /// Returns where an entry of a component's matrix lies among the covariances or the factors. Unless they are
  /// correlated, the entry must be on the diagonal.
  Index position(Index component, Index row, Index column) const {
    if (is_correlated()) return ((covariance == Covariance::full ? component : 0) * columns + row) * columns + column;
    return covariance == Covariance::diagonal ? component * columns + row : component;
  }

  Index size() const { return position(components - 1, columns - 1, columns - 1) + 1; }
  Index free_parameters() const;
};

/// Returns the Cholesky factors of the inverses of covariances or precisions, or nothing unless they are positive
/// definite.
std::optional<std::vector<double>> inverse_cholesky(Context& context, const MixtureShape& shape,
                                                    std::span<const double> matrices);

/// Returns the matrices that have these factors.
std::vector<double> squared_factors(Context& context, const MixtureShape& shape, std::span<const double> factors);

/// A component with too few rows for its covariance owes its peak to the regularisation. Returns the log-likelihood
/// that such components gain over the usual peak of the others. With that deducted, an outlier gets its own component
/// only by lying far away.
double degenerate_gain(const Model& model, double rows);

Densities densities_of(const Model& model);

/// Returns the model's pass, with the means as its origins.
MomentPass pass_for(const Model& model);

/// Moves the origins to these means, rounded as the kernels will round them.
void set_origins(MomentPass& pass, std::span<const double> means, Scalar type);

}  // namespace orefold::mixture
