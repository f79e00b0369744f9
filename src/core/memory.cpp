#include "core/memory.hpp"

#include <malloc.h>

#include <algorithm>

#include "core/gpu.hpp"
#include "core/host_allocator.hpp"
#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {

void Buffer::Release::operator()(void* memory) const noexcept {
  if (place == host) {
    host_allocator::release(memory);
  } else {
    gpu::release(place, memory);
  }
}

std::vector<double> huge_page_vector(Index count) {
  std::vector<double> room;
  room.reserve(count);
  host_allocator::ask_for_huge_pages(room.data(), count * sizeof(double));
  return room;
}

void return_free_memory() {
  host_allocator::empty_cache();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

std::optional<Reservation> Budget::try_reserve(Index bytes, Index spare_bytes) {
  // Checking and taking are one step, since the threads of several GPUs share the host's budget.
  Index used = *used_;
  do {
    if (bytes > limit_ - used - spare_bytes) return std::nullopt;
  } while (!used_->compare_exchange_weak(used, used + bytes));
  Reservation reservation;
  reservation.used_ = used_;
  reservation.bytes_ = bytes;
  return reservation;
}

Reservation Budget::reserve(Index bytes, std::string_view purpose) {
  require(static_cast<double>(bytes), purpose);
  std::optional<Reservation> reservation = try_reserve(bytes, 0);
  if (!reservation) refuse(static_cast<double>(bytes), purpose);
  return *std::move(reservation);
}

Reservation Budget::reserve_up_to(Index bytes) {
  while (true) {
    if (std::optional<Reservation> taken = try_reserve(std::min(bytes, available()), 0)) return *std::move(taken);
  }
}

Buffer Budget::try_allocate(Index bytes, Index spare_bytes) {
  Buffer buffer;
  std::optional<Reservation> reservation = try_reserve(bytes, spare_bytes);
  if (!reservation) return buffer;
  const Index nonzero = std::max<Index>(bytes, 1);
  void* memory = place_ == host ? host_allocator::allocate(nonzero) : gpu::allocate(place_, nonzero);
  if (memory == nullptr) return buffer;
  buffer.reservation_ = *std::move(reservation);
  buffer.memory_ = {memory, Buffer::Release{place_}};
  return buffer;
}

Buffer Budget::allocate(Index bytes, std::string_view purpose) {
  Buffer buffer = try_allocate(bytes, 0);
  if (!buffer) refuse(static_cast<double>(bytes), purpose);
  return buffer;
}

Buffer Budget::allocate_if_spare(Index bytes) {
  return try_allocate(bytes, bytes);
}

void Budget::require(double bytes, std::string_view purpose) const {
  if (bytes > static_cast<double>(available())) refuse(bytes, purpose);
  // Work that needs much of the limit has no room beside what earlier work has freed, but the process still holds.
  constexpr Index least_worthwhile_bytes = Index{8} << 20;
  if (place_ == host && bytes > static_cast<double>(std::max(limit_ / 4, least_worthwhile_bytes))) return_free_memory();
}

void Budget::refuse(double bytes, std::string_view purpose) const {
  const bool on_host = place_ == host;
  throw LimitError(message("Not enough ", on_host ? "" : "GPU ", "memory for ", purpose, ": ", readable_bytes(bytes),
                           " needed, and ", readable_bytes(static_cast<double>(std::max<Index>(available(), 0))),
                           " left of a limit of ", readable_bytes(static_cast<double>(limit_)),
                           ". Raise memory_limit, or use less data", on_host ? "." : " or the CPU."));
}

}  // namespace orefold
