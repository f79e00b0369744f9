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

/// The terms of one metric, for code that is compiled for each.
template <Metric metric>
struct Terms {
  double p;

  OREFOLD_SHARED double term(double one, double other) const {
    if constexpr (metric == Metric::euclidean) return (one - other) * (one - other);
    if constexpr (metric == Metric::minkowski) return portable_power(fabs(one - other), p);
    if constexpr (metric == Metric::inner_product) return -(one * other);
    return fabs(one - other);
  }

  OREFOLD_SHARED static double join(double one, double other) {
    if constexpr (metric == Metric::chebyshev) return one > other ? one : other;
    return one + other;
  }

  OREFOLD_SHARED static double join(const double (&lanes)[distance_lanes]) {
    return join(join(lanes[0], lanes[1]), join(lanes[2], lanes[3]));
  }

  OREFOLD_SHARED double key(const SparseRow& one, const SparseRow& other) const {
    double lanes[distance_lanes] = {};
    for_union(one, other, [&](std::int32_t column, double x, double y) {
      lanes[column % distance_lanes] = join(lanes[column % distance_lanes], term(x, y));
    });
    return join(lanes);
  }

  double key(const double* one, const double* other, Index columns) const {
    double lanes[distance_lanes] = {};
    for (Index at = 0; at < columns; ++at)
      lanes[at % distance_lanes] = join(lanes[at % distance_lanes], term(one[at], other[at]));
    return join(lanes);
  }
};

/// A metric, with the power of a Minkowski distance. For the cosine, the rows must have length 1.
struct Measure {
  Metric metric = Metric::euclidean;
  double p = 2;

  OREFOLD_SHARED bool is_squared() const { return metric == Metric::euclidean || metric == Metric::cosine; }

  /// Between rows of length 1, half the squared distance is one less the cosine, without its cancellation.
  OREFOLD_SHARED double distance(double key) const {
    if (is_squared()) return metric == Metric::cosine ? key / 2 : sqrt(key);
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
    return std::clamp(key * (key > 0 ? 1 + 1e-9 : 1), -0x1p1000, 0x1p1000);
  }

  /// Calls `use` with the metric's Terms.
  template <class Use>
  void visit(const Use& use) const {
    if (is_squared()) return use(Terms<Metric::euclidean>{p});
    if (metric == Metric::manhattan) return use(Terms<Metric::manhattan>{p});
    if (metric == Metric::chebyshev) return use(Terms<Metric::chebyshev>{p});
    if (metric == Metric::minkowski) return use(Terms<Metric::minkowski>{p});
    use(Terms<Metric::inner_product>{p});
  }

  static void fields(auto& self, auto&& visit) {
    visit("metric", self.metric);
    visit("p", self.p);
  }
};

/// Writes a query's key with each row of a tile, which is laid out as [column][`direct_tile_rows`].
template <class T>
void measure_tile(InstructionSet set, const Measure& measure, const double* query, const T* tile, Index columns,
                  double* keys);

}  // namespace orefold
