#include <cstring>
#include <optional>

#include "data/encoding.cuh"
#include "engine/cuda_entries.cuh"
#include "engine/cuda_uploader.cuh"
#include "engine/item_buffer.hpp"
#include "engine/shard.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

__global__ void gather_rows(Matrix values, Index item_bytes, const Index* chosen, Index count, std::byte* out) {
  for (Index item = gpu::first_item(); item < count * values.columns; item += gpu::item_step()) {
    const Index stored =
        chosen[item / values.columns] * values.row_stride + item % values.columns * values.column_stride;
    memcpy(out + item * item_bytes, static_cast<const std::byte*>(values.data) + stored * item_bytes, item_bytes);
  }
}

/// A shard on one GPU. Rows from the host arrive during the first pass, and stay if they fit. Otherwise every pass
/// sends them again.
class CudaShard final : public Shard {
 public:
  CudaShard(Context& context, std::shared_ptr<Source> rows, Index first_row, Place gpu, bool reread)
      : Shard(context, std::move(rows), first_row, gpu), reread_(reread) {
    const gpu::DeviceGuard selection(gpu);
  }

  Reduction run(const Pass& pass, Sink* sink) override {
    const gpu::DeviceGuard selection(place());
    if (schema().place != host) gpu::wait_for_all(place());  // The owner may still be writing the rows.
    RowState* state = row_state_for(pass);
    const std::unique_ptr<Step> step = start(pass);
    if (state != nullptr) state->begin_pass(*pass.row_state());
    Reduction result = pass.reduction(columns());
    process_blocks(pass, *step, state, sink, result);
    if (state != nullptr) state->end_pass();
    step->finish(result);
    gpu::wait();
    return result;
  }

  GatheredRows gather(std::span<const Index> rows) override {
    if (rows.empty() || !(schema().place != host || (kept_ && kept_->values))) return gather_on_host(rows);
    const gpu::DeviceGuard selection(place());
    const Index count = std::ssize(rows);
    std::vector<Index> local(rows.begin(), rows.end());
    for (Index& row : local) row -= first_row();
    const Buffer chosen = gpu::to_device(budget(), local, "row numbers");
    const Matrix values = schema().place != host ? source().table()->values : kept_rows(0, this->rows()).values;
    const std::vector<std::byte> raw = fetch_rows(values, chosen.data<Index>(), count);
    std::vector<double> weights(count, 1);
    if (schema().weighted && kept_) {
      const Matrix all = row_major(kept_->columns[RowColumn::weights].data<double>(), this->rows(), 1, place());
      std::memcpy(weights.data(), fetch_rows(all, chosen.data<Index>(), count).data(), count * sizeof(double));
    } else if (schema().weighted) {
      std::ranges::transform(local, weights.begin(), [all = source().table()->weights](Index row) { return all[row]; });
    }
    // Encoding on the host gives the same bits.
    const Matrix fetched{raw.data(), values.type, count, values.columns, values.columns};
    GatheredRows result = zeroed_rows(count);
    for (Index row = 0; row < count; ++row) store_gathered(slice(fetched, row, 1), weights[row], row, result);
    return result;
  }

  void drop_caches() override {
    Shard::drop_caches();
    if (encoded_ && encoded_->is_resident()) encoded_.reset();
    if (kept_ && !kept_->has_values) kept_.reset();
  }

 private:
  void encoding_changed() override {
    encoded_.reset();
    Shard::encoding_changed();
  }

  const Schema& schema() const { return source().schema(); }

  /// Starts the step. If it lacks memory, the shard frees all that it can, and tries again.
  std::unique_ptr<Step> start(const Pass& pass) {
    try {
      return pass.start(*this);
    } catch (const LimitError&) {
      drop_caches();
      kept_.reset();
      spill_row_state();
      return pass.start(*this);
    }
  }

  void process_blocks(const Pass& pass, Step& step, const RowState* state, Sink* sink, Reduction& result) {
    std::optional<RowStore> filling = allocate_bins();
    std::optional<gpu::RowBuffer> row_buffer = filling ? std::nullopt : allocate_kept_rows();
    if (!filling) filling = allocate_encoded_copy(row_buffer.has_value());
    const Index granule = std::max<Index>(step.needs().block_rows, 1);
    const Index state_scratch_bytes = state != nullptr ? state->scratch_bytes() : 0;
    const Index length = block_rows(pass, granule, state_scratch_bytes);
    std::optional<gpu::RowUploader> uploader;
    if (!kept_)
      uploader.emplace(context(), place(), source(), length, granule, row_buffer ? &*row_buffer : nullptr,
                       needs_values());
    const Buffer output = budget().allocate(length * pass.output_bytes(), "a block of output");
    const Buffer records =
        state_scratch_bytes > 0 ? budget().allocate(length * state_scratch_bytes, "a block of rows") : Buffer{};
    Buffer scratch;
    ItemBuffer items(budget());
    for (Index offset = 0;;) {
      const auto [values, row_columns] =
          uploader ? uploader->next() : kept_rows(offset, std::min(length, rows() - offset));
      if (values.rows == 0) break;
      if (offset > 0) gpu::wait();  // Only one block is in flight, so that a cancellation has little to wait for.
      context().poll(known_rows() ? static_cast<double>(offset) / static_cast<double>(rows()) : 0);
      Block block{values.rows, offset, first_row() + offset, 0, type(), columns()};
      if (block.columns > 0) block.values = encoded(values, offset, filling, scratch);
      block.set_columns(row_columns);
      block.target_count = schema().target_count;
      const Buffer marks = drop_rows(values, block);
      if (state != nullptr) {
        block.state = state->load(offset, block.rows, records.data());
        block.state_bytes = state->row_bytes();
      }
      block.output = output.data();
      items.clear();
      if (pass.item_bytes() > 0) block.items = &items;
      run_step(step, block, pass.output_bytes(), result);
      if (state != nullptr) state->store(offset, block.rows, block.state);
      if (sink != nullptr) deliver(block, pass.output_bytes(), *sink);
      offset += block.rows;
    }
    if (row_buffer) kept_ = std::move(row_buffer);
    if (filling) encoded_ = std::move(filling);
    if (kept_ && !needs_values()) {
      kept_->values = {};
      kept_->has_values = false;
    }
  }

  void run_step(Step& step, const Block& block, Index output_bytes, Reduction& result) {
    const std::optional<EntryArrays> arrays = entry_arrays();
    if (!arrays) return step.process(block, result);
    gpu::for_entries(*this, *arrays, block.offset, block.rows, [&](Index first, const Entries& entries) {
      step.process(block.with_entries(first - block.offset, entries, output_bytes), result);
    });
  }

  /// Bins are kept in place of the values, and not beside them.
  bool needs_values() const { return !(encoded_ && layout() == FeatureLayout::binned); }

  /// Allocates a store for the bins, if the rows are to be binned for the first time.
  std::optional<RowStore> allocate_bins() {
    if (!reread_ || encoded_ || layout() != FeatureLayout::binned || encoding().drops) return {};
    if (rows() * row_bytes() > budget().available() / 2) kept_.reset();
    return RowStore(context(), place(), rows(), row_bytes());
  }

  /// Allocates GPU memory for all the rows, unless they are there already or would leave too little for the passes.
  std::optional<gpu::RowBuffer> allocate_kept_rows() {
    if (kept_ || !known_rows()) return {};
    if (rows() * gpu::RowBuffer::row_bytes(schema(), needs_values()) > budget().available() / 4 * 3) return {};
    return gpu::RowBuffer::allocate(budget(), schema(), rows(), needs_values());
  }

  /// Allocates a copy of the encoded floats, if that would save work and fits.
  std::optional<RowStore> allocate_encoded_copy(bool will_keep_rows) {
    if (encoded_ || layout() != FeatureLayout::dense || !(kept_ || will_keep_rows) || is_used_in_place()) return {};
    return RowStore::resident_if_spare(context(), place(), rows(), row_bytes());
  }

  bool is_used_in_place() const {
    return encoding().is_identity() && (schema().place == host || is_plain(source().table()->values));
  }

  /// Chooses the longest block that is within a tenth of a second of work and a share of the memory that is left.
  Index block_rows(const Pass& pass, Index granule, Index state_bytes) const {
    constexpr Index most_rows = Index{1} << 26;
    constexpr Index most_work = Index{1} << 41;
    constexpr Index upload_bytes = Index{256} << 20;
    constexpr Index step_bytes_per_row = 48;
    const Index sent_bytes = kept_ ? 0 : gpu::RowBuffer::row_bytes(schema(), needs_values());
    const Index encoded_bytes = is_used_in_place() || (encoded_ && encoded_->is_resident()) ? 0 : row_bytes();
    const Index scratch = step_bytes_per_row + pass.output_bytes() + 2 * sent_bytes + encoded_bytes + state_bytes;
    const Index work = std::max<Index>(columns(), 1) * pass.work_per_value();
    const Index spare = std::min(budget().available() / 2, Index{4} << 30);
    Index length = std::min({most_rows, most_work / work, spare / scratch});
    if (sent_bytes > 0) length = std::min(length, upload_bytes / sent_bytes);
    if (length > 1024) length -= length % 1024;
    return std::max<Index>(std::min(length, round_up(known_rows().value_or(length), granule)) / granule, 1) * granule;
  }

  /// Marks the block's dropped rows. Returns the buffer that holds the new weights and the flags.
  Buffer drop_rows(const Matrix& raw, Block& block) const {
    if (!encoding().drops) return {};
    Buffer marks = budget().allocate(block.rows * Index{sizeof(double) + 1}, "a block of rows");
    auto* dropped = reinterpret_cast<std::uint8_t*>(marks.data<double>() + block.rows);
    gpu::mark_dropped(raw, block.weights, dropped, marks.data<double>());
    block.weights = marks.data<double>();
    block.dropped = dropped;
    return marks;
  }

  void deliver(const Block& block, Index row_bytes, Sink& sink) const {
    if (block.dropped != nullptr) gpu::blank_dropped(block.dropped, block.rows, row_bytes, block.output);
    write_block(block, place(), sink);
  }

  gpu::DeviceRows kept_rows(Index first, Index count) const {
    gpu::DeviceRows rows = kept_->rows(schema(), first, count);
    if (schema().place != host) rows.values = slice(source().table()->values, first, count);
    return rows;
  }

  /// Returns a block's encoded features, and keeps them in `filling` if that is set. It allocates `scratch` as needed.
  const void* encoded(const Matrix& values, Index offset, const std::optional<RowStore>& filling, Buffer& scratch) {
    const std::optional<RowStore>& store = encoded_ ? encoded_ : filling;
    if (!store && encoding().is_identity() && is_plain(values)) return values.data;
    if (!store || !store->is_resident()) {
      scratch = {};
      scratch = budget().allocate(values.rows * row_bytes(), "a block of rows");
    }
    if (encoded_) return encoded_->load(offset, values.rows, scratch.data());
    std::byte* out = filling ? filling->address(offset, scratch.data()) : scratch.data();
    gpu::encode_rows(budget(), values, encoding(), out);
    if (filling) filling->store(offset, values.rows, out);
    return out;
  }

  std::vector<std::byte> fetch_rows(const Matrix& values, const Index* chosen, Index count) const {
    const Index items = count * values.columns;
    const Index item_bytes = size_of(values.type);
    const Buffer packed = budget().allocate(items * item_bytes, "gathered rows");
    gpu::launch(gather_rows, gpu::grid_for(items), values, item_bytes, chosen, count, packed.data());
    return gpu::to_host(packed.data(), items * item_bytes);
  }

  bool reread_;
  std::optional<gpu::RowBuffer> kept_;  // Holds whatever had to come from the host, once all of it has.
  std::optional<RowStore> encoded_;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cuda_shard(Context& context, std::shared_ptr<Source> source, Index first_row,
                                               Place gpu, bool reread) {
  return std::make_unique<CudaShard>(context, std::move(source), first_row, gpu, reread);
}

}  // namespace orefold
