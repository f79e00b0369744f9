#pragma once

// From a cell's lanes to the value of an aggregate, with one rounding at most.

#include "cube/cursor.hpp"

namespace orefold::cube {

class Statistic {
 public:
  /// A `measure` of -1 counts rows.
  Statistic(const Cuboid& cuboid, Function function, int measure, const Type& type);

  Value of(Cell cell) const;

  struct Digits {
    int column = 0;
    int count = 0;
    int position = 0;  ///< Of the lowest.
  };

 private:
  Wide exact_sum(Cell cell) const;
  std::optional<double> special(Cell cell) const;
  double mean(Cell cell, Integer count) const;
  double variance(Cell cell, Integer count, Integer degrees) const;

  Function function_;
  Type type_;
  int count_;
  int extreme_;
  int rises_;
  int falls_;
  Digits sum_;
  Digits squares_;
};

}  // namespace orefold::cube
