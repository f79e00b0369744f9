#pragma once

// What the hardware, and the container if there is one, allow this process.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>

#include "core/shared.hpp"

namespace orefold {

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

std::string_view name_of(InstructionSet set);

/// The widest set that this CPU runs, capped by the environment variable OREFOLD_INSTRUCTION_SET.
InstructionSet usable_instruction_set();

struct CacheSizes {
  Index per_core = Index{1} << 20;
  Index shared = Index{32} << 20;
};

/// Usual sizes stand in for those that the system does not tell.
CacheSizes cache_sizes();

struct ContainerLimits {
  std::optional<int> cpus;
  std::optional<Index> memory;
};

/// The tightest limits on this process's control groups (version 1 or 2) and their ancestors.
ContainerLimits read_container_limits(const std::filesystem::path& root);
const ContainerLimits& own_limits();

int usable_cpus(const ContainerLimits& limits);
int usable_cpus();
Index usable_memory();

}  // namespace orefold
