#include "core/mapping_guard.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdint>

namespace orefold {
namespace {

/// A range of guarded addresses. A signal handler reads it, so it takes no lock. An unused one has a `start` of zero.
struct GuardedRange {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::uintptr_t> end;
};

std::array<GuardedRange, 256> guarded_ranges;
struct sigaction earlier_bus_action;
std::uintptr_t guarded_page_bytes = 0;

/// All that follows the faulting page is beyond the file's end too, so zeros replace it at once.
bool replace_with_zeros(char* fault) {
  const auto address = reinterpret_cast<std::uintptr_t>(fault);
  for (const GuardedRange& range : guarded_ranges) {
    const std::uintptr_t end = range.end;
    if (address < range.start || address >= end) continue;
    const std::uintptr_t within_page = address % guarded_page_bytes;
    return mmap(fault - within_page, end - address + within_page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                -1, 0) != MAP_FAILED;
  }
  return false;
}

/// Any other fault goes to the earlier action, when the instruction is tried again.
void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  if (info->si_code > 0 && replace_with_zeros(static_cast<char*>(info->si_addr))) return;
  sigaction(signal, &earlier_bus_action, nullptr);
  if (info->si_code <= 0) std::raise(signal);  // Another process sent it, so it would not come again.
}

bool install_bus_handler() {
  guarded_page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  struct sigaction action{};
  action.sa_sigaction = on_bus_error;
  action.sa_flags = SA_SIGINFO;
  return sigaction(SIGBUS, &action, &earlier_bus_action) == 0;
}

}  // namespace

MappingGuard::MappingGuard(const void* start, std::size_t bytes) {
  [[maybe_unused]] static const bool is_installed = install_bus_handler();
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  for (; slot_ < guarded_ranges.size(); ++slot_) {
    std::uintptr_t vacant = 0;
    if (!guarded_ranges[slot_].start.compare_exchange_strong(vacant, address)) continue;
    guarded_ranges[slot_].end = address + bytes;
    return;
  }
}

MappingGuard::~MappingGuard() {
  if (slot_ == guarded_ranges.size()) return;
  guarded_ranges[slot_].end = 0;
  guarded_ranges[slot_].start = 0;
}

}  // namespace orefold
