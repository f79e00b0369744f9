#include <algorithm>
#include <optional>

#include "core/gpu.hpp"
#include "kernels/cpu/kernels.hpp"
#include "mining/mlp/engine.hpp"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {
namespace {

void record(const RecordPass& pass, const Shard& shard, const Block& block, void* out) {
  Recorder recorder{block, nullptr, pass.shape.record_size(), pass.weight_scale};
  const Index targets = pass.shape.targets();
  if (!pass.shape.classifies()) recorder.targets = &shard.attached().targets[block.offset * targets];
  if (shard.place() != host) {
    const Index bytes = block.rows * targets * Index{sizeof(double)};
    const Buffer sent = recorder.targets != nullptr ? shard.budget().allocate(bytes, "the targets") : Buffer{};
    if (sent) gpu::copy(sent.data(), std::exchange(recorder.targets, sent.data<double>()), bytes);
    return record_on_gpu(recorder, out);
  }
  block.visit([&]<class T>(const T* values) {
    T* next = static_cast<T*>(out);
    for (Index row = 0; row < block.rows; ++row) {
      next = std::copy_n(values + row * block.columns, block.columns, next);
      for (Index position = block.columns; position < recorder.size; ++position)
        *next++ = recorder.item<T>(row, position);
    }
  });
}

/// An engine, and room for the records of one span.
class GradientWorker {
 public:
  GradientWorker(const GradientPass& pass, Shard& shard, Index most_rows)
      : pass_(pass.records),
        shard_(shard),
        engine_(shard.context(), shard.place(), pass_.shape, pass.parameters, {Goal::gradient, most_rows, false}),
        records_(shard.budget().allocate(std::min(most_rows, engine_.span_rows()) * pass_.output_bytes(), "records")) {}

  Index span_rows() const { return engine_.span_rows(); }

  std::vector<double> sums() const {
    std::vector<double> sums = engine_.sums();
    if (std::ranges::all_of(sums, [](double sum) { return std::abs(sum) < 1e200; })) return sums;
    std::ranges::fill(sums, -1e30);
    return sums;
  }

  void take(const Block& block, bool adds) {
    for (Index first = 0; first < block.rows; first += engine_.span_rows()) {
      const Block span = block.part(first, std::min(engine_.span_rows(), block.rows - first), 0);
      record(pass_, shard_, span, records_.data());
      engine_.run({records_.data(), pass_.shape.record_size(), {}, 0, span.rows}, Goal::gradient, adds || first > 0);
    }
  }

 private:
  const RecordPass& pass_;
  const Shard& shard_;
  Engine engine_;
  Buffer records_;
};

class CpuGradient final : public Step {
 public:
  CpuGradient(const GradientPass& pass, Shard& shard)
      : pass_(pass), shard_(shard), workers_(shard.context().threads()) {}

  Needs needs() const override {
    constexpr Index most_work = Index{1} << 30;  // So that the caller can soon cancel.
    const Shape& shape = pass_.records.shape;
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

/// Spans are added up in their order, wherever the blocks end.
class GpuGradient final : public Step {
 public:
  GpuGradient(const GradientPass& pass, Shard& shard) : worker_(pass, shard, std::max<Index>(shard.rows(), 1)) {}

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

class Answering final : public Step {
 public:
  Answering(const AnswerPass& pass, Shard& shard) : pass_(pass), shard_(shard), engines_(shard.context().threads()) {
    if (shard.place() == host) return;
    length_ = std::max<Index>(std::min(shard.rows(), shard.budget().available() / 4 / row_bytes()), 1);
    start(0);
  }

  Needs needs() const override { return {0, 8 * pass_.parameters.size() + length_ * row_bytes()}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    if (!engines_[block.worker]) start(block.worker);
    for (Index first = 0; first < block.rows; first += length_) {
      const Index count = std::min(length_, block.rows - first);
      engines_[block.worker]->run({block.values, block.columns, {}, first, count, block.output}, pass_.goal);
    }
  }

 private:
  Index row_bytes() const { return pass_.shape.tile_lines() * size_of(pass_.shape.type); }

  void start(int worker) {
    const Engine::Use use{pass_.goal, length_, false};
    engines_[worker] = std::make_unique<Engine>(shard_.context(), shard_.place(), pass_.shape, pass_.parameters, use);
  }

  const AnswerPass& pass_;
  Shard& shard_;
  Index length_ = 64;  // The rows that have tiles at once.
  std::vector<std::unique_ptr<Engine>> engines_;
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
  return std::make_unique<GpuGradient>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const AnswerPass& pass, Shard& shard) {
  return std::make_unique<Answering>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const AnswerPass& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

}  // namespace orefold::mlp
