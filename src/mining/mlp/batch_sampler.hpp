#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "core/message.hpp"
#include "mining/mlp/shape.hpp"
#include "orefold/error.hpp"

namespace orefold::mlp {

/// Splits off the validation rows, and orders each epoch's rows into windows of batches. The order does not depend on
/// the threads or the memory limit, so neither do the trained weights.
class BatchSampler {
 public:
  BatchSampler(Index rows, Index record_bytes, const Options& options, RandomStream random)
      : random_(random), shuffles_(options.shuffle) {
    constexpr Index piece_bytes = Index{16} << 10;
    constexpr Index least_pieces = 4096;
    constexpr Index window_bytes = Index{4} << 20;
    const Index longest = std::max<Index>(std::min(piece_bytes / record_bytes, rows / least_pieces), 1);
    training_.piece_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(longest))) - 1;
    training_.pieces = training_.whole_pieces = rows >> training_.piece_bits;
    if (options.early_stopping) hold_out(options.validation_fraction);
    training_rows = rows - validation_rows;
    if (options.early_stopping && (validation_rows < 2 || training_rows < 1)) {
      throw InputError(message("validation_fraction=", options.validation_fraction, " holds out ", validation_rows,
                               " of ", rows, " rows. Early stopping needs two at least, and some to train on."));
    }
    batch_rows = std::min(options.batch_size, training_rows);
    window_rows = std::min(std::max<Index>(window_bytes / record_bytes / batch_rows, 1) * batch_rows, rows);
  }

  /// Calls `use(order, count)` on each window of an epoch.
  template <class Use>
  void for_training_windows(Index epoch, const Use& use) const {
    const RandomStream random = random_.branch(epoch);
    RowOrder order = training_;
    if (shuffles_) order.turns = Shuffle::of(order.pieces, random);
    for (; order.window_start < training_rows; order.window_start += window_rows) {
      const Index count = std::min(window_rows, training_rows - order.window_start);
      if (shuffles_) order.within = Shuffle::of(count, random.branch(order.window_start));
      use(order, count);
    }
  }

  template <class Use>
  void for_validation_windows(const Use& use) const {
    for (RowOrder order = validation_; order.window_start < validation_rows; order.window_start += window_rows) {
      use(order, std::min(window_rows, validation_rows - order.window_start));
    }
  }

  Index training_rows = 0;
  Index validation_rows = 0;
  Index batch_rows = 0;
  Index window_rows = 0;

 private:
  void hold_out(double fraction) {
    training_.slots = Shuffle::of(training_.whole_pieces, random_);
    validation_ = training_;
    validation_.pieces = static_cast<Index>(std::ceil(fraction * static_cast<double>(validation_.whole_pieces)));
    validation_rows = validation_.pieces << validation_.piece_bits;
    training_.first_slot = validation_.pieces;
    training_.pieces -= validation_.pieces;
  }

  RandomStream random_;
  bool shuffles_;
  RowOrder training_;
  RowOrder validation_;
};

}  // namespace orefold::mlp
