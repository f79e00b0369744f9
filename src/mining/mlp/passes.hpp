#pragma once

// These are a network's passes. Their steps are in steps.cpp, and leave the arithmetic to a device's Backend.

#include "engine/shard.hpp"
#include "engine/tile_sums.hpp"
#include "mining/mlp/numbers.hpp"
#include "mining/mlp/shape.hpp"

namespace orefold::mlp {

/// Maps each row to its record: its dense inputs, targets and weight. A dropped row's record is all NaN.
struct RecordPass {
  static constexpr auto name = "mlp.record";
  static constexpr auto layouts = dense_or_sparse;

  NetworkShape shape;
  double weight_scale = 1;  ///< This power of two keeps every weight within a float's range.

  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 2; }
  Index output_bytes() const { return shape.record_bytes(); }

  static void fields(auto& self, auto&& visit) {
    visit("shape", self.shape);
    visit("weight_scale", self.weight_scale);
  }
};

/// Writes a block's records.
struct RecordWriter {
  Block block;
  Index size;  ///< This counts the numbers in a record.
  double weight_scale;

  template <class T>
  OREFOLD_SHARED T item(Index row, Index position) const {
    if (position < block.columns) return static_cast<const T*>(block.values)[row * block.columns + position];
    if (position == size - 1) return static_cast<T>(block.weight(row) * weight_scale);
    if (block.targets == nullptr) return static_cast<T>(block.labels[row]);
    return static_cast<T>(block.targets[row * block.target_count + position - block.columns]);
  }
};

void record_on_gpu(const RecordWriter& writer, void* out);

/// Sums the gradient of the rows' weighted losses, and then the batch statistics. An exact sum takes only finite
/// numbers, so a weight below zero stands for an overflow.
struct GradientPass {
  static constexpr auto name = "mlp.gradient";
  static constexpr auto layouts = dense_or_sparse;

  RecordPass records;
  Parameters parameters{};

  Index size() const { return parameters.size() + stat_count; }
  Reduction reduction(Index /*columns*/) const { return tile_reduction(size()); }
  Index work_per_value() const { return 3 * records.shape.work_per_value(); }

  static void fields(auto& self, auto&& visit) {
    visit("records", self.records);
    visit("parameters", self.parameters);
  }
};

/// Maps each row to its label or its values.
struct PredictPass {
  static constexpr auto name = "mlp.predict";
  static constexpr auto layouts = dense_or_sparse;

  NetworkShape shape;
  Parameters parameters{};
  SweepGoal goal = SweepGoal::values;

  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return shape.work_per_value(); }
  Index output_bytes() const {
    return goal == SweepGoal::labels ? shape.targets() * Index{sizeof(Label)}
                                     : shape.design.answers * size_of(shape.type);
  }

  static void fields(auto& self, auto&& visit) {
    visit("shape", self.shape);
    visit("parameters", self.parameters);
    visit("goal", self.goal);
  }
};

std::unique_ptr<Step> cpu_step(const RecordPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const GradientPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const PredictPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const RecordPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const GradientPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const PredictPass& pass, Shard& shard);

}  // namespace orefold::mlp
