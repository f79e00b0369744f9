#pragma once

#include "engine/shard.hpp"
#include "mining/ensemble/histograms.hpp"

namespace orefold::ensemble {

/// A copy of a shard's binned rows in its device's memory. It has the bins twice: by column blocks for filling
/// histograms, and by columns for dividing a node's rows.
class ResidentCopy {
 public:
  static Index bytes_for(const Shard& shard, const ObjectiveView& objective);

  /// The objective's lists must be on the shard's device.
  ResidentCopy(Shard& shard, const ObjectiveView& objective);

  Index rows() const { return rows_; }

  /// Returns the distance between the rows of a column block, which is such that no row straddles a cache line.
  Index stride() const { return stride_; }
  const std::uint8_t* block(Index number) const { return by_blocks_.data<std::uint8_t>() + number * rows_ * stride_; }
  const std::uint8_t* column(Index number) const { return by_columns_.data<std::uint8_t>() + number * rows_; }

  const double* responses() const { return responses_.data<double>(); }
  /// Returns the weights, with those of the classes in them, or null if all are 1.
  const double* weights() const { return weights_.data<double>(); }

 private:
  void copy(const ObjectiveView& objective, const Block& block) const;
  void copy_on_gpu(const ObjectiveView& objective, const Block& block) const;

  Index rows_;
  Index stride_;
  Buffer by_blocks_;
  Buffer by_columns_;
  Buffer responses_;
  Buffer weights_;
};

}  // namespace orefold::ensemble
