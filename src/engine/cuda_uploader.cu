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

Index RowBuffer::row_bytes(const Schema& schema, bool has_values) {
  return (has_values ? value_bytes(schema) : 0) + schema.column_bytes();
}

RowBuffer RowBuffer::allocate(Budget& budget, const Schema& schema, Index rows, bool has_values) {
  RowBuffer row_buffer;
  row_buffer.has_values = has_values;
  if (has_values && value_bytes(schema) > 0)
    row_buffer.values = budget.allocate(rows * value_bytes(schema), "the rows");
  for (const RowColumn column : row_columns) {
    if (const Index bytes = schema.bytes_of(column))
      row_buffer.columns[column] = budget.allocate(rows * bytes, "the rows");
  }
  wait();  // The allocations must finish, as the upload's own streams are about to use them.
  return row_buffer;
}

DeviceRows RowBuffer::rows(const Schema& schema, Index first, Index count) const {
  const std::byte* uploaded = values ? values.data() + first * value_bytes(schema) : nullptr;
  DeviceRows view{{uploaded, uploaded_type(schema), count, schema.columns, schema.columns, 1, values.place()}};
  for (const RowColumn column : row_columns) {
    if (columns[column]) view.columns[column] = columns[column].data() + first * schema.bytes_of(column);
  }
  return view;
}

RowUploader::RowUploader(Context& context, Place gpu, Source& source, Index block_rows, Index granule,
                         const RowBuffer* kept, bool has_values)
    : context_(context), gpu_(gpu), schema_(source.schema()), block_rows_(block_rows), kept_(kept) {
  Index window = std::max<Index>(source.window_rows(context.budget(host)) / granule, 1) * granule;
  if (source.is_resident()) {
    window = source.count_rows(context);
  } else {
    block_rows_ = std::min(block_rows, window);
  }
  if (kept == nullptr) {
    for (RowBuffer& buffer : buffers_)
      buffer = RowBuffer::allocate(context.budget(gpu), schema_, block_rows_, has_values);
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
  if (row_buffer.values) send_values(row_buffer, at, count);
  for (const RowColumn column : row_columns) {
    if (row_buffer.columns[column]) send_column(column, row_buffer, at, count);
  }
  DeviceRows rows = row_buffer.rows(schema_, at, count);
  if (schema_.place != host) rows.values = reader_->values(used_, count, nullptr);
  used_ += count;
  sent_ += count;
  return rows;
}

void RowUploader::send_values(const RowBuffer& row_buffer, Index at, Index count) const {
  const auto pack = [&](Index first, Index rows, std::byte* slot) {
    // One lane pages the last window out, and the others take its share of the rows.
    if (used_ + first == 0 && !reader_->is_stream()) reader_->read_ahead();
    const Matrix values = reader_->values(used_ + first, rows, slot);
    if (values.data != slot) encode_rows(values, {}, slot);
  };
  const Index bytes = value_bytes(schema_);
  upload(context_.pool(), gpu_, row_buffer.values.data() + at * bytes, count, bytes, pack);
}

void RowUploader::send_column(RowColumn column, const RowBuffer& row_buffer, Index at, Index count) const {
  const Index bytes = schema_.bytes_of(column);
  std::byte* to = row_buffer.columns[column].data() + at * bytes;
  if (schema_.column_places[column] != host) {
    return copy(to, reader_->column(column, used_, count, nullptr), count * bytes);
  }
  upload(context_.pool(), gpu_, to, count, bytes, [&](Index first, Index rows, std::byte* slot) {
    const void* data = reader_->column(column, used_ + first, rows, slot);
    if (data != slot) std::memcpy(slot, data, rows * bytes);
  });
}

}  // namespace orefold::gpu
