#include "core/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <string>
#include <thread>
#include <vector>

#include "core/message.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

namespace fs = std::filesystem;

constexpr std::array<std::string_view, 3> set_names{"baseline", "avx2", "avx512"};

InstructionSet widest_instruction_set() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return InstructionSet::baseline;
  if (!__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) return InstructionSet::baseline;
  const bool avx512 =
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
  return avx512 ? InstructionSet::avx512 : InstructionSet::avx2;
#else
  return InstructionSet::baseline;
#endif
}

/// Returns the positive numbers at the start of a file. "max" and -1, which both mean no limit, give none.
std::vector<Index> read_numbers(const fs::path& file) {
  std::ifstream text(file);
  std::vector<Index> numbers;
  for (Index number = 0; text >> number && number > 0;) numbers.push_back(number);
  return numbers;
}

template <class T>
void tighten(std::optional<T>& limit, Index value) {
  if (!limit || value < *limit) limit = static_cast<T>(value);
}

void read_group(const fs::path& folder, ContainerLimits& limits) {
  std::vector<Index> quota = read_numbers(folder / "cpu.max");
  for (const char* file : {"cpu.cfs_quota_us", "cpu.cfs_period_us"}) {
    for (const Index number : read_numbers(folder / file)) quota.push_back(number);
  }
  if (quota.size() == 2) tighten(limits.cpus, divide_up(quota[0], quota[1]));
  // Above memory.high, the kernel throttles a process until it barely runs.
  for (const char* file : {"memory.max", "memory.high", "memory.limit_in_bytes"}) {
    for (const Index bytes : read_numbers(folder / file)) tighten(limits.memory, bytes);
  }
}

}  // namespace

std::string_view name_of(InstructionSet set) {
  return set_names.at(static_cast<std::size_t>(set));
}

InstructionSet usable_instruction_set() {
  const char* cap = std::getenv("OREFOLD_INSTRUCTION_SET");
  if (cap == nullptr || *cap == '\0') return widest_instruction_set();
  const auto position = std::ranges::find(set_names, cap) - set_names.begin();
  if (position == std::ssize(set_names)) {
    throw InputError(message("OREFOLD_INSTRUCTION_SET must be baseline, avx2 or avx512, not '", cap, "'."));
  }
  return std::min(widest_instruction_set(), static_cast<InstructionSet>(position));
}

CacheSizes cache_sizes() {
  static const CacheSizes sizes = [] {
    CacheSizes found;
#ifdef _SC_LEVEL2_CACHE_SIZE
    if (const Index bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) found.per_core = bytes;
    if (const Index bytes = sysconf(_SC_LEVEL3_CACHE_SIZE); bytes > 0) found.shared = bytes;
#endif
    return found;
  }();
  return sizes;
}

ContainerLimits read_container_limits(const fs::path& root) {
  ContainerLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // Each line is "id:controllers:/path". Version 2 leaves the controllers empty.
  for (std::string id, controllers, group;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, group);) {
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    read_group(folder, limits);
    for (const fs::path& part : fs::path(group).relative_path()) read_group(folder /= part, limits);
  }
  return limits;
}

const ContainerLimits& own_limits() {
  static const ContainerLimits limits = read_container_limits("/");
  return limits;
}

int usable_cpus(const ContainerLimits& limits) {
  auto cpus = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  return std::max(1, std::min(cpus, limits.cpus.value_or(cpus)));
}

int usable_cpus() {
  return usable_cpus(own_limits());
}

Index usable_memory() {
  const Index installed = Index{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return std::min(installed, own_limits().memory.value_or(installed));
}

}  // namespace orefold
