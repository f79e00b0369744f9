#include "engine/keyed/workspace.hpp"

#include "core/gpu.hpp"

namespace orefold::keyed {

Index lay_out(Piece& piece, bool whole_bytes) {
  piece.columns.clear();
  Index words = 0;
  for (const Extent& extent : piece.extents) {
    const int shift = extent.varying != 0 ? std::countr_zero(extent.varying) : 0;
    auto bits = static_cast<unsigned>(std::bit_width(extent.spread() >> shift));
    if (whole_bytes && bits > 0) bits = std::max(std::bit_ceil(bits), 8U);
    piece.columns.push_back(
        {nullptr, 64 * words, bits, extent.least, static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(shift)});
    words += divide_up(piece.size * bits, 64);
  }
  return 8 * (words + 1);
}

Workspace::Workspace(Context& context, std::function<Index(Place)> held)
    : context_(context), held_(std::move(held)), on_host_(cpu_vectors(context)) {
  add_shelf(host);
}

void Workspace::add_shelf(Place place) {
  if (shelves_.contains(place)) return;
  Budget& budget = context_.budget(place);
  // What was kept under a higher limit is like the caller's own arrays: it must not make every call fail.
  const Index earlier = std::min(held_ ? held_(place) : 0, budget.available() / 2);
  shelves_.emplace(place, Shelf{{place, budget.limit() / 2 - earlier}, budget.reserve(earlier, "what is kept")});
}

void Workspace::move_to(Place place) {
  if (place == place_) return;
  on_gpu_.reset();
  place_ = host;
  if (place == host) return;
  on_gpu_ = gpu_vectors(context_, place);
  add_shelf(place);
  place_ = place;
}

Index Workspace::work_bytes() const {
  const Index available = budget().available();
  const Index promised = shelves_.at(place_).room.available();
  return std::max(available - promised, available / 4) / 4 * 3;
}

Piece Workspace::make_piece(Vectors& vectors, std::span<const Values> columns, Index size, bool whole_bytes) {
  Piece piece{size, {}, vectors.extents(columns, size), nullptr};
  const Index bytes = lay_out(piece, whole_bytes);
  Buffer memory = budget().allocate(bytes, "cells");
  vectors.clear(memory.data() + bytes - 8, 8);
  for (std::size_t number = 0; number < columns.size(); ++number) {
    const Column& layout = piece.columns[number];
    if (layout.bits > 0) vectors.compress(columns[number], size, layout, memory.data<Word>() + layout.offset / 64);
  }
  piece.blob = store(std::make_shared<Buffer>(std::move(memory)), bytes);
  return piece;
}

OpenPiece Workspace::open(const Piece& piece, Place place) {
  if (!piece.blob) return {piece.columns, nullptr};
  OpenPiece opened{piece.columns, fetch(*piece.blob, place)};
  for (Column& column : opened.columns) column.data = opened.memory->data();
  return opened;
}

bool Workspace::keep_if_room(Blob& blob, const Blob::Memory& memory) {
  const std::scoped_lock lock(mutex_);
  Budget& room = shelves_.at(memory->place()).room;
  const Budget& budget = context_.budget(memory->place());
  if (blob.bytes() > room.available() || budget.available() < headroom_of(budget)) return false;
  blob.keep(memory, room.reserve(blob.bytes(), "cells"));
  return true;
}

Blob::Memory Workspace::fetch(Blob& blob, Place place) {
  if (Blob::Memory kept = blob.copy_at(place)) return kept;
  Blob::Memory memory;
  if (place == host && !blob.is_in_a_file()) {
    memory = to_host(*blob.copy_at(blob.best_place()), blob.bytes());
  } else {
    memory = std::make_shared<Buffer>(context_.budget(place).allocate(blob.bytes(), "cells"));
    if (place == host) blob.read(memory->data<Word>());
    if (place != host) gpu::upload(context_.pool(), place, memory->data(), fetch(blob, host)->data(), blob.bytes());
  }
  keep_if_room(blob, memory);
  return memory;
}

Blob::Memory Workspace::to_host(const Buffer& on_gpu, Index bytes) {
  auto memory = std::make_shared<Buffer>(context_.budget(host).allocate(bytes, "cells"));
  const gpu::Selection selection(on_gpu.place());
  gpu::copy(memory->data(), on_gpu.data(), bytes);
  return memory;
}

std::shared_ptr<Blob> Workspace::store(Blob::Memory memory, Index bytes) {
  auto blob = std::make_shared<Blob>(bytes);
  if (keep_if_room(*blob, memory)) return blob;
  if (memory->place() == host) return spill(*memory, bytes);
  memory = to_host(*memory, bytes);
  return store(std::move(memory), bytes);
}

std::shared_ptr<Blob> Workspace::spill(const Buffer& memory, Index bytes) {
  std::unique_lock lock(mutex_);
  // A file's space returns when its last piece goes, so there are several. Their sizes grow, so there are not many.
  if (!file_ || file_bytes_ > std::max<Index>(spilled_bytes_ / 16, Index{64} << 20)) {
    file_ = std::make_shared<TemporaryFile>();
    file_bytes_ = 0;
  }
  const std::shared_ptr<const TemporaryFile> file = file_;
  const Index offset = std::exchange(file_bytes_, file_bytes_ + bytes);
  spilled_bytes_ += bytes;
  lock.unlock();
  file->write(offset, memory.data(), bytes);
  return std::make_shared<Blob>(bytes, [=](Word* out) { file->read(offset, out, bytes); });
}

}  // namespace orefold::keyed
