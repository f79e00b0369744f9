#pragma once

#include <memory>
#include <string>

#include "core/archive.hpp"
#include "kernels/sparse_rows.hpp"
#include "reduce/bit_range.hpp"

namespace orefold::kmeans {

/// Immutable points, which passes and caches share. Thousands of long centres take longer to copy or to scan than a GPU
/// takes for a pass. They are sparse if the rows are.
class Centres {
 public:
  Centres() : Centres(Points{}) {}
  Centres(Points points);      // NOLINT(*-explicit-constructor)
  Centres(SparseRows points);  // NOLINT(*-explicit-constructor)

  operator const Points&() const { return *points_; }  // NOLINT(*-explicit-constructor)
  const Points& points() const { return *points_; }
  const SparseRows& sparse() const { return *sparse_; }
  Index count() const { return sparse_ ? sparse_->count() : points_->count(); }
  Index columns() const { return sparse_ ? sparse_->columns : points_->columns; }

  bool start_with(const Centres& others) const;

  /// Returns the centres from number `first` on.
  Centres from(Index first) const;

  double magnitude() const { return largest_; }
  BitRange range() const { return BitRange::between(smallest_, largest_, Scalar::float64); }

  /// If this is true, a float holds each value exactly.
  bool fit_floats() const { return fit_floats_; }

  bool are_shared_with(const Centres& other) const { return points_ == other.points_; }

  /// Returns the points, and copies them only if they are shared or sparse.
  Points take() &&;

  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);

 private:
  std::shared_ptr<Points> points_;
  std::shared_ptr<const SparseRows> sparse_;  // If this is set, there are no dense points.
  double smallest_;
  double largest_;
  bool fit_floats_;
};

}  // namespace orefold::kmeans
