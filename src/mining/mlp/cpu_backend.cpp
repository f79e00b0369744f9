// Threads divide a sweep by rows, and the gradient and the update by parameters. So no sum is shared between two.

#include <algorithm>

#include "kernels/cpu/kernels.hpp"
#include "mining/mlp/engine.hpp"

namespace orefold::mlp {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(Context& context, const Shape& shape, bool is_shared)
      : context_(context), is_shared_(is_shared), layers_(shape.layers()) {
    const NetworkKernels& all = *cpu_kernels(context.instruction_set()).networks;
    kernels_ = shape.type == Scalar::float32 ? all.floats : all.doubles;
    constexpr Index most_bytes = Index{4} << 20;
    const Index affordable = most_bytes / (shape.tile_lines() * size_of(shape.type));
    span_rows_ = round_up(std::clamp<Index>(affordable, 1, 512), tile_rows());
    // The tallies come first, as they are sometimes all that is wanted.
    for (Index layer = std::ssize(layers_) - 1; layer >= 0; --layer) {
      for (Index unit = 0; unit < layers_[layer].units; unit += NetworkKernels::unit_group) {
        groups_.push_back({layer, unit});
      }
    }
  }

  Index tile_rows() const override { return kernels_.tile_rows; }
  Index span_rows() const override { return span_rows_; }

  void sweep(const NetworkView& network, const Examples& examples, Goal goal, bool adds) override {
    if (is_shared_) context_.poll();
    const Index tiles = divide_up(examples.count, tile_rows());
    const Index work = tiles * tile_rows() * network.size;
    workers_ = is_shared_ ? context_.workers_for(work / least_work) : 1;
    run(tiles, [&](Index tile) { kernels_.sweep(network, examples, goal, tile); });
    if (goal != Goal::gradient && goal != Goal::tallies) return;
    run(goal == Goal::gradient ? std::ssize(groups_) : 1, [&](Index number) {
      kernels_.add_gradients(network, layers_[groups_[number].layer], groups_[number].first_unit, tiles, adds);
    });
  }

  void update(const NetworkView& network, const Update& update) override {
    constexpr Index length = 4096;
    for (Index tally = 0; tally < tally_count; ++tally) network.totals[tally] += network.sums[network.size + tally];
    if (network.sums[network.size + weight_tally] == 0) return;
    run(divide_up(network.size, length), [&](Index part) {
      kernels_.update(network, update, part * length, std::min((part + 1) * length, network.size));
    });
  }

 private:
  /// For a thread, in multiply-adds going forwards. Less would not repay waking it, and moving tiles between caches.
  static constexpr Index least_work = Index{1} << 20;

  struct Group {
    Index layer;
    Index first_unit;
  };

  template <class Task>
  void run(Index count, const Task& task) {
    if (workers_ > 1) return context_.pool().run(count, workers_, [&](Index number, int /*worker*/) { task(number); });
    for (Index number = 0; number < count; ++number) task(number);
  }

  Context& context_;
  bool is_shared_;
  std::vector<Layer> layers_;
  NetworkKernels::Of kernels_{};
  Index span_rows_ = 0;
  std::vector<Group> groups_;
  int workers_ = 1;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(Context& context, const Shape& shape, bool is_shared) {
  return std::make_unique<CpuBackend>(context, shape, is_shared);
}

}  // namespace orefold::mlp
