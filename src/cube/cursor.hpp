#pragma once

#include "cube/cuboid.hpp"

namespace orefold::cube {

/// Points to one cell's codes and lanes, among cells that are stored column by column.
struct Cell {
  const Integer* first;
  Index stride;

  Integer operator[](int column) const { return first[column * stride]; }
};

/// Walks through a cuboid's cells on the host, unpacking a window of them at a time.
class Cursor {
 public:
  Cursor(keyed::Workspace& workspace, const Cuboid& cuboid, Index most_cells);

  int columns() const { return columns_; }
  bool has_ended() const { return next_ == loaded_; }

  /// Returns the number of cells in the window, from the current one on.
  Index left() const { return loaded_ - next_; }
  Cell current() const { return {window_.data<Integer>() + next_, stride_}; }

  /// Moves forward by `cells`, which must not exceed `left()`.
  void advance(Index cells) {
    next_ += cells;
    if (next_ == loaded_) load();
  }

 private:
  void load();

  keyed::Workspace* workspace_;
  std::span<const keyed::Piece> pieces_;  // The first is open once any of its cells has been taken.
  keyed::OpenPiece open_;
  Index taken_ = 0;
  int columns_;
  Index stride_;
  Buffer window_;
  Index loaded_ = 0;
  Index next_ = 0;
};

/// Returns the number of rows in the cells of a view that has no key.
Index count_rows(keyed::Workspace& workspace, const CuboidView& view);

}  // namespace orefold::cube
