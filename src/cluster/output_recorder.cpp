#include "cluster/output_recorder.hpp"

#include "engine/shard_set.hpp"

namespace orefold::cluster {

void OutputRecorder::write(Index first_row, Index rows, const std::byte* output, Place from) {
  record(first_row, rows, output, rows * row_bytes_, from);
}

void OutputRecorder::write_items(Index first_row, const std::byte* items, Index bytes, Place from) {
  record(first_row, 0, items, bytes, from);
}

void OutputRecorder::record(Index first_row, Index rows, const std::byte* data, Index bytes, Place from) {
  const std::scoped_lock lock(mutex_);
  held_.push_back(context_.budget(host).reserve(bytes * copies_in_transit, "the output that a worker sends"));
  first_rows_.push_back(first_row);
  rows_.push_back(rows);
  sizes_.push_back(bytes);
  const Index offset = std::ssize(data_);
  data_.resize(offset + bytes);
  if (bytes > 0) ArraySink(context_, data_.data(), host, 1).write(offset, bytes, data, from);
}

void OutputRecorder::put_in(Archive& reply) const {
  reply.put("first_rows", first_rows_);
  reply.put("rows", rows_);
  reply.put("sizes", sizes_);
  reply.put_bytes("output", data_);
}

void OutputRecorder::replay(const Archive& reply, Sink& sink) {
  const auto first_rows = reply.get<std::vector<Index>>("first_rows");
  const auto rows = reply.get<std::vector<Index>>("rows");
  const std::byte* data = reply.get_bytes("output").data();
  for (std::size_t call = 0; const Index bytes : reply.get<std::vector<Index>>("sizes")) {
    if (rows[call] > 0) sink.write(first_rows[call], rows[call], data, host);
    if (rows[call] == 0) sink.write_items(first_rows[call], data, bytes, host);
    data += bytes;
    ++call;
  }
}

}  // namespace orefold::cluster
