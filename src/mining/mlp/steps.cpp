#include <algorithm>
#include <optional>

#include "kernels/cpu/kernels.hpp"
#include "mining/mlp/network.hpp"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {
namespace {

void record(const RecordPass& pass, const Shard& shard, const Block& block, void* out) {
  const RecordWriter writer{block, pass.shape.record_size(), pass.weight_scale};
  if (shard.place() != host) return record_on_gpu(writer, out);
  block.visit([&]<class T>(const T* values) {
    T* next = static_cast<T*>(out);
    for (Index row = 0; row < block.rows; ++row) {
      next = std::copy_n(values + row * block.columns, block.columns, next);
      for (Index position = block.columns; position < writer.size; ++position) *next++ = writer.item<T>(row, position);
    }
  });
}

/// One worker's network, with room for the records of one span.
class GradientWorker {
 public:
  GradientWorker(const GradientPass& pass, Shard& shard, Index most_rows)
      : pass_(pass.records),
        shard_(shard),
        network_(shard.context(), shard.place(), pass_.shape, pass.parameters, {SweepGoal::gradient, most_rows, false}),
        records_(shard.budget().allocate(std::min(most_rows, network_.span_rows()) * pass_.output_bytes(), "records")) {
  }

  Index span_rows() const { return network_.span_rows(); }

  std::vector<double> sums() const {
    std::vector<double> sums = network_.sums();
    if (std::ranges::all_of(sums, [](double sum) { return std::abs(sum) < 1e200; })) return sums;
    std::ranges::fill(sums, -1e30);
    return sums;
  }

  void take(const Block& block, bool adds) {
    for (Index first = 0; first < block.rows; first += network_.span_rows()) {
      const Block span = block.part(first, std::min(network_.span_rows(), block.rows - first), 0);
      record(pass_, shard_, span, records_.data());
      network_.run({records_.data(), pass_.shape.record_size(), {}, 0, span.rows}, SweepGoal::gradient,
                   adds || first > 0);
    }
  }

 private:
  const RecordPass& pass_;
  const Shard& shard_;
  Network network_;
  Buffer records_;
};

/// The CPU step of a GradientPass. It adds each block's gradient to the exact sums.
class CpuGradient final : public Step {
 public:
  CpuGradient(const GradientPass& pass, Shard& shard)
      : pass_(pass), shard_(shard), workers_(shard.context().threads()) {}

  Needs needs() const override {
    constexpr Index most_work = Index{1} << 30;  // The limit lets the caller cancel soon.
    const NetworkShape& shape = pass_.records.shape;
    const Index rows = std::min(tile_rows_for(shape.inputs, 0), round_up(divide_up(most_work, pass_.size()), 64));
    const Index span = std::min(rows, cpu_backend(shard_.context(), shape, false)->span_rows());
    return {rows, 33 * pass_.size() + span * (shape.tile_lines() * size_of(shape.type) + shape.record_bytes())};
  }

  void process(const Block& block, Reduction& reduction) override {
    std::optional<GradientWorker>& worker = workers_[block.worker];
    if (!worker) worker.emplace(pass_, shard_, needs().block_rows);
    worker->take(block, false);
    std::vector<double> sums = worker->sums();
    sums.resize(padded_tile_sums(pass_.size()));
    add_tile(cpu_kernels(shard_.context().instruction_set()), block.worker, sums, reduction);
  }

 private:
  const GradientPass& pass_;
  Shard& shard_;
  std::vector<std::optional<GradientWorker>> workers_;
};

/// The CUDA step of a GradientPass. It adds up spans in their order, wherever the blocks end.
class CudaGradient final : public Step {
 public:
  CudaGradient(const GradientPass& pass, Shard& shard) : worker_(pass, shard, std::max<Index>(shard.rows(), 1)) {}

  Needs needs() const override { return {worker_.span_rows()}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    worker_.take(block, std::exchange(has_sums_, true));
  }

  void finish(Reduction& reduction) override {
    if (has_sums_) add_totals(worker_.sums(), reduction);
  }

 private:
  GradientWorker worker_;
  bool has_sums_ = false;
};

/// The step of a PredictPass, on either device.
class PredictStep final : public Step {
 public:
  PredictStep(const PredictPass& pass, Shard& shard)
      : pass_(pass), shard_(shard), networks_(shard.context().threads()) {
    if (shard.place() == host) return;
    length_ = std::max<Index>(std::min(shard.rows(), shard.budget().available() / 4 / row_bytes()), 1);
    start(0);
  }

  Needs needs() const override { return {0, 8 * pass_.parameters.size() + length_ * row_bytes()}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    if (!networks_[block.worker]) start(block.worker);
    for (Index first = 0; first < block.rows; first += length_) {
      const Index count = std::min(length_, block.rows - first);
      networks_[block.worker]->run({block.values, block.columns, {}, first, count, block.output}, pass_.goal);
    }
  }

 private:
  Index row_bytes() const { return pass_.shape.tile_lines() * size_of(pass_.shape.type); }

  void start(int worker) {
    const Network::Usage usage{pass_.goal, length_, false};
    networks_[worker] =
        std::make_unique<Network>(shard_.context(), shard_.place(), pass_.shape, pass_.parameters, usage);
  }

  const PredictPass& pass_;
  Shard& shard_;
  Index length_ = 64;  // This many rows have tiles at once.
  std::vector<std::unique_ptr<Network>> networks_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const RecordPass& pass, Shard& shard) {
  return step_from([&](const Block& block, Reduction& /*reduction*/) { record(pass, shard, block, block.output); });
}

std::unique_ptr<Step> cuda_step(const RecordPass& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const GradientPass& pass, Shard& shard) {
  return std::make_unique<CpuGradient>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const GradientPass& pass, Shard& shard) {
  return std::make_unique<CudaGradient>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const PredictPass& pass, Shard& shard) {
  return std::make_unique<PredictStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const PredictPass& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

}  // namespace orefold::mlp
