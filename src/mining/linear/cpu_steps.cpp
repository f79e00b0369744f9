#include <array>
#include <cmath>
#include <optional>

#include "mining/linear/cpu_tile.hpp"
#include "mining/linear/passes.hpp"

namespace orefold::linear {
namespace {

/// One thread's tile, its sums in the layout of the kernels, and then those of a block as the pass lays them out.
struct TileWorker {
  RowTile tile;
  HostArray<double> products;
  HostArray<double> sums;
};

/// A step that sums each block's rows a tile at a time, and adds that to the exact sums.
class TiledSumStep : public Step {
 public:
  Needs needs() const override {
    const Index columns = map_.stride > 0 ? map_.view.numbers + map_.view.categorical : map_.view.outputs;
    const Index rows = std::min(std::max<Index>(4096, size_ / columns), (Index{1} << 21) / columns);
    return {round_up(std::max<Index>(rows, 1), 64), map_.tile_bytes() + 8 * (product_count_ + size_)};
  }

  void process(const Block& block, Reduction& reduction) override {
    std::optional<TileWorker>& worker = workers_[block.worker];
    if (!worker) {
      worker.emplace(RowTile(map_), zeros_in(map_.budget, product_count_),
                     zeros_in(map_.budget, padded_tile_sums(size_ + 1)));
    }
    std::ranges::fill(worker->products, 0.0);
    std::ranges::fill(worker->sums, 0.0);
    for (Index first = 0; first < block.rows; first += worker->tile.rows()) {
      worker->tile.load(block, first);
      add(block, first, *worker);
    }
    lay_out(*worker);
    flag_overflow(worker->sums, size_);
    add_tile(map_.kernels, block.worker, worker->sums, reduction);
  }

 protected:
  TiledSumStep(const LinearMap& map, Shard& shard, bool is_for_gram, Index size)
      : map_(map, shard, is_for_gram), size_(size), workers_(shard.context().threads()) {}

  /// Adds the tile, whose rows are the block's from `first` on.
  virtual void add(const Block& block, Index first, TileWorker& worker) const = 0;
  virtual void lay_out(TileWorker& worker) const = 0;

  CpuMap map_;
  Index product_count_ = 0;

 private:
  Index size_;
  std::vector<std::optional<TileWorker>> workers_;
};

/// The CPU step of a GramPass. Each row is multiplied by the root of its weight, so that one tile serves as both
/// factors.
class CpuGram final : public TiledSumStep {
 public:
  CpuGram(const GramPass& pass, Shard& shard)
      : TiledSumStep(pass.map, shard, true, pass.size()),
        pass_(pass),
        padded_(round_up(pass.width(), product_padding)) {
    product_count_ = padded_ * padded_;
  }

 private:
  void add(const Block& block, Index first, TileWorker& worker) const override {
    const RowTile& tile = worker.tile;
    double* values = pass_.multiplies_outputs() ? tile.outputs() : tile.inputs();
    const Index stride = pass_.multiplies_outputs() ? map_.output_stride : map_.stride;
    for (Index row = 0; row < tile.rows() && (block.weights != nullptr || pass_.has_curvature()); ++row) {
      double weight = weight_of(block, first + row, host_arrays(pass_.class_weights));
      if (pass_.has_curvature()) weight *= pass_.scores.curvature(tile.outputs(row), map_.view.outputs);
      const double root = std::sqrt(weight);
      for (double& value : std::span(values + row * stride, pass_.width())) value *= root;
    }
    map_.kernels.linear->add_product(
        {values, 1, stride, values, stride, worker.products.data(), padded_, padded_, padded_, tile.rows(), true});
  }

  void lay_out(TileWorker& worker) const override {
    double* next = worker.sums.data();
    for (Index row = 0; row < pass_.width(); ++row)
      next = std::copy_n(&worker.products[row * padded_ + row], pass_.width() - row, next);
  }

  const GramPass& pass_;
  Index padded_;
};

/// The CPU step of a SlopePass.
class CpuSlopes final : public TiledSumStep {
 public:
  CpuSlopes(const SlopePass& pass, Shard& shard) : TiledSumStep(pass.map, shard, false, pass.size()), pass_(pass) {
    product_count_ = pass.map.outputs * map_.stride;
  }

 private:
  void add(const Block& block, Index first, TileWorker& worker) const override {
    const RowTile& tile = worker.tile;
    const Index outputs = map_.view.outputs;
    double* totals = worker.sums.data() + pass_.map.coefficients.size();
    if (pass_.is_logistic)
      outputs == 1 ? add_binary_losses(block, first, tile, totals) : add_losses(block, first, tile, totals);
    for (Index row = 0; row < tile.rows() && !pass_.is_logistic && block.weights != nullptr; ++row) {
      for (double& value : std::span(tile.outputs(row), outputs)) value *= block.weight(first + row);
    }
    for (Index row = 0; row < tile.rows() && map_.view.categorical > 0; ++row) {
      for (Index output = 0; output < outputs; ++output) {
        const double slope = tile.outputs(row)[output];
        for (const Index term : tile.terms(row)) worker.sums[term * outputs + output] += slope;
      }
    }
    map_.kernels.linear->add_product({tile.outputs(), 1, map_.output_stride, tile.inputs(), map_.stride,
                                      worker.products.data(), map_.stride, outputs,
                                      round_up(map_.view.inputs(), product_padding), tile.rows()});
  }

  void add_losses(const Block& block, Index first, const RowTile& tile, double* totals) const {
    for (Index row = 0; row < tile.rows(); ++row) {
      std::array<double, loss_sum_count> own{};
      const double weight = weight_of(block, first + row, host_arrays(pass_.class_weights));
      to_slopes(tile.outputs(row), map_.view.outputs, block.labels[first + row], weight, own.data());
      for (std::size_t sum = 0; sum < own.size(); ++sum) totals[sum] += own[sum];
    }
  }

  /// Does what `add_losses` does for one output, with vector instructions.
  void add_binary_losses(const Block& block, Index first, const RowTile& tile, double* totals) const {
    std::array<double, CpuMap::most_tile_rows> losses;
    std::array<double, loss_sum_count> own{};
    double* slopes = tile.outputs();
    map_.kernels.linear->logistic_terms(slopes, block.labels + first, tile.rows(), losses.data());
    for (Index row = 0; row < tile.rows(); ++row) {
      const double weight = weight_of(block, first + row, host_arrays(pass_.class_weights));
      own[loss_sum] += weight * losses[row];
      own[weight_sum] += weight;
      own[mistakes_sum] += weight * static_cast<double>(std::abs(slopes[row]) >= 0.5);
      slopes[row] *= weight;
    }
    for (std::size_t sum = 0; sum < own.size(); ++sum) totals[sum] += own[sum];
  }

  void lay_out(TileWorker& worker) const override {
    for (Index output = 0; output < map_.view.outputs; ++output) {
      for (Index input = 0; input < map_.view.inputs(); ++input)
        worker.sums[input * map_.view.outputs + output] = worker.products[output * map_.stride + input];
    }
  }

  const SlopePass& pass_;
};

/// The CPU step of a ScorePass.
class CpuScores final : public Step {
 public:
  CpuScores(const ScorePass& pass, Shard& shard)
      : pass_(pass), map_(pass.map, shard, false), tiles_(shard.context().threads()) {}

  Needs needs() const override { return {0, map_.tile_bytes(), map_.stride == 0}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    std::optional<RowTile>& tile = tiles_[block.worker];
    if (!tile) tile.emplace(map_);
    for (Index first = 0; first < block.rows; first += tile->rows()) {
      tile->load(block, first);
      for (Index row = 0; row < tile->rows(); ++row)
        pass_.writer.write(block, first + row, tile->outputs(row), map_.view.outputs);
    }
  }

 private:
  const ScorePass& pass_;
  CpuMap map_;
  std::vector<std::optional<RowTile>> tiles_;
};

}  // namespace

void flag_overflow(std::span<double> sums, Index size) {
  if (std::ranges::all_of(sums.first(size), [](double sum) { return std::abs(sum) < 1e280; })) return;
  std::ranges::fill(sums, 0.0);
  sums[size] = 1;
}

std::unique_ptr<Step> cpu_step(const GramPass& pass, Shard& shard) {
  return std::make_unique<CpuGram>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const SlopePass& pass, Shard& shard) {
  return std::make_unique<CpuSlopes>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const ScorePass& pass, Shard& shard) {
  return std::make_unique<CpuScores>(pass, shard);
}

}  // namespace orefold::linear
