#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "orefold/technique.hpp"

namespace orefold {
namespace detail {
class Ranks;
}

struct Progress {
  std::string_view stage;
  double done = 0;  ///< Passes over the data, with a fraction for the one under way.
  int total = 0;    ///< The most passes that this stage can take.
};

/// Where and within what limits a call runs. None of it changes a result.
struct Config {
  /// "auto", "cpu", "cuda" or "cuda:N". Or several GPUs to split the rows over: "cuda:0,cuda:1".
  std::string device = "auto";

  int threads = 0;                ///< 0: as many as this process has CPUs, and at most OMP_NUM_THREADS.
  std::int64_t memory_limit = 0;  ///< Bytes on each device. 0: 80% of what the machine or the GPU allows.

  /// Called on the calling thread, up to 20 times a second. To cancel, throw: the call rethrows it.
  std::function<void(const Progress&)> on_progress{};

  Technique technique = Technique::automatic;  ///< For every group that does not name its own.

  /// Called on the calling thread, for each group of each pass.
  std::function<void(const Plan&)> on_plan{};

  /// Set by `on_ranks` in orefold/mpi.hpp. The ranks of a host then divide its threads, memory and GPUs by default.
  std::shared_ptr<detail::Ranks> ranks{};
};

}  // namespace orefold
