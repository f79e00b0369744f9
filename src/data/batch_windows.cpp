#include "data/batch_windows.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

void BatchWindow::append(std::shared_ptr<const ArrowBatch> batch, Index first, Index count) {
  constexpr Index least_held_rows = 256;
  if (count == 0) return;
  columns_ = batch->columns();
  if (count < least_held_rows) {
    const Index filled = std::ssize(copied_);
    copied_.resize(filled + count * columns_);
    batch->copy(first, count, 0, columns_, &copied_[filled]);
    if (pieces_.empty() || pieces_.back().batch) pieces_.push_back({nullptr, filled / columns_, rows_, rows_});
    pieces_.back().end += count;
  } else {
    pieces_.push_back({std::move(batch), first, rows_, rows_ + count});
  }
  rows_ += count;
}

template <class T>
void BatchWindow::copy(Index first_row, Index rows, Index first_column, Index columns, T* out) const {
  auto piece = std::ranges::upper_bound(pieces_, first_row, {}, &Piece::end);
  for (Index row = first_row; row < first_row + rows; row = piece->end, ++piece) {
    const Index count = std::min(piece->end, first_row + rows) - row;
    const Index first = piece->first + row - piece->start;
    T* to = out + (row - first_row) * columns;
    if (piece->batch) {
      piece->batch->copy(first, count, first_column, columns, to);
      continue;
    }
    for (Index line = 0; line < count; ++line) {
      std::copy_n(&copied_[(first + line) * columns_ + first_column], columns, to + line * columns);
    }
  }
}

template void BatchWindow::copy(Index, Index, Index, Index, float*) const;
template void BatchWindow::copy(Index, Index, Index, Index, double*) const;

void BatchWindows::fill(BatchWindow& window, Index rows, const std::function<void()>& between_batches) {
  while (window.rows() < rows && (batch_ || fetch())) {
    const Index count = std::min(batch_->rows() - used_, rows - window.rows());
    window.append(batch_, used_, count);
    used_ += count;
    if (used_ == batch_->rows()) batch_.reset();
    between_batches();
  }
}

bool BatchWindows::fetch() {
  if (failure_) std::rethrow_exception(failure_);
  if (!next_) return false;
  try {
    std::shared_ptr<const ArrowBatch> batch = next_();
    if (batch && batch->columns() != columns_) {
      throw InputError(message("A batch has ", batch->columns(), " columns, but its stream has ", columns_, "."));
    }
    batch_ = std::move(batch);
  } catch (...) {
    failure_ = std::current_exception();
    throw;
  }
  used_ = 0;
  if (!batch_) next_ = nullptr;
  return batch_ != nullptr;
}

}  // namespace orefold
