#include "orefold/detail/locking.hpp"

#include <chrono>
#include <thread>

namespace orefold::detail {
namespace {

void pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

/// A running holder is done within the spins. One that has lost its core needs the waiters to get out of its way, and
/// a yield alone may only pass the core to another waiter.
void wait_a_while(int attempt) {
  constexpr int spins = 64;
  constexpr int yields = 16;
  if (attempt < spins) {
    for (int turn = 0; turn <= attempt / 8; ++turn) pause();
  } else if (attempt < spins + yields) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace

void take_contended(unsigned char* lock) noexcept {
  for (int attempt = 0;; ++attempt) {
    wait_a_while(attempt);
    // Reading first leaves the cache line with the holder.
    if (__atomic_load_n(lock, __ATOMIC_RELAXED) == 0 && __atomic_exchange_n(lock, 1, __ATOMIC_ACQUIRE) == 0) return;
  }
}

}  // namespace orefold::detail
