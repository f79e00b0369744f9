#include "engine/ragged_sink.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "core/device_copy.hpp"
#include "engine/collector.hpp"

namespace orefold {

void RaggedSink::write(Index first_row, Index rows, const std::byte* output, Place from) {
  std::vector<Index> lengths(rows);
  copy_on(from, lengths.data(), output, rows * Index{sizeof(Index)});
  announced_items_ += std::transform_reduce(lengths.begin(), lengths.end(), Index{0}, std::plus{},
                                            [](Index length) { return std::max<Index>(length, 0); });
  lengths_.write(first_row, rows, output, from);
}

void RaggedSink::write_items(Index first_row, const std::byte* items, Index bytes, Place from) {
  Budget& budget = context_.budget(host);
  std::unique_lock lock(mutex_);
  Chunk chunk{first_row, bytes};
  if (memory_bytes_ + bytes <= budget.limit() / 4) chunk.memory = budget.allocate_if_spare(bytes);
  std::byte* memory = chunk.memory.data();
  const Index offset = chunk.file_offset = file_bytes_;
  if (memory == nullptr && !file_) file_ = std::make_unique<TemporaryFile>();
  (memory != nullptr ? memory_bytes_ : file_bytes_) += bytes;
  chunks_.push_back(std::move(chunk));
  lock.unlock();
  if (memory == nullptr) return write_from(from, items, bytes, *file_, offset);
  ArraySink(context_, memory, host, 1).write(0, bytes, items, from);
}

Index RaggedSink::take_items(Sink& items) {
  constexpr Index usual_piece_bytes = Index{1} << 16;
  std::ranges::sort(chunks_, {}, &Chunk::first_row);
  const Index count = announced_items_.exchange(0);
  if (count * item_bytes_ != memory_bytes_ + file_bytes_)
    throw std::logic_error("a ragged map's lengths do not add up to its items");
  items.expect(count);
  std::vector<std::byte> piece(file_ ? round_up(usual_piece_bytes, item_bytes_) : 0);
  Index written = 0;
  const auto hand_on = [&](const std::byte* data, Index bytes) {
    items.write(written, bytes / item_bytes_, data, host);
    written += bytes / item_bytes_;
  };
  for (Chunk& chunk : chunks_) {
    context_.poll();
    if (chunk.memory) hand_on(chunk.memory.data(), chunk.bytes);
    for (Index done = 0; !chunk.memory && done < chunk.bytes; done += std::ssize(piece)) {
      const Index bytes = std::min(std::ssize(piece), chunk.bytes - done);
      file_->read(chunk.file_offset + done, piece.data(), bytes);
      hand_on(piece.data(), bytes);
    }
    chunk.memory = {};
  }
  chunks_.clear();
  memory_bytes_ = file_bytes_ = 0;
  return written;
}

}  // namespace orefold
