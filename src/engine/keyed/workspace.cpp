#include "engine/keyed/workspace.hpp"

#include "core/gpu.hpp"

namespace orefold::keyed {
namespace {

/// Returns the room that is left for what no buffer counts: the pieces' descriptions, the threads and the input's
/// reader.
Index uncounted_bytes(Place place, const Budget& budget) {
  return place == host ? std::min(budget.limit() / 4, Index{64} << 20) : 0;
}

}  // namespace

Index lay_out(Piece& piece, bool whole_bytes) {
  piece.columns.clear();
  Index words = 0;
  for (const IntegerRange& range : piece.ranges) {
    const int shift = range.varying != 0 ? std::countr_zero(range.varying) : 0;
    auto bits = static_cast<unsigned>(std::bit_width(range.spread() >> shift));
    if (whole_bytes && bits > 0) bits = std::max(std::bit_ceil(bits), 8U);
    piece.columns.push_back(
        {nullptr, 64 * words, bits, range.least, static_cast<std::uint8_t>(bits), static_cast<std::uint8_t>(shift)});
    words += divide_up(piece.size * bits, 64);
  }
  return 8 * (words + 1);
}

Workspace::Workspace(Context& context, std::function<Index(Place)> held)
    : context_(context), held_(std::move(held)), on_host_(cpu_vectors(context)) {
  add_quota(host);
}

Workspace::Workspace(const Workspace& whole, int member)
    : context_(whole.device_group_->context(member)),
      place_(whole.device_group_->place(member)),
      on_host_(cpu_vectors(context_)),
      on_gpu_(place_ == host ? nullptr : cuda_vectors(context_, place_)),
      storage_(whole.storage_) {}

void Workspace::add_quota(Place place) {
  if (storage_->quotas.contains(place)) return;
  Budget& budget = context_.budget(place);
  // What was kept under a higher limit is like the caller's own arrays: it must not make every call fail.
  const Index earlier = std::min(held_ ? held_(place) : 0, budget.available() / 2);
  const Index taken = std::min(earlier + uncounted_bytes(place, budget), budget.available() / 2);
  storage_->quotas.emplace(place,
                           PieceQuota{{place, budget.limit() / 2 - taken}, budget.reserve(taken, "what is kept")});
}

void Workspace::move_to(std::span<const Place> places) {
  device_group_ = places.size() > 1 ? std::make_unique<DeviceGroup>(context_, places) : nullptr;
  for (const Place place : places) add_quota(place);
  const Place place = places.front();
  if (place == place_) return;
  on_gpu_.reset();
  place_ = host;
  if (place == host) return;
  on_gpu_ = cuda_vectors(context_, place);
  place_ = place;
}

void Workspace::on_each_device(const std::function<void(Workspace&, DeviceShare)>& task) {
  if (!device_group_) return task(*this, {});
  // Members that share a device divide its memory before any of them takes some.
  std::map<Place, int> members_on;
  for (int member = 0; member < devices(); ++member) ++members_on[device_group_->place(member)];
  std::map<Place, Index> room;
  for (const auto& [place, count] : members_on) room[place] = work_bytes_at(place) / count;
  if (place_ != host) gpu::wait_for_all(place_);  // The members have streams of their own.
  device_group_->run([&](int member) {
    Workspace own(*this, member);
    own.most_work_bytes_ = room.at(own.place_);
    task(own, {member, devices()});
  });
}

Index Workspace::work_bytes_at(Place place) const {
  const Index available = context_.budget(place).available();
  const Index promised = storage_->quotas.at(place).room.available();
  return std::max(available - promised, available / 4) / 4 * 3;
}

Piece Workspace::make_piece(Vectors& vectors, std::span<const Values> columns, Index size, bool whole_bytes) {
  Piece piece{size, {}, vectors.ranges(columns, size), nullptr};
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

void Workspace::open_each(std::span<const Piece> pieces, DeviceShare share,
                          const std::function<void(Index, const OpenPiece&, Vectors&)>& task) {
  vectors().for_each(std::ssize(pieces), [&](Index number, Vectors& own) {
    if (share.has(number)) task(number, open(pieces[number], place_), own);
  });
}

bool Workspace::keep_if_room(Blob& blob, const Blob::Memory& memory) {
  const std::scoped_lock lock(storage_->mutex);
  Budget& room = storage_->quotas.at(memory->place()).room;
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
  const gpu::DeviceGuard selection(on_gpu.place());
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
  Storage& storage = *storage_;
  std::unique_lock lock(storage.mutex);
  // A file's space is freed only with its last piece, so there are several files. Their sizes grow, so there are few.
  if (!storage.file || storage.file_bytes > std::max<Index>(storage.spilled_bytes / 16, Index{64} << 20)) {
    storage.file = std::make_shared<TemporaryFile>();
    storage.file_bytes = 0;
  }
  const std::shared_ptr<const TemporaryFile> file = storage.file;
  const Index offset = std::exchange(storage.file_bytes, storage.file_bytes + bytes);
  storage.spilled_bytes += bytes;
  lock.unlock();
  file->write(offset, memory.data(), bytes);
  return std::make_shared<Blob>(bytes, [=](Word* out) { file->read(offset, out, bytes); });
}

}  // namespace orefold::keyed
