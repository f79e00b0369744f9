#include "engine/cpu_pass.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "kernels/cpu/kernels.hpp"

namespace orefold {
namespace {

/// The planner assumes this many windows for a stream that has not ended within its first.
constexpr double guessed_stream_windows = 32;

}  // namespace

CpuPass::CpuPass(Shard& shard, const PassInput& input, const Pass& pass, Step& step, Sink* sink)
    : shard_(shard),
      context_(shard.context()),
      input_(input),
      pass_(pass),
      step_(step),
      sink_(sink),
      needs_(step.needs()),
      rows_(input.source.known_rows()),
      longest_(needs_.block_rows > 0 ? needs_.block_rows : block_rows()),
      length_(longest_) {}

/// Chooses a block's length. There must be enough blocks to balance the threads, each worth waking one for, and each
/// short enough to stay in the core's cache and to let the caller cancel.
Index CpuPass::block_rows() const {
  constexpr Index least_work = Index{1} << 21;
  constexpr Index most_work = Index{1} << 28;
  constexpr Index most_bytes = Index{1} << 18;
  constexpr Index row_overhead = 256;
  const Index window = input_.source.window_rows(context_.budget(host));
  const Index span = input_.source.is_resident() ? *rows_ : std::min(window, rows_.value_or(window));
  const Index work = row_overhead + std::max<Index>(shard_.columns(), 1) * pass_.work_per_value();
  const Index balanced = std::max(span / (Index{8} * context_.threads()), least_work / work / (span == rows_ ? 1 : 4));
  const Index feature_bytes = std::max<Index>(shard_.columns() * size_of(shard_.type()), 4);
  const Index row_bytes =
      feature_bytes + pass_.output_bytes() + (input_.state != nullptr ? input_.state->row_bytes() : 0);
  const Index length = std::max<Index>(std::min({balanced, most_work / work, most_bytes / row_bytes}), 1);
  // A block holds whole batches for the filter, unless the rows' output alone is large.
  const Index whole = round_up(length, pass_.output_bytes() > 4096 ? 8 : filter_batch);
  const Index in_window = input_.source.is_resident() ? whole : divide_up(window, context_.threads());
  return std::min({whole, in_window, shard_.longest_block()});
}

/// Returns how many blocks are processed at once: one for each thread, unless the step fixes a length of which the
/// memory limit allows fewer.
Index CpuPass::concurrent_blocks() const {
  const Index threads = context_.threads();
  return needs_.block_rows > 0 ? std::clamp<Index>(shard_.longest_block() * threads / length_, 1, threads) : threads;
}

Index CpuPass::worker_count(const Reduction& reduction, Index window_rows) const {
  const Index with_work = needs_.may_be_slow ? window_rows : divide_up(window_rows, length_);
  const Index spare = shard_.budget().available() - reduction.least_bytes(context_.config().technique);
  const Index batch_bytes = std::ssize(reduction.groups()) * detail::batch_updates * 16;
  const std::optional<EntryArrays> entries = shard_.entry_arrays();
  const Index entry_bytes = entries ? entries->scratch_bytes() : 0;
  const Index with_room = spare / 4 / (needs_.worker_bytes + entry_bytes + batch_bytes + 1);
  return std::clamp<Index>(std::min(with_work, with_room), 1, concurrent_blocks());
}

void CpuPass::run(Reduction& reduction, ReusableMemory& reusable, Reservation held) {
  const Index usual_blocks = input_.source.window_rows(context_.budget(host)) / length_;
  const Index window = std::max(usual_blocks, concurrent_blocks()) * length_;
  const bool is_resident = input_.source.is_resident();
  reader_ = input_.source.read(context_, is_resident ? *rows_ : window);
  Index count = reader_->advance();
  held = {};
  only_window_ = is_resident || count < window;
  workers_.resize(worker_count(reduction, count));
  longest_ = length_ = std::min(length_, std::max<Index>(count, 1));

  Sharing sharing(context_, reduction, static_cast<int>(workers_.size()), reusable);
  Index first = sample(sharing, reduction, count);
  sharing.start();
  for (; count > 0; window_start_ += count, count = reader_->advance(), first = 0) {
    process_window(reduction, first, count);
  }
  sharing.finish();
}

/// Processes the first rows on this thread alone, for the planner and to time the step. Returns their number.
Index CpuPass::sample(Sharing& sharing, Reduction& reduction, Index window_rows) {
  constexpr Index timed_rows = 255;
  const double guess = static_cast<double>(window_rows) * (only_window_ ? 1 : guessed_stream_windows);
  const double all_rows = rows_ ? static_cast<double>(*rows_) : guess;
  // The other threads wait meanwhile, so this is a small part of one thread's share.
  const auto affordable = static_cast<Index>(all_rows / 16 / context_.threads());
  const Index limit = std::min({window_rows, Index{16384}, affordable + 1});
  double seconds_per_row = HUGE_VAL;
  Index done = 0;
  while (done < limit && (sharing.wants_sample() || (needs_.may_be_slow && done < timed_rows))) {
    const Index count =
        std::min(needs_.block_rows > 0 ? length_ : std::min({done + 1, length_, limit - done}), window_rows - done);
    sharing.extend_sample(static_cast<double>(done + count) / all_rows);
    const auto start = std::chrono::steady_clock::now();
    process(reduction, done, count, 0);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    // The first block also makes the worker's copies.
    seconds_per_row = std::min(seconds_per_row, elapsed.count() / static_cast<double>(count));
    if (needs_.may_be_slow) length_ = length_for(seconds_per_row, window_rows);
    done += count;
    poll(done);
  }
  return done;
}

Index CpuPass::length_for(double seconds_per_row, Index window_rows) const {
  constexpr double least_seconds = 50e-6;
  constexpr double most_seconds = 5e-3;
  const double balanced = static_cast<double>(window_rows) / (8.0 * context_.threads());
  const double length = std::clamp(balanced, least_seconds / seconds_per_row, most_seconds / seconds_per_row);
  return static_cast<Index>(std::clamp(length, 1.0, static_cast<double>(longest_)));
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
  const Index ahead = reader_->is_stream() || input_.source.is_resident() ? 0 : 1;
  context_.pool().run(ahead + blocks, workers, [&](Index task, int worker) {
    if (worker == 0) poll(std::min(first + task * length_, last));
    if (task < ahead) return reader_->read_ahead();
    process_block(task - ahead, worker);
  });
}

void CpuPass::process(Reduction& reduction, Index first, Index count, int worker) {
  Worker& own = workers_[worker];
  const Index offset = window_start_ + first;
  Block block{count, offset, shard_.first_row() + offset, worker, shard_.type(), shard_.columns()};
  read_columns(first, own, block);
  if (block.columns > 0) read_values(first, own, block);
  if (const RowState* state = input_.state) {
    block.state = state->load(offset, count, scratch(own.state, state->scratch_bytes()));
    block.state_bytes = state->row_bytes();
  }
  block.output = scratch(own.output, pass_.output_bytes());
  if (pass_.item_bytes() > 0) {
    block.items = own.items ? &*own.items : &own.items.emplace(shard_.budget());
    block.items->clear();
  }
  run_step(block, own, reduction);
  if (input_.state != nullptr) input_.state->store(offset, count, block.state);
  if (sink_ != nullptr) deliver(block);
}

void CpuPass::read_columns(Index first, Worker& own, Block& block) const {
  const Schema& schema = input_.source.schema();
  PerColumn<const void*> columns;
  for (const RowColumn column : row_columns) {
    const Index bytes = schema.bytes_of(column);
    if (bytes == 0) continue;
    std::byte* room = scratch(own.columns[column], reader_->is_stream() ? bytes : 0);
    columns[column] = reader_->column(column, first, block.rows, room);
  }
  block.set_columns(columns);
  block.target_count = schema.target_count;
}

void CpuPass::read_values(Index first, Worker& own, Block& block) const {
  if (const RowStore* kept = input_.encoded) {
    block.values = kept->load(block.offset, block.rows, scratch(own.encoded, kept->scratch_bytes()));
    return;
  }
  const Schema& schema = input_.source.schema();
  const Encoding& encoding = shard_.encoding();
  const Index raw_bytes = reader_->is_stream() ? schema.columns * size_of(schema.type) : 0;
  const Matrix raw = reader_->values(first, block.rows, scratch(own.raw, raw_bytes));
  block.values = raw.data;
  if (const RowStore* copy = input_.copy; copy != nullptr || !encoding.is_identity() || !is_plain(raw)) {
    std::byte* encoded = copy != nullptr ? copy->address(block.offset, scratch(own.encoded, copy->scratch_bytes()))
                                         : scratch(own.encoded, block.columns * size_of(block.type));
    encode_rows(raw, encoding, encoded);
    if (copy != nullptr) copy->store(block.offset, block.rows, encoded);
    block.values = encoded;
  }
  if (encoding.drops) drop_rows(raw, own, block);
}

void CpuPass::run_step(const Block& block, Worker& own, Reduction& reduction) const {
  const std::optional<EntryArrays> arrays = shard_.entry_arrays();
  if (!arrays) return step_.process(block, reduction);
  arrays->visit(block.offset, block.rows, shard_.budget(), own.entries, [&](Index first, const Entries& entries) {
    step_.process(block.with_entries(first - block.offset, entries, pass_.output_bytes()), reduction);
  });
}

void CpuPass::deliver(const Block& block) const {
  if (block.dropped != nullptr) blank_dropped(block.dropped, block.rows, pass_.output_bytes(), block.output);
  write_block(block, host, *sink_);
}

void CpuPass::drop_rows(const Matrix& raw, Worker& own, Block& block) const {
  auto* dropped = reinterpret_cast<std::uint8_t*>(scratch(own.dropped, 1));
  auto* weights = reinterpret_cast<double*>(scratch(own.kept_weights, sizeof(double)));
  mark_dropped(raw, block.weights, dropped, weights);
  block.dropped = dropped;
  block.weights = weights;
}

std::byte* CpuPass::scratch(Buffer& buffer, Index row_bytes) const {
  if (!buffer && row_bytes > 0) buffer = shard_.budget().allocate(longest_ * row_bytes, "a block of rows");
  return buffer.data();
}

void CpuPass::poll(Index row) const {
  context_.poll(rows_ ? static_cast<double>(window_start_ + row) / static_cast<double>(*rows_) : 0);
}

}  // namespace orefold
