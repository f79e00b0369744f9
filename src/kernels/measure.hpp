#pragma once

// A search ranks pairs of rows by a key, which rises with their distance. Each metric's key joins one term for each
// column, in the order of distance.hpp. Two zeros give a term that changes nothing, so sparse rows have the same keys.

#include <cmath>

#include "core/machine.hpp"
#include "core/portable_math.hpp"
#include "kernels/sparse_rows.hpp"
#include "orefold/metric.hpp"

namespace orefold {

/// Returns a power of a number that is not negative, with the same bits on every device.
OREFOLD_SHARED double portable_power(double base, double exponent) {
  if (exponent > 64 || exponent != floor(exponent))
    return base > 0 ? portable_exp(exponent * log_of_any(base), -700.0) : 0;
  double power = 1;
  for (int left = static_cast<int>(exponent); left > 0; left /= 2, base *= base) power *= left % 2 == 1 ? base : 1;
  return power;
}

/// Returns the angle that a chord of the unit circle spans, with the same bits on every device.
OREFOLD_SHARED double angle_of_chord(double squared_chord) {
  double tangent = sqrt(squared_chord) / (2 + sqrt(squared_chord < 4 ? 4 - squared_chord : 0));  // Of a quarter of it.
  for (int halving = 0; halving < 2; ++halving) tangent /= 1 + sqrt(1 + tangent * tangent);
  double series = 0;
  for (int power = 23; power >= 1; power -= 2) series = 1.0 / power - series * (tangent * tangent);
  return 16 * tangent * series;
}

/// A metric, with the power of a Minkowski distance. For the cosine, the rows must have length 1.
struct Measure {
  Metric metric = Metric::euclidean;
  double p = 2;
  double columns = 1;  ///< Some metrics of booleans depend on how many there are.

  OREFOLD_SHARED bool is_squared() const {
    return metric == Metric::euclidean || metric == Metric::cosine || metric == Metric::sqeuclidean ||
           metric == Metric::haversine;
  }

  /// Returns whether a key grows with each column's difference alone, so that a box bounds it.
  bool suits_boxes() const {
    return is_squared() || metric == Metric::manhattan || metric == Metric::chebyshev || metric == Metric::minkowski;
  }

  OREFOLD_SHARED bool is_zero_for_equal_rows() const {
    return metric != Metric::inner_product && metric != Metric::russellrao;
  }

  /// Between rows of length 1, half the squared distance is one less the cosine, without its cancellation.
  OREFOLD_SHARED double distance(double key) const {
    if (metric == Metric::euclidean) return sqrt(key);
    if (metric == Metric::cosine) return key / 2;
    if (metric == Metric::haversine) return angle_of_chord(key);
    if (metric != Metric::minkowski || !(key > 0)) return key;
    // A step of Newton's method makes whole roots exact.
    const double root = portable_power(key, 1 / p);
    const double power = portable_power(root, p);
    return power > 0 ? root - root * ((power - key) / power) / p : root;
  }

  /// Returns a finite key that is not below that of any pair within this distance.
  double ceiling_for(double distance) const {
    double key = metric == Metric::cosine ? 2 * distance : distance;
    if (metric == Metric::euclidean || metric == Metric::minkowski)
      key = std::pow(distance, metric == Metric::euclidean ? 2 : p);
    if (metric == Metric::haversine) key = distance < 3 ? std::pow(2 * std::sin(distance / 2), 2) : HUGE_VAL;
    return std::clamp(key * (key > 0 ? 1 + 1e-9 : 1), -0x1p1000, 0x1p1000);
  }

  /// Calls `use` with the metric's Terms.
  template <class Use>
  void visit(const Use& use) const;

  static void fields(auto& self, auto&& visit) {
    visit("metric", self.metric);
    visit("p", self.p);
    visit("columns", self.columns);
  }
};

/// The terms of one metric, for code that is compiled for each. Those of Jaccard serve all the metrics of booleans.
template <Metric metric>
struct Terms {
  Measure measure;

  /// Booleans have two counts in one sum: this many times the columns that are true in both, plus those that differ.
  static constexpr double both_true = 0x1.8p26;

  OREFOLD_SHARED double term(double one, double other) const {
    if constexpr (metric == Metric::euclidean) return (one - other) * (one - other);
    if constexpr (metric == Metric::minkowski) return portable_power(fabs(one - other), measure.p);
    if constexpr (metric == Metric::inner_product) return -(one * other);
    if constexpr (metric == Metric::canberra) return fabs(one - other) / (one != other ? fabs(one) + fabs(other) : 1);
    if constexpr (metric == Metric::hamming) return one != other ? 1 : 0;
    if constexpr (metric == Metric::jaccard) return one != 0 ? (other != 0 ? both_true : 1) : (other != 0 ? 1 : 0);
    return fabs(one - other);
  }

  OREFOLD_SHARED static double join(double one, double other) {
    if constexpr (metric == Metric::chebyshev) return one > other ? one : other;
    return one + other;
  }

  OREFOLD_SHARED double key(const double (&lanes)[distance_lanes]) const {
    const double sum = join(join(lanes[0], lanes[1]), join(lanes[2], lanes[3]));
    if constexpr (metric != Metric::jaccard) return metric == Metric::hamming ? sum / measure.columns : sum;
    const double both = floor((sum + 0.5) / both_true);
    const double different = sum - both * both_true;
    if (measure.metric == Metric::russellrao) return (measure.columns - both) / measure.columns;
    if (measure.metric == Metric::rogerstanimoto) return 2 * different / (measure.columns + different);
    const double weight = measure.metric == Metric::dice ? 2 : measure.metric == Metric::sokalsneath ? 0.5 : 1;
    return different > 0 ? different / (different + weight * both) : 0;
  }

  OREFOLD_SHARED double key(const SparseRow& one, const SparseRow& other) const {
    double lanes[distance_lanes] = {};
    for_union(one, other, [&](std::int32_t column, double x, double y) {
      lanes[column % distance_lanes] = join(lanes[column % distance_lanes], term(x, y));
    });
    return key(lanes);
  }

  double key(const double* one, const double* other, Index columns) const {
    double lanes[distance_lanes] = {};
    for (Index at = 0; at < columns; ++at)
      lanes[at % distance_lanes] = join(lanes[at % distance_lanes], term(one[at], other[at]));
    return key(lanes);
  }
};

template <class Use>
void Measure::visit(const Use& use) const {
  if (is_squared()) return use(Terms<Metric::euclidean>{*this});
  if (metric == Metric::manhattan) return use(Terms<Metric::manhattan>{*this});
  if (metric == Metric::chebyshev) return use(Terms<Metric::chebyshev>{*this});
  if (metric == Metric::minkowski) return use(Terms<Metric::minkowski>{*this});
  if (metric == Metric::inner_product) return use(Terms<Metric::inner_product>{*this});
  if (metric == Metric::canberra) return use(Terms<Metric::canberra>{*this});
  if (metric == Metric::hamming) return use(Terms<Metric::hamming>{*this});
  use(Terms<Metric::jaccard>{*this});
}

/// Writes a query's key with each row of a tile, which is laid out as [column][`direct_tile_rows`].
template <class T>
void measure_tile(InstructionSet set, const Measure& measure, const double* query, const T* tile, Index columns,
                  double* keys);

}  // namespace orefold
