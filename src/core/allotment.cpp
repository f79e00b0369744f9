#include "core/allotment.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <functional>
#include <string_view>

#include "core/checksum.hpp"
#include "core/machine.hpp"

namespace orefold {
namespace {

/// Processes compare these values, so they must not depend on the standard library as `std::hash` does.
std::uint64_t crc32_of(std::string_view text) {
  return crc32(std::as_bytes(std::span(text)));
}

bool share_a_cpu(const ProcessResources& one, const ProcessResources& other) {
  return !std::ranges::equal(one.cpus, other.cpus, [](auto mine, auto theirs) { return (mine & theirs) == 0; });
}

}  // namespace

ProcessResources own_resources() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  const char* gpus = std::getenv("CUDA_VISIBLE_DEVICES");
  ProcessResources resources{crc32_of(name.data()), crc32_of(gpus != nullptr ? gpus : "all"),
                             own_limits().cpus.value_or(INT32_MAX), usable_memory()};
  if (sched_getaffinity(0, sizeof resources.cpus, reinterpret_cast<cpu_set_t*>(resources.cpus.data())) != 0) {
    resources.cpus.fill(~std::uint64_t{0});  // The host has more CPUs than there are bits.
    resources.cpu_quota = usable_cpus();
  }
  return resources;
}

Allotment allot(std::span<const ProcessResources> processes, Index own) {
  const ProcessResources& resources = processes[own];
  Allotment allotment{.gpu_users = 0};
  Index on_host = 0;
  Index on_cpus = 0;  // A launcher may have bound each process to CPUs of its own.
  for (Index number = 0; number < std::ssize(processes); ++number) {
    const ProcessResources& other = processes[number];
    if (other.host != resources.host) continue;
    ++on_host;
    on_cpus += share_a_cpu(resources, other) ? 1 : 0;
    if (number == own) allotment.gpu_turn = allotment.gpu_users;
    allotment.gpu_users += other.visible_gpus == resources.visible_gpus ? 1 : 0;
  }
  Index cpus = 0;
  for (const std::uint64_t word : resources.cpus) cpus += std::popcount(word);
  allotment.threads = static_cast<int>(std::max<Index>(std::min(cpus / on_cpus, resources.cpu_quota / on_host), 1));
  allotment.memory = resources.memory / on_host;
  return allotment;
}

}  // namespace orefold
