#pragma once

// From a cell's lanes to the value of an aggregate, with one rounding at most.

#include "cube/cuboid.hpp"

namespace orefold::cube {

/// Walks through a cuboid's cells on the host.
class Cursor {
 public:
  Cursor(keyed::Workspace& workspace, const Cuboid& cuboid);

  bool has_ended() const { return row_ == loaded_; }
  Integer operator[](int column) const { return block_[column * block_rows + row_]; }

  void advance() {
    if (++row_ == loaded_) load();
  }

 private:
  static constexpr Index block_rows = 256;

  void load();

  keyed::Workspace* workspace_;
  std::span<const keyed::Piece> pieces_;  // The first is open, once any of it has been taken.
  keyed::OpenPiece open_;
  Index taken_ = 0;
  std::vector<Integer> block_;
  Index loaded_ = 0;
  Index row_ = 0;
};

class Statistic {
 public:
  /// A `measure` of -1 counts rows.
  Statistic(const Cuboid& cuboid, Function function, int measure, const Type& type);

  Value of(const Cursor& cell) const;

  struct Digits {
    int column = 0;
    int count = 0;
    int position = 0;  ///< Of the lowest.
  };

 private:
  Wide exact_sum(const Cursor& cell) const;
  std::optional<double> special(const Cursor& cell) const;
  double mean(const Cursor& cell, Integer count) const;
  double variance(const Cursor& cell, Integer count, Integer degrees) const;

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
