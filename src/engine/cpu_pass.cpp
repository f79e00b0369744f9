#include "engine/cpu_pass.hpp"

#include <algorithm>

#include "kernels/cpu/kernels.hpp"

namespace orefold {
namespace {

/// For planning, where a stream has not ended within its first window.
constexpr double guessed_stream_windows = 32;

}  // namespace

CpuPass::CpuPass(Shard& shard, const Supply& supply, const Pass& pass, Step& step, Sink* sink)
    : shard_(shard),
      context_(shard.context()),
      supply_(supply),
      pass_(pass),
      step_(step),
      sink_(sink),
      rows_(supply.source.known_rows()),
      length_(step.block_rows() > 0 ? step.block_rows() : block_rows()) {}

/// Enough blocks to balance the threads, each worth waking one for, and each short enough to stay in the core's cache
/// and to let the caller cancel.
Index CpuPass::block_rows() const {
  constexpr Index least_work = Index{1} << 21;
  constexpr Index most_work = Index{1} << 28;
  constexpr Index most_bytes = Index{1} << 18;
  constexpr Index row_overhead = 256;
  const Index window = supply_.source.window_rows(context_.budget(host));
  const Index span = supply_.source.is_resident() ? *rows_ : std::min(window, rows_.value_or(window));
  const Index work = row_overhead + shard_.columns() * pass_.work_per_value();
  const Index balanced = std::max(span / (Index{8} * context_.threads()), least_work / work / (span == rows_ ? 1 : 4));
  const Index row_bytes = shard_.columns() * size_of(shard_.type()) + pass_.output_bytes();
  const Index length = std::max<Index>(std::min({balanced, most_work / work, most_bytes / row_bytes}), 1);
  // Whole batches for the filter, unless the rows' output alone is large.
  return std::min(round_up(length, pass_.output_bytes() > 4096 ? 8 : filter_batch), shard_.longest_block());
}

void CpuPass::run(Reduction& reduction, Leftovers& leftovers) {
  const Index usual_blocks = supply_.source.window_rows(context_.budget(host)) / length_;
  const Index window = std::max<Index>(usual_blocks, context_.threads()) * length_;
  const bool is_resident = supply_.source.is_resident();
  reader_ = supply_.source.read(context_, window);
  Index count = reader_->advance();
  only_window_ = is_resident || count < window;
  workers_.resize(std::clamp<Index>(divide_up(count, length_), 1, context_.threads()));
  length_ = std::min(length_, std::max<Index>(count, 1));

  Sharing sharing(context_, reduction, static_cast<int>(workers_.size()), leftovers);
  Index first = sample(sharing, reduction, count);
  const double guess = static_cast<double>(count) * (only_window_ ? 1 : guessed_stream_windows);
  sharing.start(static_cast<double>(first) / (rows_ ? static_cast<double>(*rows_) : guess));
  for (; count > 0; window_start_ += count, count = reader_->advance(), first = 0) {
    process_window(reduction, first, count);
  }
  sharing.finish();
}

/// Returns the number of rows that it has processed.
Index CpuPass::sample(Sharing& sharing, Reduction& reduction, Index window_rows) {
  constexpr Index most_rows = 16384;
  const Index limit = std::min(window_rows, most_rows);
  Index done = 0;
  while (sharing.wants_sample() && done < limit) {
    const Index wanted = step_.block_rows() > 0 ? length_ : std::min(std::max<Index>(done, 16), length_);
    const Index count = std::min(wanted, window_rows - done);
    process(reduction, done, count, 0);
    done += count;
    poll(done);
  }
  return done;
}

void CpuPass::process_window(Reduction& reduction, Index first, Index last) {
  const auto process_block = [&](Index block, int worker) {
    const Index start = first + block * length_;
    process(reduction, start, std::min(length_, last - start), worker);
  };
  const Index blocks = divide_up(last - first, length_);
  const auto workers = static_cast<int>(workers_.size());
  if (reader_->is_stream() && !only_window_) {
    return context_.pool().run_beside(
        blocks, workers, process_block, [&] { reader_->read_ahead(); }, [&] { poll(first); });
  }
  // Asking for a mapped file's next pages does not wait for them, so it is one more task.
  context_.pool().run(blocks + 1, workers, [&](Index task, int worker) {
    if (worker == 0) poll(std::min(first + task * length_, last));
    if (task > 0) return process_block(task - 1, worker);
    if (!reader_->is_stream()) reader_->read_ahead();
  });
}

void CpuPass::process(Reduction& reduction, Index first, Index count, int worker) {
  Worker& own = workers_[worker];
  const Schema& schema = supply_.source.schema();
  const bool in_place = !reader_->is_stream();
  const Index offset = window_start_ + first;
  Block block{nullptr, shard_.type(), count, schema.columns, offset, shard_.first_row() + offset,
              nullptr, nullptr,       worker};

  const Matrix raw = reader_->values(first, count, room(own.raw, in_place ? 0 : schema.columns * size_of(schema.type)));
  block.values = raw.data;
  if (supply_.copy != nullptr || !supply_.encoding.is_identity() || !is_plain(raw)) {
    const Index row_bytes = schema.columns * size_of(block.type);
    std::byte* encoded = supply_.copy != nullptr ? supply_.copy + offset * row_bytes : room(own.encoded, row_bytes);
    encode_rows(raw, supply_.encoding, encoded);
    block.values = encoded;
  }
  if (schema.weighted) {
    block.weights = reader_->weights(first, count, reinterpret_cast<double*>(room(own.weights, in_place ? 0 : 8)));
  }
  block.output = room(own.output, pass_.output_bytes());
  step_.process(block, reduction);
  if (sink_ != nullptr) sink_->write(block.first_row, count, block.output, host);
}

std::byte* CpuPass::room(Buffer& buffer, Index row_bytes) const {
  if (!buffer && row_bytes > 0) buffer = shard_.budget().allocate(length_ * row_bytes, "a block of rows");
  return buffer.data();
}

void CpuPass::poll(Index row) const {
  context_.poll(rows_ ? static_cast<double>(window_start_ + row) / static_cast<double>(*rows_) : 0);
}

}  // namespace orefold
