#include <algorithm>
#include <optional>

#include "kernels/cpu/kernels.hpp"
#include "mining/mlp/entry_buffer.hpp"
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

/// One worker's network. It collects rows until they fill a span, so the pieces in which they come change no sum.
class GradientWorker {
 public:
  GradientWorker(const GradientPass& pass, Shard& shard, Index most_rows)
      : pass_(pass.records),
        shard_(shard),
        network_(shard.context(), shard.place(), pass_.shape, pass.parameters, {SweepGoal::gradient, most_rows, false}),
        records_(shard.budget().allocate(std::min(most_rows, network_.span_rows()) * pass_.output_bytes(), "records")),
        entries_(shard.budget(), shard.place()) {}

  Index span_rows() const { return network_.span_rows(); }
  bool has_rows() const { return has_sums_ || waiting_ > 0; }

  void take(const Block& block) {
    for (Index first = 0; first < block.rows;) {
      const Block part = block.part(first, std::min(span_rows() - waiting_, block.rows - first), 0);
      record(pass_, shard_, part, records_.data() + waiting_ * pass_.output_bytes());
      first += part.rows;
      waiting_ += part.rows;
      if (part.rows == span_rows()) {
        sweep(part.entries);
        continue;
      }
      if (pass_.shape.is_sparse) entries_.append(part.entries, shard_.place());
      if (waiting_ == span_rows()) sweep_collected();
    }
  }

  /// Returns the sums of the rows that it has taken since the last call.
  std::vector<double> take_sums(Index padded_size) {
    if (waiting_ > 0) sweep_collected();
    has_sums_ = false;
    std::vector<double> sums = network_.sums(padded_size);
    if (std::ranges::all_of(sums, [](double sum) { return std::abs(sum) < 1e200; })) return sums;
    std::ranges::fill(sums, -1e30);
    return sums;
  }

 private:
  void sweep(const Entries& entries) {
    network_.run({records_.data(), pass_.shape.record_size(), {}, 0, std::exchange(waiting_, 0), nullptr, entries},
                 SweepGoal::gradient, std::exchange(has_sums_, true));
  }

  void sweep_collected() {
    sweep(pass_.shape.is_sparse ? entries_.view() : Entries{});
    entries_.clear();
  }

  const RecordPass& pass_;
  const Shard& shard_;
  Network network_;
  Buffer records_;
  EntryBuffer entries_;
  Index waiting_ = 0;  // This many rows have been collected.
  bool has_sums_ = false;
};

/// Returns the number of rows whose gradient the CPU adds to the exact sums at once.
Index gradient_block_rows(const NetworkShape& shape) {
  constexpr Index most_work = Index{1} << 30;  // The limit lets the caller cancel soon.
  // Every weight then takes an exact addition, which only many sparse rows repay.
  const Index wanted = shape.is_sparse ? std::max<Index>(shape.inputs / 8, 2048) : tile_rows_for(shape.inputs, 0);
  return std::min(wanted, round_up(divide_up(most_work, shape.row_work() + stat_count), 64));
}

/// The CPU step of a GradientPass. It adds each block's gradient to the exact sums.
class CpuGradient final : public Step {
 public:
  CpuGradient(const GradientPass& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        block_rows_(gradient_block_rows(pass.records.shape)),
        workers_(shard.context().threads()) {}

  Needs needs() const override {
    const NetworkShape& shape = pass_.records.shape;
    const Index span = std::min(block_rows_, cpu_backend(shard_.context(), shape, false)->span_rows());
    const Index entry_bytes =
        shape.is_sparse ? 24 * divide_up(shard_.entry_count(), std::max<Index>(shard_.rows(), 1)) : 0;
    return {block_rows_,
            33 * pass_.size() + span * (shape.tile_lines() * size_of(shape.type) + shape.record_bytes() + entry_bytes)};
  }

  void process(const Block& block, Reduction& reduction) override {
    std::optional<GradientWorker>& worker = workers_[block.worker];
    if (!worker) worker.emplace(pass_, shard_, block_rows_);
    worker->take(block);
    if (!is_last_piece(block)) return;
    const std::vector<double> sums = worker->take_sums(padded_tile_sums(pass_.size()));
    add_tile(cpu_kernels(shard_.context().instruction_set()), block.worker, sums, reduction);
  }

 private:
  /// A block of sparse rows may come in pieces.
  bool is_last_piece(const Block& block) const {
    const Index end = block.offset + block.rows;
    return !pass_.records.shape.is_sparse || end % block_rows_ == 0 || end == shard_.rows();
  }

  const GradientPass& pass_;
  Shard& shard_;
  Index block_rows_;
  std::vector<std::optional<GradientWorker>> workers_;
};

/// The CUDA step of a GradientPass. It adds up spans in their order, wherever the blocks end.
class CudaGradient final : public Step {
 public:
  CudaGradient(const GradientPass& pass, Shard& shard)
      : size_(pass.size()), worker_(pass, shard, std::max<Index>(shard.rows(), 1)) {}

  Needs needs() const override { return {worker_.span_rows()}; }

  void process(const Block& block, Reduction& /*reduction*/) override { worker_.take(block); }

  void finish(Reduction& reduction) override {
    if (worker_.has_rows()) add_totals(worker_.take_sums(size_), reduction);
  }

 private:
  Index size_;
  GradientWorker worker_;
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
      networks_[block.worker]->run({block.values, block.columns, {}, first, count, block.output, block.entries},
                                   pass_.goal);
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
