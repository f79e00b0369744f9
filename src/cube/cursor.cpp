#include "cube/cursor.hpp"

namespace orefold::cube {

Cursor::Cursor(keyed::Workspace& workspace, const Cuboid& cuboid, Index most_cells)
    : workspace_(&workspace),
      pieces_(cuboid.pieces),
      columns_(cuboid.columns()),
      stride_(std::min(most_cells, cuboid.cells())),
      window_(workspace.context().budget(host).allocate(8 * stride_ * columns_, "cells")) {
  load();
}

void Cursor::load() {
  next_ = loaded_ = 0;
  while (loaded_ < stride_ && !pieces_.empty()) {
    workspace_->context().poll();
    if (taken_ == 0) open_ = workspace_->open(pieces_.front(), host);
    const Index count = std::min(stride_ - loaded_, pieces_.front().size - taken_);
    workspace_->context().for_ranges(columns_, 16 * count, [&](Index first, Index last) {
      for (Index column = first; column < last; ++column) {
        Integer* out = window_.data<Integer>() + column * stride_ + loaded_;
        keyed::serial_vectors().load({open_.columns[column].from(taken_)}, count, out);
      }
    });
    loaded_ += count;
    taken_ += count;
    if (taken_ < pieces_.front().size) continue;
    pieces_ = pieces_.subspan(1);
    taken_ = 0;
    open_ = {};
  }
}

Index count_rows(keyed::Workspace& workspace, const CuboidView& view) {
  const Cuboid total = regroup(workspace, {.kept = std::vector<int>(max_measures)}, {&view, 1});
  const Cursor cells(workspace, total, 1);
  return cells.has_ended() ? 0 : cells.current()[0];
}

}  // namespace orefold::cube
