#pragma once

// Turns a cell's lanes into the value of an aggregate, with one rounding at most.

#include "cube/cursor.hpp"

namespace orefold::cube {

/// Finds the lanes of one aggregate in a cuboid, and computes its value for any cell.
class AggregateFinaliser {
 public:
  /// A `measure` of -1 counts rows.
  AggregateFinaliser(const Cuboid& cuboid, AggregateFunction function, int measure, const Type& type);

  Value of(Cell cell) const;

  /// Locates the consecutive columns that hold the digits of a sum.
  struct Digits {
    int column = 0;
    int count = 0;
    int position = 0;  ///< This is the position of the lowest digit.
  };

 private:
  friend class PairFinaliser;

  Wide exact_sum(Cell cell) const;
  std::optional<double> non_finite(Cell cell) const;
  double mean(Cell cell, Integer count) const;
  double variance(Cell cell, Integer count, Integer degrees) const {
    return covariance(cell, *this, squares_, count, degrees);
  }
  double covariance(Cell cell, const AggregateFinaliser& other, const Digits& products, Integer count,
                    Integer degrees) const;

  AggregateFunction function_;
  Type type_;
  int count_;
  int extreme_;
  int plus_infinity_;
  int minus_infinity_;
  Digits sum_;
  Digits squares_;
};

/// Computes an aggregate of a pair of measures. Each covariance and variance in it is rounded once.
class PairFinaliser {
 public:
  PairFinaliser(const Cuboid& cuboid, const Schema& schema, AggregateFunction function, int y, int x);

  Value of(Cell cell) const;

 private:
  Value regression(Cell cell, Integer count) const;

  AggregateFunction function_;
  AggregateFinaliser y_;
  AggregateFinaliser x_;
  AggregateFinaliser::Digits products_;
};

}  // namespace orefold::cube
