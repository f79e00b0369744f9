#pragma once

#include "engine/shard.hpp"
#include "mining/ensemble/histograms.hpp"

namespace orefold::ensemble {

/// Maps each binned row to its response and its weight, as doubles, and then its bins.
struct BinnedRowPass {
  static constexpr auto name = "ensemble.binned_rows";
  static constexpr std::array layouts{FeatureLayout::binned};

  Objective objective;
  Index columns = 0;

  OREFOLD_SHARED static Index bytes_for(Index columns) { return 16 + round_up(columns, 8); }

  OREFOLD_SHARED static void write(const ObjectiveView& objective, const Block& block, Index row) {
    auto* out = reinterpret_cast<double*>(block.output + row * bytes_for(block.columns));
    out[0] = ObjectiveView::response(block, row);
    out[1] = objective.weight(block, row);
    out[bytes_for(block.columns) / 8 - 1] = 0;
    memcpy(out + 2, static_cast<const std::uint8_t*>(block.values) + row * block.columns, block.columns);
  }

  Index output_bytes() const { return bytes_for(columns); }
  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 16; }

  static void fields(auto& self, auto&& visit) {
    visit("objective", self.objective);
    visit("columns", self.columns);
  }
};

std::unique_ptr<Step> cpu_step(const BinnedRowPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const BinnedRowPass& pass, Shard& shard);

/// A copy of a shard's binned rows in its device's memory. It has the bins twice: by column blocks for filling
/// histograms, and by columns for dividing a node's rows.
class ResidentCopy {
 public:
  static Index bytes_for(const Dataset& data, const ObjectiveView& objective);

  /// The objective's lists must be on the shard's device.
  ResidentCopy(Shard& shard, const ObjectiveView& objective);

  /// Brings the rows of other processes to this host.
  ResidentCopy(Dataset& data, const Objective& objective);

  Index rows() const { return rows_; }

  /// Returns the number of the first row within the whole dataset.
  Index first_row() const { return first_row_; }

  /// Returns the distance between the rows of a column block, which is such that no row straddles a cache line.
  Index stride() const { return stride_; }
  const std::uint8_t* block(Index number) const { return by_blocks_.data<std::uint8_t>() + number * rows_ * stride_; }
  const std::uint8_t* column(Index number) const { return by_columns_.data<std::uint8_t>() + number * rows_; }

  const double* responses() const { return responses_.data<double>(); }
  /// Returns the weights, with those of the classes in them, or null if all are 1.
  const double* weights() const { return weights_.data<double>(); }

 private:
  class Receiver;

  ResidentCopy(const Dataset& data, Budget& budget, const ObjectiveView& objective);

  void copy_bins(const std::uint8_t* bins, Index row_bytes, Index columns, Index offset, Index count) const;
  void copy(const ObjectiveView& objective, const Block& block) const;
  void copy_on_gpu(const ObjectiveView& objective, const Block& block) const;

  Index rows_;
  Index first_row_ = 0;
  Index stride_;
  Buffer by_blocks_;
  Buffer by_columns_;
  Buffer responses_;
  Buffer weights_;
};

}  // namespace orefold::ensemble
