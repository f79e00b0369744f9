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
  Wide exact_sum(Cell cell) const;
  std::optional<double> non_finite(Cell cell) const;
  double mean(Cell cell, Integer count) const;
  double variance(Cell cell, Integer count, Integer degrees) const;

  AggregateFunction function_;
  Type type_;
  int count_;
  int extreme_;
  int plus_infinity_;
  int minus_infinity_;
  Digits sum_;
  Digits squares_;
};

}  // namespace orefold::cube
