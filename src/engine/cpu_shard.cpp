#include <algorithm>
#include <optional>

#include "engine/shard.hpp"

namespace orefold {
namespace {

/// What one thread owns during a pass. Aligned, so that no two share a cache line.
struct alignas(64) Worker {
  std::optional<Reduction> reduction;
  Buffer rows;
  Buffer output;
};

class CpuShard final : public Shard {
 public:
  CpuShard(Context& context, const Table& table, Index first_row, bool reread)
      : Shard(context, table, first_row, host), reread_(reread) {}

  Reduction run(const Pass& pass, Sink* sink) override {
    if (reread_ && !reads_in_place() && !copy_) {
      copy_ = budget().allocate_if_spare(rows() * row_bytes());
      copy_is_filled_ = false;
    }
    const std::unique_ptr<Step> step = pass.start(*this, host);
    const Index length = step->block_rows() > 0 ? step->block_rows() : block_rows(pass);
    const Index blocks = divide_up(rows(), length);
    const Index longest = std::min(length, rows());
    Reduction result = pass.reduction(columns());
    std::vector<Worker> workers(worker_count(result));
    spent_.resize(workers.size());
    context().pool().run(blocks, static_cast<int>(workers.size()), [&](Index index, int number) {
      if (number == 0) context().poll(static_cast<double>(index) / static_cast<double>(blocks));
      Worker& worker = workers[number];
      if (!worker.reduction) equip(worker, pass, longest, spent_[number]);
      const Block block = read(index * length, std::min(length, rows() - index * length), worker, number);
      step->process(block, *worker.reduction);
      if (sink != nullptr) sink->write(block.first_row, block.rows, block.output, host);
    });
    copy_is_filled_ = static_cast<bool>(copy_);
    merge(workers, result);
    step->finish(result);
    return result;
  }

  Gathered gather(std::span<const Index> rows) override {
    const Buffer values = budget().allocate(std::ssize(rows) * row_bytes(), "gathered rows");
    std::byte* next = values.data();
    for (const Index row : rows) {
      encode_rows(slice(table().values, row - first_row(), 1), encoding(), next);
      next += row_bytes();
    }
    return gathered(rows, values.data());
  }

  void drop_caches() override {
    Shard::drop_caches();
    copy_ = {};
    spent_.clear();
  }

 private:
  bool reads_in_place() const { return encoding().is_identity() && is_plain(table().values); }

  /// Enough blocks to balance the threads, each worth waking one for, and each short enough to stay in the core's
  /// cache and to let the caller cancel.
  Index block_rows(const Pass& pass) const {
    constexpr Index least_work = Index{1} << 21;
    constexpr Index most_work = Index{1} << 28;
    constexpr Index most_bytes = Index{1} << 18;
    constexpr Index row_overhead = 256;
    const Index work = row_overhead + columns() * pass.work_per_value();
    const Index balanced = std::max(rows() / (Index{8} * context().threads()), least_work / work);
    const Index length = std::min({balanced, most_work / work, most_bytes / (row_bytes() + pass.output_bytes())});
    // Whole batches for the filter, unless the rows' output alone is large.
    const Index unit = pass.output_bytes() > 4096 ? 8 : filter_batch;
    return round_up(std::max<Index>(length, 1), unit);
  }

  /// Each worker has a replica of the reduction, so there are fewer of them where memory is short.
  Index worker_count(Reduction& reduction) const {
    return std::clamp<Index>(budget().available() / 2 / (reduction.usual_bytes() + 1), 1, context().threads());
  }

  void equip(Worker& worker, const Pass& pass, Index length, Reduction& spent) const {
    if (!reads_in_place() && !copy_) worker.rows = budget().allocate(length * row_bytes(), "a block of rows");
    if (pass.output_bytes() > 0) worker.output = budget().allocate(length * pass.output_bytes(), "a block of output");
    worker.reduction = pass.reduction(columns());
    worker.reduction->reuse(spent);
  }

  Block read(Index offset, Index count, const Worker& worker, int number) const {
    const Matrix source = slice(table().values, offset, count);
    const void* values = source.data;
    if (!reads_in_place()) {
      std::byte* encoded = copy_ ? copy_.data() + offset * row_bytes() : worker.rows.data();
      if (!copy_ || !copy_is_filled_) encode_rows(source, encoding(), encoded);
      values = encoded;
    }
    const double* weights = table().weights.empty() ? nullptr : &table().weights[offset];
    return {values, type(), count, columns(), offset, first_row() + offset, weights, worker.output.data(), number};
  }

  void merge(std::vector<Worker>& workers, Reduction& result) {
    std::vector<Reduction*> replicas;
    for (Worker& worker : workers) {
      if (worker.reduction) replicas.push_back(&*worker.reduction);
    }
    result.merge(context(), replicas);
    for (std::size_t number = 0; number < workers.size(); ++number) {
      if (std::optional<Reduction>& replica = workers[number].reduction) spent_[number] = std::move(*replica);
    }
  }

  std::vector<Reduction> spent_;  // Each worker's emptied replica from the last pass.
  bool reread_;
  Buffer copy_;  // The encoded rows, if the source is not plain and there is room. Otherwise each pass encodes anew.
  bool copy_is_filled_ = false;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cpu_shard(Context& context, const Table& table, Index first_row, bool reread) {
  return std::make_unique<CpuShard>(context, table, first_row, reread);
}

}  // namespace orefold
