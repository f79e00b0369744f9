#include "core/transfer.cuh"
#include "data/encoding.cuh"
#include "engine/shard.hpp"

namespace orefold {
namespace {

static_assert(max_columns * sizeof(double) <= gpu::slot_bytes, "a row must fit in a pinned slot");

__global__ void gather_rows(const unsigned* rows, Index words_per_row, const Index* chosen, Index count,
                            Index first_row, unsigned* out) {
  for (Index item = gpu::first_item(); item < count * words_per_row; item += gpu::item_step()) {
    out[item] = rows[(chosen[item / words_per_row] - first_row) * words_per_row + item % words_per_row];
  }
}

/// Rows that stay on a GPU. Rows from the host arrive during the first pass, which works on one block while the
/// next is sent.
class CudaShard final : public Shard {
 public:
  CudaShard(Context& context, const Table& table, Index first_row, Place gpu)
      : Shard(context, table, first_row, gpu), source_(table.values) {
    const gpu::Selection selection(gpu);
    if (source_.place == host) {
      uploaded_ = budget().allocate(rows() * row_bytes(), "the rows");
      source_ = {uploaded_.data(), type(), rows(), columns(), columns(), 1, gpu};
    } else {
      gpu::wait_for_all(gpu);  // The owner may still be writing them.
      arrived_rows_ = rows();
    }
    if (!table.weights.empty()) weights_ = budget().allocate(rows() * Index{sizeof(double)}, "the weights");
    gpu::wait();  // For the allocations, which the upload's own streams are about to use.
    if (weights_) upload(row_major(table.weights.data(), rows(), 1), weights_.data());
  }

  Reduction run(const Pass& pass, Sink* sink) override {
    const gpu::Selection selection(place());
    reserve_encoded();
    const std::unique_ptr<Step> step = pass.start(*this, place());
    const Index length = block_rows(pass);
    const Buffer output = budget().allocate(length * pass.output_bytes(), "a block of output");
    Reduction result = pass.reduction(columns());
    for (Index offset = 0; offset < rows(); offset += length) {
      const Index count = std::min(length, rows() - offset);
      const std::byte* values = ready_rows(offset + count) + offset * row_bytes();
      if (offset > 0) gpu::wait();  // One block in flight, so that a cancellation has little to wait for.
      context().poll(static_cast<double>(offset) / static_cast<double>(rows()));
      const double* weights = weights_ ? weights_.data<double>() + offset : nullptr;
      step->process({values, type(), count, columns(), offset, first_row() + offset, weights, output.data(), 0},
                    result);
      if (sink != nullptr) sink->write(first_row() + offset, count, output.data(), place());
    }
    step->finish(result);
    gpu::wait();
    return result;
  }

  Gathered gather(std::span<const Index> rows) override {
    if (rows.empty()) return gathered(rows, nullptr);
    const gpu::Selection selection(place());
    reserve_encoded();
    const Index count = std::ssize(rows);
    const Index words_per_row = row_bytes() / 4;
    const Buffer chosen = gpu::to_device(budget(), rows, "row numbers");
    const Buffer values = budget().allocate(count * row_bytes(), "gathered rows");
    gpu::launch(gather_rows, gpu::grid_for(count * words_per_row),
                reinterpret_cast<const unsigned*>(ready_rows(this->rows())), words_per_row, chosen.data<Index>(), count,
                first_row(), values.data<unsigned>());
    return gathered(rows, gpu::to_host(values.data(), count * row_bytes()).data());
  }

  void drop_caches() override {
    Shard::drop_caches();
    encoded_ = {};
  }

 private:
  /// As long as possible, but within a tenth of a second of work and a share of the memory that is left.
  Index block_rows(const Pass& pass) const {
    constexpr Index most_rows = Index{1} << 26;
    constexpr Index most_work = Index{1} << 41;
    constexpr Index upload_bytes = Index{256} << 20;
    constexpr Index scratch_bytes_per_row = 32;
    const Index spare = std::min(budget().available() / 2, Index{4} << 30);
    Index length = std::min({most_rows, most_work / (columns() * pass.work_per_value()),
                             spare / (scratch_bytes_per_row + pass.output_bytes())});
    if (arrived_rows_ < rows()) length = std::min(length, upload_bytes / row_bytes());
    if (length > 1024) length -= length % 1024;
    return std::clamp<Index>(length, 1, std::max<Index>(rows(), 1));
  }

  void reserve_encoded() {
    if (encoded_ || (encoding().is_identity() && is_plain(source_))) return;
    encoded_ = budget().allocate(rows() * row_bytes(), "an encoded copy of the rows");
    encoded_rows_ = 0;
  }

  /// Packs a host matrix into plain rows on its way to the GPU.
  void upload(const Matrix& matrix, std::byte* to) const {
    const Encoding unchanged;
    const Index bytes = matrix.columns * size_of(unchanged.output_type(matrix.type));
    gpu::upload(context().pool(), place(), to, matrix.rows, bytes, [&](Index first, Index count, std::byte* slot) {
      encode_rows(slice(matrix, first, count), unchanged, slot);
    });
  }

  /// Brings the rows before `end` to the GPU and encodes them. Returns the first row.
  const std::byte* ready_rows(Index end) {
    if (arrived_rows_ < end) {
      std::byte* to = uploaded_.data() + arrived_rows_ * columns() * size_of(source_.type);
      upload(slice(table().values, arrived_rows_, end - arrived_rows_), to);
      arrived_rows_ = end;
    }
    if (!encoded_) return static_cast<const std::byte*>(source_.data);
    if (encoded_rows_ < end) {
      gpu::encode_rows(budget(), slice(source_, encoded_rows_, end - encoded_rows_), encoding(),
                       encoded_.data() + encoded_rows_ * row_bytes());
      encoded_rows_ = end;
    }
    return encoded_.data();
  }

  Matrix source_;  // On the GPU: the caller's own, or `uploaded_`.
  Buffer uploaded_;
  Index arrived_rows_ = 0;
  Buffer encoded_;
  Index encoded_rows_ = 0;
  Buffer weights_;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cuda_shard(Context& context, const Table& table, Index first_row, Place gpu) {
  return std::make_unique<CudaShard>(context, table, first_row, gpu);
}

}  // namespace orefold
