#pragma once

#include "engine/survey.hpp"
#include "mining/mixture/gaussians.hpp"
#include "orefold/error.hpp"

namespace orefold::mixture {

/// A step throws this if a covariance cannot be inverted.
class SingularCovariance : public InputError {
 public:
  using InputError::InputError;
};

struct Iterated {
  Model model;
  double lower_bound = 0;  ///< The mean log-likelihood of the model before.
};

/// Takes steps of expectation-maximisation. Float32 rows are worked on as they are, until a model comes that float32
/// cannot hold to three digits. From then on, they are widened.
class Iteration {
 public:
  Iteration(Dataset& data, const Extent& extent, double regularisation);

  const Extent& extent() const { return extent_; }

  Iterated next(const Model& model);

  /// Gives each row to the nearest centre. Ties share it.
  Model from_centres(Covariance covariance, const Points& centres);

  Model from_random_shares(const Shape& shape, const RandomStream& random);

 private:
  Iterated step(const Model& model, const std::optional<RandomStream>& random);
  Model maximise(const Shape& shape, const MomentPass& pass, std::span<const double> sums) const;
  bool has_moved_far(const Model& from, const Model& to) const;
  bool suits_floats(const Model& model) const;
  bool has_floats() const { return data_.type() == Scalar::float32; }
  void widen();

  Dataset& data_;
  Extent extent_;
  double regularisation_;
};

}  // namespace orefold::mixture
