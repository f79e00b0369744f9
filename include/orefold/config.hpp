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

/// A report of how far a call has come.
struct Progress {
  std::string_view stage;
  double done = 0;  ///< Counts passes over the data, with a fraction for the one under way.
  int total = 0;    ///< This stage takes at most this many passes.
};

/// The settings for where and within what limits a call runs. None of them changes a result.
struct Config {
  /// The device is "auto", "cpu", "cuda" or "cuda:N". A list such as "cuda:0,cuda:1" splits the rows over several GPUs.
  std::string device = "auto";

  int threads = 0;                ///< 0 means as many as this process has CPUs, and at most OMP_NUM_THREADS.
  std::int64_t memory_limit = 0;  ///< Limits the bytes on each device. 0 means 80% of what the machine or GPU allows.

  /// This is called on the calling thread, up to 20 times a second. To cancel, throw: the call rethrows the exception.
  std::function<void(const Progress&)> on_progress{};

  Technique technique = Technique::automatic;  ///< Applies to every group that does not name its own.

  /// This is called on the calling thread, for each group of each pass.
  std::function<void(const Plan&)> on_plan{};

  /// `on_ranks` in orefold/mpi.hpp sets this. The ranks of a host then divide its threads, memory and GPUs by default.
  std::shared_ptr<detail::Ranks> ranks{};
};

}  // namespace orefold
