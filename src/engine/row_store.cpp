#include "engine/row_store.hpp"

#include "core/device_copy.hpp"
#include "core/gpu.hpp"
#include "engine/collector.hpp"

namespace orefold {

RowStore::RowStore(Context& context, Place place, Index rows, Index row_bytes)
    : RowStore(context, place, rows, row_bytes, context.budget(place).allocate_if_spare(rows * row_bytes)) {
  if (!memory_ && rows > 0) *this = spilled();
}

std::optional<RowStore> RowStore::resident_if_spare(Context& context, Place place, Index rows, Index row_bytes) {
  Buffer memory = context.budget(place).allocate_if_spare(rows * row_bytes);
  if (!memory) return std::nullopt;
  return RowStore(context, place, rows, row_bytes, std::move(memory));
}

RowStore RowStore::spilled() const {
  RowStore store(*context_, place_, rows_, row_bytes_, {});
  if (place_ != host) store.memory_ = context_->budget(host).allocate_if_spare(rows_ * row_bytes_);
  if (!store.memory_) store.file_ = std::make_unique<TemporaryFile>();
  return store;
}

void RowStore::spill() {
  if (!is_resident()) return;
  std::optional<gpu::DeviceGuard> selection;
  if (place_ != host) selection.emplace(place_);
  // Nothing changes until all is written, so a full disk loses no row.
  RowStore moved = spilled();
  moved.write(0, rows_, memory_.data(), place_);
  *this = std::move(moved);
}

std::byte* RowStore::load(Index first, Index count, std::byte* scratch) const {
  if (is_resident()) return address(first, scratch);
  if (place_ == host) {
    read_to_host(first, count, scratch);
  } else if (memory_) {
    gpu::upload(context_->pool(), place_, scratch, memory_.data() + first * row_bytes_, count * row_bytes_);
  } else {
    read_to_gpu(*file_, first * row_bytes_, count * row_bytes_, scratch);
  }
  return scratch;
}

void RowStore::store(Index first, Index count, const std::byte* address) const {
  if (!is_resident()) write(first, count, address, place_);
}

void RowStore::write(Index first, Index count, const std::byte* rows, Place from) const {
  if (file_) return write_from(from, rows, count * row_bytes_, *file_, first * row_bytes_);
  std::optional<gpu::DeviceGuard> selection;
  if (memory_.place() != host) selection.emplace(place_);
  ArraySink(*context_, memory_.data(), memory_.place(), row_bytes_).write(first, count, rows, from);
}

void RowStore::read_to_host(Index first, Index count, std::byte* out) const {
  if (file_) return file_->read(first * row_bytes_, out, count * row_bytes_);
  copy_on(memory_.place(), out, memory_.data() + first * row_bytes_, count * row_bytes_);
}

}  // namespace orefold
