#include "mining/ensemble/resident_copy.hpp"

#include <bit>
#include <cstring>

namespace orefold::ensemble {
namespace {

/// Gives each block of a shard to a function.
struct VisitingPass {
  static constexpr auto name = "ensemble.visiting";
  static constexpr std::array layouts{FeatureLayout::binned};

  std::function<void(const Block&)> visit;

  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 32; }
};

std::unique_ptr<Step> cpu_step(const VisitingPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& /*reduction*/) { pass.visit(block); });
}

std::unique_ptr<Step> cuda_step(const VisitingPass& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

Index stride_for(Index columns) {
  return static_cast<Index>(std::bit_ceil(static_cast<std::size_t>(std::min(columns, block_columns))));
}

Index block_bytes_per_row(Index columns) {
  return divide_up(columns, block_columns) * stride_for(columns);
}

bool has_weights(const Dataset& data, const ObjectiveView& objective) {
  return data.is_weighted() || objective.class_weights != nullptr;
}

}  // namespace

std::unique_ptr<Step> cpu_step(const BinnedRowPass& pass, Shard& /*shard*/) {
  return step_from([objective = pass.objective.view(host_arrays)](const Block& block, Reduction& /*reduction*/) {
    for (Index row = 0; row < block.rows; ++row) BinnedRowPass::write(objective, block, row);
  });
}

/// Stores the output of a BinnedRowPass, which must be on the host.
class ResidentCopy::Receiver final : public Sink {
 public:
  Receiver(const ResidentCopy& copy, Index columns) : copy_(copy), columns_(columns) {}

  void write(Index first_row, Index rows, const std::byte* output, Place /*from*/) override {
    const Index row_bytes = BinnedRowPass::bytes_for(columns_);
    copy_.copy_bins(reinterpret_cast<const std::uint8_t*>(output) + 16, row_bytes, columns_, first_row, rows);
    for (Index row = first_row; row < first_row + rows; ++row, output += row_bytes) {
      std::memcpy(copy_.responses_.data<double>() + row, output, sizeof(double));
      if (copy_.weights_) std::memcpy(copy_.weights_.data<double>() + row, output + sizeof(double), sizeof(double));
    }
  }

 private:
  const ResidentCopy& copy_;
  Index columns_;
};

Index ResidentCopy::bytes_for(const Dataset& data, const ObjectiveView& objective) {
  return data.rows() * (block_bytes_per_row(data.columns()) + data.columns() + (has_weights(data, objective) ? 16 : 8));
}

ResidentCopy::ResidentCopy(const Dataset& data, Budget& budget, const ObjectiveView& objective)
    : rows_(data.rows()), stride_(stride_for(data.columns())) {
  const auto allocate = [&](Index row_bytes) { return budget.allocate(rows_ * row_bytes, "the binned rows"); };
  by_blocks_ = allocate(block_bytes_per_row(data.columns()));
  by_columns_ = allocate(data.columns());
  responses_ = allocate(sizeof(double));
  if (has_weights(data, objective)) weights_ = allocate(sizeof(double));
}

ResidentCopy::ResidentCopy(Dataset& data, const Objective& objective)
    : ResidentCopy(data, data.context().budget(host), objective.view(host_arrays)) {
  Receiver receiver(*this, data.columns());
  data.run(BinnedRowPass{objective, data.columns()}, &receiver);
}

ResidentCopy::ResidentCopy(Shard& shard, const ObjectiveView& objective)
    : ResidentCopy(shard, shard.budget(), objective) {
  first_row_ = shard.first_row();
  const auto own_copy = shard.place() == host ? &ResidentCopy::copy : &ResidentCopy::copy_on_gpu;
  shard.run(VisitingPass{[&](const Block& block) { (this->*own_copy)(objective, block); }}, nullptr);
  shard.drop_caches();
}

void ResidentCopy::copy_bins(const std::uint8_t* bins, Index row_bytes, Index columns, Index offset,
                             Index count) const {
  for (Index first = 0; first < columns; first += block_columns) {
    auto* to = by_blocks_.data<std::uint8_t>() + (first / block_columns * rows_ + offset) * stride_;
    for (Index row = 0; row < count; ++row)
      std::memcpy(to + row * stride_, bins + row * row_bytes + first, std::min(block_columns, columns - first));
  }
  for (Index column = 0; column < columns; ++column) {
    std::uint8_t* to = by_columns_.data<std::uint8_t>() + column * rows_ + offset;
    for (Index row = 0; row < count; ++row) to[row] = bins[row * row_bytes + column];
  }
}

void ResidentCopy::copy(const ObjectiveView& objective, const Block& block) const {
  const Index count = block.rows;
  copy_bins(static_cast<const std::uint8_t*>(block.values), block.columns, block.columns, block.offset, count);
  for (Index row = 0; row < count; ++row) {
    responses_.data<double>()[block.offset + row] = ObjectiveView::response(block, row);
    if (weights_) weights_.data<double>()[block.offset + row] = objective.weight(block, row);
  }
}

}  // namespace orefold::ensemble
