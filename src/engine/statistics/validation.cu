#include "core/cuda.cuh"
#include "engine/statistics/validation.hpp"
#include "kernels/magnitudes.hpp"

namespace orefold {
namespace {

constexpr int loads_in_flight = 8;

__device__ void keep_minimum(Index* minimum, Index value) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2) {
    value = min(value, __shfl_xor_sync(gpu::all_lanes, value, distance));
  }
  if (gpu::lane() == 0 && value != ValidationPass::untouched) atomicMin(reinterpret_cast<long long*>(minimum), value);
}

template <class T>
__global__ void examine(const T* __restrict__ numbers, Index count, Index first_index, AllowedValues allowed,
                        Index* found) {
  MagnitudeBits<T> magnitudes;
  const Index step = gpu::item_step();
  for (Index first = gpu::first_item(); first < count; first += loads_in_flight * step) {
    T batch[loads_in_flight];
#pragma unroll
    for (int slot = 0; slot < loads_in_flight; ++slot) {
      batch[slot] = first + slot * step < count ? numbers[first + slot * step] : T{};
    }
    for (const T number : batch) magnitudes.add(number);
  }
  Index bad = ValidationPass::untouched;
  const bool has_missing = is_missing(magnitudes.largest());
  if (!allowed.negative || !(magnitudes.largest() <= allowed.most)) {
    magnitudes = {};
    for (Index index = gpu::first_item(); index < count && bad == ValidationPass::untouched; index += step) {
      const T number = numbers[index];
      if (!allowed.has(number)) bad = first_index + index;
      if (!is_missing(number)) magnitudes.add(number);
    }
  }
  keep_minimum(found + ValidationPass::any_missing, has_missing ? 0 : ValidationPass::untouched);
  const double largest = magnitudes.largest();
  const double smallest = magnitudes.smallest();
  keep_minimum(found + ValidationPass::first_bad, bad);
  keep_minimum(found + ValidationPass::smallest, smallest > 0 ? bits_as<Index>(smallest) : ValidationPass::untouched);
  keep_minimum(found + ValidationPass::negated_largest, -bits_as<Index>(fabs(largest)));
}

class CudaValidation final : public Step {
 public:
  CudaValidation(const ValidationPass& pass, Shard& shard)
      : allowed_(pass.allowed),
        context_(shard.context()),
        found_(gpu::to_device(shard.budget(), std::vector<Minimum>(size), "the range of the values")) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    run(block.entries.values, block.entries.count, 0, false);
    block.visit(
        [&](const auto* values) { run(values, block.rows * block.columns, block.first_row * block.columns, false); });
    if (block.weights != nullptr) run(block.weights, block.rows, block.first_row, true);
  }

  void finish(Reduction& reduction) override {
    reduction.get<Minima>().assign(context_, gpu::to_host(found_.data<Minimum>(), size));
  }

 private:
  using Minimum = Min<Index>::State;
  static constexpr Index size = 2 * ValidationPass::statistic_count;

  template <class T>
  void run(const T* numbers, Index count, Index first_index, bool are_weights) {
    gpu::launch(examine<T>, gpu::grid_for(divide_up(count, loads_in_flight)), numbers, count, first_index,
                are_weights ? allowed_weights : allowed_,
                found_.data<Index>() + (are_weights ? ValidationPass::statistic_count : 0));
  }

  AllowedValues allowed_;
  Context& context_;
  Buffer found_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const ValidationPass& pass, Shard& shard) {
  return std::make_unique<CudaValidation>(pass, shard);
}

}  // namespace orefold
