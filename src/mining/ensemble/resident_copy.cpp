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

bool has_weights(const Shard& shard, const ObjectiveView& objective) {
  return shard.is_weighted() || objective.class_weights != nullptr;
}

}  // namespace

Index ResidentCopy::bytes_for(const Shard& shard, const ObjectiveView& objective) {
  return shard.rows() *
         (block_bytes_per_row(shard.columns()) + shard.columns() + (has_weights(shard, objective) ? 16 : 8));
}

ResidentCopy::ResidentCopy(Shard& shard, const ObjectiveView& objective)
    : rows_(shard.rows()), stride_(stride_for(shard.columns())) {
  const auto allocate = [&](Index row_bytes) { return shard.budget().allocate(rows_ * row_bytes, "the binned rows"); };
  by_blocks_ = allocate(block_bytes_per_row(shard.columns()));
  by_columns_ = allocate(shard.columns());
  responses_ = allocate(sizeof(double));
  if (has_weights(shard, objective)) weights_ = allocate(sizeof(double));
  const auto own_copy = shard.place() == host ? &ResidentCopy::copy : &ResidentCopy::copy_on_gpu;
  shard.run(VisitingPass{[&](const Block& block) { (this->*own_copy)(objective, block); }}, nullptr);
  shard.drop_caches();
}

void ResidentCopy::copy(const ObjectiveView& objective, const Block& block) const {
  const auto* bins = static_cast<const std::uint8_t*>(block.values);
  const Index columns = block.columns;
  const Index count = block.rows;
  for (Index first = 0; first < columns; first += block_columns) {
    auto* to = by_blocks_.data<std::uint8_t>() + (first / block_columns * rows_ + block.offset) * stride_;
    for (Index row = 0; row < count; ++row)
      std::memcpy(to + row * stride_, bins + row * columns + first, std::min(block_columns, columns - first));
  }
  for (Index column = 0; column < columns; ++column) {
    std::uint8_t* to = by_columns_.data<std::uint8_t>() + column * rows_ + block.offset;
    for (Index row = 0; row < count; ++row) to[row] = bins[row * columns + column];
  }
  for (Index row = 0; row < count; ++row) {
    responses_.data<double>()[block.offset + row] = ObjectiveView::response(block, row);
    if (weights_) weights_.data<double>()[block.offset + row] = objective.weight(block, row);
  }
}

}  // namespace orefold::ensemble
