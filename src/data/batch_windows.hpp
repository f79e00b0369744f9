#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "data/arrow_batch.hpp"

namespace orefold {

/// Returns a stream's next batch, or null at its end.
using NextBatch = std::function<std::shared_ptr<const ArrowBatch>()>;

/// Consecutive rows of a stream, in the batches that they came in.
class BatchWindow {
 public:
  Index rows() const { return rows_; }

  void append(std::shared_ptr<const ArrowBatch> batch, Index first, Index count);

  /// Copies a rectangle of the window, as ArrowBatch::copy does.
  template <class T>
  void copy(Index first_row, Index rows, Index first_column, Index columns, T* out) const;

 private:
  /// Consecutive rows of the window that come from one batch, or from `copied_`.
  struct Piece {
    std::shared_ptr<const ArrowBatch> batch;  // This is null for rows in `copied_`.
    Index first;                              // This row counts within the batch, or within `copied_`.
    Index start;                              // `start` and `end` count within the window.
    Index end;
  };

  std::vector<Piece> pieces_;
  std::vector<double> copied_;  // Holds the rows of short batches, which would cost more to keep than to copy.
  Index columns_ = 0;
  Index rows_ = 0;
};

/// A reader that cuts batches of any lengths into windows.
class BatchWindows {
 public:
  BatchWindows(NextBatch next, Index columns) : next_(std::move(next)), columns_(columns) {}

  /// Extends the window to `rows`, or to the end of the stream. If the stream has ever failed, this throws the same
  /// error again, so that a failure never passes for the end.
  void fill(BatchWindow& window, Index rows, const std::function<void()>& between_batches);

 private:
  bool fetch();

  NextBatch next_;  // This is empty after the end.
  Index columns_;
  std::shared_ptr<const ArrowBatch> batch_;
  Index used_ = 0;
  std::exception_ptr failure_;
};

}  // namespace orefold
