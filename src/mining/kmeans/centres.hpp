#pragma once

#include <memory>
#include <string>

#include "core/archive.hpp"
#include "kernels/points.hpp"
#include "reduce/bit_range.hpp"

namespace orefold::kmeans {

/// Immutable points, which passes and caches share. Thousands of long centres take longer to copy or to scan than a GPU
/// takes for a pass.
class Centres {
 public:
  Centres() : Centres(Points{}) {}
  Centres(Points points);  // NOLINT(*-explicit-constructor)

  operator const Points&() const { return *points_; }  // NOLINT(*-explicit-constructor)
  const Points& points() const { return *points_; }
  Index count() const { return points_->count(); }

  double magnitude() const { return largest_; }
  BitRange range() const { return BitRange::between(smallest_, largest_, Scalar::float64); }

  /// If this is true, a float holds each value exactly.
  bool fit_floats() const { return fit_floats_; }

  bool are_shared_with(const Centres& other) const { return points_ == other.points_; }

  /// Returns the points, and copies them only if they are shared.
  Points take() &&;

  void save(Archive& archive, const std::string& name) const { archive.put(name, *points_); }
  void load(const Archive& archive, const std::string& name) { *this = archive.get<Points>(name); }

 private:
  std::shared_ptr<Points> points_;
  double smallest_;
  double largest_;
  bool fit_floats_;
};

}  // namespace orefold::kmeans
