// Threads divide a sweep by rows, and the gradient and the update by parameters, so no two threads share a sum.

#include <algorithm>

#include "kernels/cpu/kernels.hpp"
#include "mining/mlp/network.hpp"

namespace orefold::mlp {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Context& context, const NetworkShape& shape, bool is_shared)
      : context_(context), is_shared_(is_shared), layers_(shape.layers()), is_used_(shape.sparse_layer().inputs, 1) {
    const NetworkKernels& all = *cpu_kernels(context.instruction_set()).networks;
    kernels_ = shape.type == Scalar::float32 ? all.floats : all.doubles;
    constexpr Index most_bytes = Index{4} << 20;
    const Index affordable = most_bytes / (shape.tile_lines() * size_of(shape.type));
    span_rows_ = round_up(std::clamp<Index>(affordable, 1, 512), tile_rows());
    // The batch statistics come first, as they are sometimes all that is wanted.
    for (Index layer = std::ssize(layers_) - 1; layer >= 0; --layer) {
      for (Index unit = 0; unit < layers_[layer].units; unit += NetworkKernels::unit_group) {
        groups_.push_back({layer, unit});
      }
    }
  }

  Index tile_rows() const override { return kernels_.tile_rows; }
  Index span_rows() const override { return span_rows_; }

  void sweep(const NetworkView& network, const Examples& examples, SweepGoal goal, bool adds) override {
    if (is_shared_) context_.poll();
    const Index tiles = divide_up(examples.count, tile_rows());
    const Index work = tiles * tile_rows() * network.size;
    workers_ = is_shared_ ? context_.workers_for(work / least_work) : 1;
    run(tiles, [&](Index tile) { kernels_.sweep(network, examples, goal, tile); });
    if (goal != SweepGoal::gradient && goal != SweepGoal::stats) return;
    run(goal == SweepGoal::gradient ? std::ssize(groups_) : 1, [&](Index number) {
      kernels_.add_gradients(network, layers_[groups_[number].layer], groups_[number].first_unit, tiles, adds);
    });
    if (goal == SweepGoal::gradient && network.is_sparse()) sum_sparse_gradients(network, examples, adds);
  }

  void update(const NetworkView& network, const UpdateSettings& update) override {
    constexpr Index length = 4096;
    for (Index stat = 0; stat < stat_count; ++stat) network.totals[stat] += network.sums[network.size + stat];
    if (network.sums[network.size + weight_stat] == 0) return;
    run(divide_up(network.size, length), [&](Index part) {
      kernels_.update(network, update, part * length, std::min((part + 1) * length, network.size));
    });
  }

 private:
  /// A thread needs this many forward multiply-adds. Fewer would not repay waking it, and moving tiles between caches.
  static constexpr Index least_work = Index{1} << 20;

  /// Neighbouring units of a layer, whose gradients one task sums.
  struct UnitGroup {
    Index layer;
    Index first_unit;
  };

  /// A task takes a range of the inputs through the rows in order, so the number of tasks changes no sum.
  void sum_sparse_gradients(const NetworkView& network, const Examples& examples, bool adds) {
    const Index inputs = network.sparse.inputs;
    const Index units = layers_.front().units;
    const Index length = divide_up(inputs, workers_ > 1 ? Index{4} * workers_ : 1);
    run(divide_up(inputs, length), [&](Index part) {
      const Index last = std::min((part + 1) * length, inputs);
      for (Index input = part * length; input < last && !adds; ++input) {
        if (std::exchange(is_used_[input], 0) != 0) std::fill_n(network.sums + input * units, units, 0);
      }
      kernels_.add_sparse_gradients(network, examples, part * length, last, is_used_.data());
    });
  }

  template <class Task>
  void run(Index count, const Task& task) {
    if (workers_ > 1) return context_.pool().run(count, workers_, [&](Index number, int /*worker*/) { task(number); });
    for (Index number = 0; number < count; ++number) task(number);
  }

  Context& context_;
  bool is_shared_;
  std::vector<Layer> layers_;
  std::vector<std::uint8_t> is_used_;  // This flags each sparse input whose gradient sums may not be zero.
  NetworkKernels::Typed kernels_{};
  Index span_rows_ = 0;
  std::vector<UnitGroup> groups_;
  int workers_ = 1;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(Context& context, const NetworkShape& shape, bool is_shared) {
  return std::make_unique<CpuBackend>(context, shape, is_shared);
}

}  // namespace orefold::mlp
