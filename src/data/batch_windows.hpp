#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <vector>

#include "data/arrow_batch.hpp"

namespace orefold {

/// Gives a stream's next batch, or null at its end.
using NextBatch = std::function<std::shared_ptr<const ArrowBatch>()>;

/// Consecutive rows of a stream, in the batches that they came in.
class BatchWindow {
 public:
  Index rows() const { return rows_; }

  void append(std::shared_ptr<const ArrowBatch> batch, Index first, Index count);

  /// As ArrowBatch::copy.
  template <class T>
  void copy(Index first_row, Index rows, Index first_column, Index columns, T* out) const;

 private:
  struct Piece {
    std::shared_ptr<const ArrowBatch> batch;  // Null for rows in `copied_`.
    Index first;                              // Within the batch, or `copied_`.
    Index start;                              // These two are within the window.
    Index end;
  };

  std::vector<Piece> pieces_;
  std::vector<double> copied_;  // The rows of short batches, whose upkeep would outweigh them.
  Index columns_ = 0;
  Index rows_ = 0;
};

/// Cuts batches of any lengths into windows.
class BatchWindows {
 public:
  BatchWindows(NextBatch next, Index columns) : next_(std::move(next)), columns_(columns) {}

  /// Extends the window to `rows`, or to the end of the stream. If the stream has ever failed, this throws the same
  /// error again, so that a failure never passes for the end.
  void fill(BatchWindow& window, Index rows, const std::function<void()>& between_batches);

 private:
  bool fetch();

  NextBatch next_;  // Empty after the end.
  Index columns_;
  std::shared_ptr<const ArrowBatch> batch_;
  Index used_ = 0;
  std::exception_ptr failure_;
};

}  // namespace orefold
