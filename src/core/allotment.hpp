#pragma once

// How processes that work on one job divide the hosts that they share.

#include <array>
#include <cstdint>
#include <span>

#include "core/shared.hpp"

namespace orefold {

/// What one process may use, as it tells the others. It travels as its bytes.
struct Seat {
  std::uint64_t host = 0;          ///< A hash of its name.
  std::uint64_t visible_gpus = 0;  ///< A hash of CUDA_VISIBLE_DEVICES.
  Index cpu_quota = 0;
  Index memory = 0;
  std::array<std::uint64_t, 16> cpus{};  ///< A bit for each that it may run on.
};

Seat own_seat();

struct Allotment {
  int threads = 1;
  Index memory = 0;
  int gpu_users = 1;  ///< The processes that see the same GPUs.
  int gpu_turn = 0;   ///< This one's position among them. They take the GPUs in turn.
};

/// Of the process at position `own`.
Allotment allot(std::span<const Seat> seats, Index own);

}  // namespace orefold
