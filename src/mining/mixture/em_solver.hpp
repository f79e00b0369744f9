#pragma once

#include "engine/statistics/validation.hpp"
#include "mining/mixture/gaussians.hpp"
#include "orefold/error.hpp"

namespace orefold::mixture {

/// An iteration throws this if a covariance cannot be inverted.
class SingularCovariance : public InputError {
 public:
  using InputError::InputError;
};

/// The outcome of one iteration of expectation-maximisation.
struct EmResult {
  Model model;
  double lower_bound = 0;  ///< This is the mean log-likelihood of the previous model.
};

/// Runs iterations of expectation-maximisation. It works on float32 rows as they are, until it meets a model that
/// float32 cannot hold to three digits. From then on, it widens them to float64.
class EmSolver {
 public:
  EmSolver(Dataset& data, const ValueRange& value_range, double regularisation);

  const ValueRange& value_range() const { return value_range_; }

  EmResult next(const Model& model);

  /// Makes a starting model by giving each row to the nearest centre. Centres that tie share the row.
  Model from_centres(Covariance covariance, const Points& centres);

  Model from_random_responsibilities(const MixtureShape& shape, const RandomStream& random);

 private:
  EmResult step(const Model& model, const std::optional<RandomStream>& random);
  Model maximise(const MixtureShape& shape, const MomentPass& pass, std::span<const double> sums) const;
  bool has_moved_far(const Model& from, const Model& to) const;
  bool is_safe_in_float32(const Model& model) const;
  bool is_float32() const { return data_.type() == Scalar::float32; }
  void widen();

  Dataset& data_;
  ValueRange value_range_;
  double regularisation_;
};

}  // namespace orefold::mixture
