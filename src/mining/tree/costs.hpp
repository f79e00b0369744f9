#pragma once

// The cost of a split is the sum over its two sides of weight times impurity. It depends on integers alone, so it has
// the same bits however the rows were counted. A class without weight changes no bit.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "core/portable_math.hpp"
#include "orefold/tree.hpp"

namespace orefold::tree {

/// A weight is in fixed point. All the rows together have fewer than 2^62 units.
using Weight = std::int64_t;

inline constexpr double impossible = HUGE_VAL;

/// Returns the difference within which two costs tie. It is far more than their rounding error.
OREFOLD_SHARED double tolerance_for(Weight weight) {
  return static_cast<double>(weight) * 0x1p-42;
}

/// Returns the least weight of a leaf, from its share of the whole tree's.
OREFOLD_SHARED Weight min_weight_for(double share, Weight whole) {
  return std::max<Weight>(static_cast<Weight>(ceil(share * static_cast<double>(whole))), 1);
}

inline bool is_for_targets(Criterion criterion) {
  return criterion != Criterion::gini && criterion != Criterion::entropy;
}

/// The squared error is searched as Gini, as targets.hpp explains. For the absolute error, Gini says which splits are
/// possible.
inline Criterion searched_criterion(Criterion criterion) {
  return criterion == Criterion::squared_error || criterion == Criterion::absolute_error ? Criterion::gini : criterion;
}

/// Holds the impurity criterion, and the limits that a split must respect.
struct SplitParams {
  Criterion criterion = Criterion::gini;
  Index min_rows = 1;  ///< Each side must have this many rows, and this much weight.
  Weight min_weight = 1;

  OREFOLD_SHARED bool allow(Weight left_weight, Weight right_weight, Index left_rows, Index right_rows) const {
    return (std::min(left_weight, right_weight) >= min_weight) & (std::min(left_rows, right_rows) >= min_rows);
  }
};

// Either impurity follows from a side's weight, and from the sum of a term for each class.

struct Gini {
  OREFOLD_SHARED static double term(Weight weight) { return static_cast<double>(weight) * static_cast<double>(weight); }
  OREFOLD_SHARED static double cost(Weight weight, double terms) {
    const double cost = static_cast<double>(weight) - terms / static_cast<double>(weight);
    return weight > 0 ? cost : 0;
  }
};

struct Entropy {
  OREFOLD_SHARED static double term(Weight weight) {
#ifndef __CUDA_ARCH__
    if (weight < std::ssize(small_terms)) return small_terms[weight];
#endif
    return computed(weight);
  }
  OREFOLD_SHARED static double cost(Weight weight, double terms) { return term(weight) - terms; }

  OREFOLD_SHARED static double computed(Weight weight) {
    const auto real = static_cast<double>(weight);
    return weight > 1 ? real * portable_log(real) * std::numbers::log2e : 0;
  }

  static const std::array<double, 4096> small_terms;
};

/// Accumulates the weight and the impurity of one side of a split, class by class.
template <class Impurity>
struct SplitSide {
  Weight weight = 0;
  double terms = 0;

  OREFOLD_SHARED void add(Weight of_class) {
    weight += of_class;
    terms += Impurity::term(of_class);
  }

  OREFOLD_SHARED double cost() const { return Impurity::cost(weight, terms); }

  /// Returns the cost if a class of weight `own` gained `more`.
  double cost_with(Weight own, Weight more) const {
    return Impurity::cost(weight + more, terms - Impurity::term(own) + Impurity::term(own + more));
  }
};

// Below, `totals[lane]` and `left(lane)` are the weight of each class, and then the number of rows.

template <class Impurity, class Left>
OREFOLD_SHARED double split_cost(const SplitParams& params, const Weight* totals, Index classes, const Left& left) {
  SplitSide<Impurity> on_left;
  SplitSide<Impurity> on_right;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
  for (Index lane = 0; lane < classes; ++lane) {
    on_left.add(left(lane));
    on_right.add(totals[lane] - left(lane));
  }
  if (!params.allow(on_left.weight, on_right.weight, left(classes), totals[classes] - left(classes))) return impossible;
  return on_left.cost() + on_right.cost();
}

/// Returns the Gini cost for a node that has only the classes `one` and `other`, with a single division.
template <class Left>
OREFOLD_SHARED double binary_split_cost(const SplitParams& params, const Weight* totals, Index classes,
                                        const Left& left, Index one, Index other) {
  const Weight lefts[] = {left(one), left(other)};
  const Weight rights[] = {totals[one] - lefts[0], totals[other] - lefts[1]};
  const bool is_allowed =
      params.allow(lefts[0] + lefts[1], rights[0] + rights[1], left(classes), totals[classes] - left(classes));
  const auto on_left = static_cast<double>(lefts[0] + lefts[1]);
  const auto on_right = static_cast<double>(rights[0] + rights[1]);
  const double left_pairs = static_cast<double>(lefts[0]) * static_cast<double>(lefts[1]);
  const double right_pairs = static_cast<double>(rights[0]) * static_cast<double>(rights[1]);
  const double cost = 2 * (left_pairs * on_right + right_pairs * on_left) / (on_left * on_right);
  return is_allowed ? cost : impossible;
}

}  // namespace orefold::tree
