#include <cstring>
#include <optional>

#include "data/encoding.cuh"
#include "engine/cuda_uploader.cuh"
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
  CudaShard(Context& context, std::shared_ptr<Source> rows, Index first_row, Place gpu)
      : Shard(context, std::move(rows), first_row, gpu) {
    const gpu::DeviceGuard selection(gpu);
  }

  Reduction run(const Pass& pass, Sink* sink) override {
    const gpu::DeviceGuard selection(place());
    if (schema().place != host) gpu::wait_for_all(place());  // The owner may still be writing the rows.
    const std::unique_ptr<Step> step = start(pass);
    std::optional<gpu::RowBuffer> row_buffer = allocate_kept_rows();
    Buffer encoding_all = allocate_encoded_copy(row_buffer.has_value());
    const Index granule = std::max<Index>(step->needs().block_rows, 1);
    const Index length = block_rows(pass, granule);
    std::optional<gpu::RowUploader> uploader;
    if (!kept_) uploader.emplace(context(), place(), source(), length, granule, row_buffer ? &*row_buffer : nullptr);
    const Buffer output = budget().allocate(length * pass.output_bytes(), "a block of output");
    Buffer scratch;
    Reduction result = pass.reduction(columns());
    for (Index offset = 0;;) {
      const auto [values, weights] = uploader ? uploader->next() : kept_rows(offset, std::min(length, rows() - offset));
      if (values.rows == 0) break;
      if (offset > 0) gpu::wait();  // Only one block is in flight, so that a cancellation has little to wait for.
      context().poll(known_rows() ? static_cast<double>(offset) / static_cast<double>(rows()) : 0);
      const void* plain = encoded(values, offset, encoding_all, scratch);
      Block block{plain, type(), values.rows, columns(), offset, first_row() + offset, weights, output.data(), 0};
      const Buffer labels = find_labels(block);
      const Buffer marks = drop_rows(values, block);
      step->process(block, result);
      if (sink != nullptr) deliver(block, pass.output_bytes(), *sink);
      offset += values.rows;
    }
    if (row_buffer) kept_ = std::move(row_buffer);
    if (encoding_all) encoded_ = std::move(encoding_all);
    step->finish(result);
    gpu::wait();
    return result;
  }

  GatheredRows gather(std::span<const Index> rows) override {
    if (rows.empty() || (!kept_ && schema().place == host)) return gather_on_host(rows);
    const gpu::DeviceGuard selection(place());
    const Index count = std::ssize(rows);
    std::vector<Index> local(rows.begin(), rows.end());
    for (Index& row : local) row -= first_row();
    const Buffer chosen = gpu::to_device(budget(), local, "row numbers");
    const Matrix values = schema().place != host ? source().table()->values : kept_rows(0, this->rows()).values;
    const std::vector<std::byte> raw = fetch_rows(values, chosen.data<Index>(), count);
    std::vector<double> weights(count, 1);
    if (schema().weighted && kept_) {
      const Matrix all = row_major(kept_->weights.data<double>(), this->rows(), 1, place());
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
    encoded_ = {};
  }

 private:
  const Schema& schema() const { return source().schema(); }

  /// Starts the step. If it lacks memory, the shard drops its caches and kept rows, and tries again.
  std::unique_ptr<Step> start(const Pass& pass) {
    try {
      return pass.start(*this, place());
    } catch (const LimitError&) {
      drop_caches();
      kept_.reset();
      return pass.start(*this, place());
    }
  }

  /// Allocates GPU memory for all the rows, unless they are there already or would leave too little for the passes.
  std::optional<gpu::RowBuffer> allocate_kept_rows() {
    if (kept_ || !known_rows() || rows() * gpu::RowBuffer::row_bytes(schema()) > budget().available() / 4 * 3)
      return {};
    return gpu::RowBuffer::allocate(budget(), schema(), rows());
  }

  /// Allocates an encoded copy if that would save work and fits. Otherwise the buffer is empty.
  Buffer allocate_encoded_copy(bool will_keep_rows) {
    if (encoded_ || !(kept_ || will_keep_rows)) return {};
    const bool plain = schema().place == host || is_plain(source().table()->values);
    return plain && encoding().is_identity() ? Buffer{} : budget().allocate_if_spare(rows() * row_bytes());
  }

  /// Chooses the longest block that is within a tenth of a second of work and a share of the memory that is left.
  Index block_rows(const Pass& pass, Index granule) const {
    constexpr Index most_rows = Index{1} << 26;
    constexpr Index most_work = Index{1} << 41;
    constexpr Index upload_bytes = Index{256} << 20;
    constexpr Index step_bytes_per_row = 48;
    const Index sent_bytes = kept_ ? 0 : gpu::RowBuffer::row_bytes(schema());
    const bool in_place = encoding().is_identity() && (schema().place == host || is_plain(source().table()->values));
    const Index scratch =
        step_bytes_per_row + pass.output_bytes() + 2 * sent_bytes + (in_place || encoded_ ? 0 : row_bytes());
    const Index spare = std::min(budget().available() / 2, Index{4} << 30);
    Index length = std::min({most_rows, most_work / (columns() * pass.work_per_value()), spare / scratch});
    if (sent_bytes > 0) length = std::min(length, upload_bytes / sent_bytes);
    if (length > 1024) length -= length % 1024;
    return std::max<Index>(std::min(length, round_up(known_rows().value_or(length), granule)) / granule, 1) * granule;
  }

  /// Points the block at its labels. Returns the buffer that holds them, if they had to be uploaded.
  Buffer find_labels(Block& block) const {
    if (attached().labels.empty()) return {};
    block.labels = attached().labels.data() + block.offset;
    if (attached().labels_place != host) return {};
    const Index bytes = block.rows * Index{sizeof(Label)};
    Buffer sent = budget().allocate(bytes, "the labels");
    gpu::upload(context().pool(), place(), sent.data(), block.labels, bytes);
    block.labels = sent.data<Label>();
    return sent;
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
    sink.write(block.first_row, block.rows, block.output, place());
  }

  gpu::DeviceRows kept_rows(Index first, Index count) const {
    gpu::DeviceRows rows = kept_->rows(schema(), first, count);
    if (schema().place != host) rows.values = slice(source().table()->values, first, count);
    return rows;
  }

  /// Encodes a block into its part of `all` if that is set, and otherwise into `scratch`, which it allocates.
  const void* encoded(const Matrix& values, Index offset, const Buffer& all, Buffer& scratch) {
    if (encoded_) return encoded_.data() + offset * row_bytes();
    if (!all && encoding().is_identity() && is_plain(values)) return values.data;
    if (!all) {
      scratch = {};
      scratch = budget().allocate(values.rows * row_bytes(), "a block of rows");
    }
    std::byte* out = all ? all.data() + offset * row_bytes() : scratch.data();
    gpu::encode_rows(budget(), values, encoding(), out);
    return out;
  }

  std::vector<std::byte> fetch_rows(const Matrix& values, const Index* chosen, Index count) const {
    const Index items = count * values.columns;
    const Index item_bytes = size_of(values.type);
    const Buffer packed = budget().allocate(items * item_bytes, "gathered rows");
    gpu::launch(gather_rows, gpu::grid_for(items), values, item_bytes, chosen, count, packed.data());
    return gpu::to_host(packed.data(), items * item_bytes);
  }

  std::optional<gpu::RowBuffer> kept_;  // Holds whatever had to come from the host, once all of it has.
  Buffer encoded_;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cuda_shard(Context& context, std::shared_ptr<Source> source, Index first_row,
                                               Place gpu) {
  return std::make_unique<CudaShard>(context, std::move(source), first_row, gpu);
}

}  // namespace orefold
