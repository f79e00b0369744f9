#pragma once

// Divides each host's CPUs, memory and GPUs among the processes of one job.

#include <array>
#include <cstdint>
#include <span>

#include "core/shared.hpp"

namespace orefold {

/// The resources that one process may use. It is sent to the other processes as raw bytes.
struct ProcessResources {
  std::uint64_t host = 0;          ///< This is a hash of the host's name.
  std::uint64_t visible_gpus = 0;  ///< This is a hash of CUDA_VISIBLE_DEVICES.
  Index cpu_quota = 0;
  Index memory = 0;
  std::array<std::uint64_t, 16> cpus{};  ///< A bit is set for each CPU that the process may run on.
};

ProcessResources own_resources();

/// One process's share of its host.
struct Allotment {
  int threads = 1;
  Index memory = 0;
  int gpu_users = 1;  ///< This many processes see the same GPUs.
  int gpu_turn = 0;   ///< This process has this position among them. They take the GPUs in turn.
};

/// Returns the share of the process at position `own`.
Allotment allot(std::span<const ProcessResources> processes, Index own);

}  // namespace orefold
