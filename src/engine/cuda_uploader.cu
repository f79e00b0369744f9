#include <algorithm>
#include <cstring>

#include "core/transfer.cuh"
#include "data/encoding.hpp"
#include "engine/cuda_uploader.cuh"

namespace orefold::gpu {
namespace {

static_assert(max_columns * sizeof(double) <= slot_bytes, "a row must fit in a pinned slot");

Scalar uploaded_type(const Schema& schema) {
  return Encoding{}.output_type(schema.type);
}

Index value_bytes(const Schema& schema) {
  return schema.place == host ? schema.columns * size_of(uploaded_type(schema)) : 0;
}

}  // namespace

Index RowBuffer::row_bytes(const Schema& schema) {
  return value_bytes(schema) + (schema.weighted ? Index{sizeof(double)} : 0);
}

RowBuffer RowBuffer::allocate(Budget& budget, const Schema& schema, Index rows) {
  RowBuffer row_buffer;
  if (schema.place == host) row_buffer.values = budget.allocate(rows * value_bytes(schema), "the rows");
  if (schema.weighted) row_buffer.weights = budget.allocate(rows * Index{sizeof(double)}, "the weights");
  wait();  // The allocations must finish, as the upload's own streams are about to use them.
  return row_buffer;
}

DeviceRows RowBuffer::rows(const Schema& schema, Index first, Index count) const {
  const Matrix uploaded{values.data() + first * value_bytes(schema),
                        uploaded_type(schema),
                        count,
                        schema.columns,
                        schema.columns,
                        1,
                        values.place()};
  return {uploaded, weights ? weights.data<double>() + first : nullptr};
}

RowUploader::RowUploader(Context& context, Place gpu, Source& source, Index block_rows, Index granule,
                         const RowBuffer* kept)
    : context_(context), gpu_(gpu), schema_(source.schema()), block_rows_(block_rows), kept_(kept) {
  const Index window = std::max<Index>(source.window_rows(context.budget(host)) / granule, 1) * granule;
  if (!source.is_resident()) block_rows_ = std::min(block_rows, window);
  if (kept == nullptr) {
    for (RowBuffer& buffer : buffers_) buffer = RowBuffer::allocate(context.budget(gpu), schema_, block_rows_);
  }
  reader_ = source.read(context, window);
}

DeviceRows RowUploader::next() {
  if (used_ == window_rows_) {
    window_rows_ = reader_->advance();  // A stream reads here, while the kernels work on the last block.
    used_ = 0;
  }
  const Index count = std::min(block_rows_, window_rows_ - used_);
  if (count == 0) return {};
  std::swap(buffers_[0], buffers_[1]);
  const RowBuffer& row_buffer = kept_ != nullptr ? *kept_ : buffers_[0];
  const Index at = kept_ != nullptr ? sent_ : 0;
  send(row_buffer, at, count);
  DeviceRows rows = row_buffer.rows(schema_, at, count);
  if (schema_.place != host) rows.values = reader_->values(used_, count, nullptr);
  used_ += count;
  sent_ += count;
  return rows;
}

void RowUploader::send(const RowBuffer& row_buffer, Index at, Index count) const {
  const auto pack_values = [&](Index first, Index rows, std::byte* slot) {
    // One lane pages the last window out, and the others take its share of the rows.
    if (used_ + first == 0 && !reader_->is_stream()) reader_->read_ahead();
    const Matrix values = reader_->values(used_ + first, rows, slot);
    if (values.data != slot) encode_rows(values, {}, slot);
  };
  const auto pack_weights = [&](Index first, Index rows, std::byte* slot) {
    const void* weights = reader_->weights(used_ + first, rows, reinterpret_cast<double*>(slot));
    if (weights != slot) std::memcpy(slot, weights, rows * sizeof(double));
  };
  const Index bytes = value_bytes(schema_);
  if (row_buffer.values)
    upload(context_.pool(), gpu_, row_buffer.values.data() + at * bytes, count, bytes, pack_values);
  if (row_buffer.weights) upload(context_.pool(), gpu_, row_buffer.weights.data() + at * 8, count, 8, pack_weights);
}

}  // namespace orefold::gpu
