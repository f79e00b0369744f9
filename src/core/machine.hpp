#pragma once

// Reports what the hardware, and the container if there is one, allow this process to use.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "core/shared.hpp"

namespace orefold {

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

std::string_view name_of(InstructionSet set);

/// Returns the widest set that this CPU runs, capped by the environment variable OREFOLD_INSTRUCTION_SET.
InstructionSet usable_instruction_set();

/// The sizes in bytes of a core's L2 cache and of the shared L3 cache.
struct CacheSizes {
  Index per_core = Index{1} << 20;
  Index shared = Index{32} << 20;
};

/// Returns this CPU's cache sizes. Typical sizes stand in for those that the system does not report.
CacheSizes cache_sizes();

struct ContainerLimits {
  std::optional<int> cpus;
  std::optional<Index> memory;
};

/// Returns the tightest limits on this process's control groups (version 1 or 2) and their ancestors.
ContainerLimits read_container_limits(const std::filesystem::path& root);
const ContainerLimits& own_limits();

int usable_cpus(const ContainerLimits& limits);
int usable_cpus();
Index usable_memory();

}  // namespace orefold
