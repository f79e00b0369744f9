#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <functional>
#include <vector>

#include "core/random.hpp"
#include "core/thread_pool.hpp"

namespace orefold::benchmarks {

/// The settings of a benchmark run, and its count of wrong answers.
struct Run {
  int threads = 0;
  int repeats = 7;
  Index rows = 0;
  int wrong_answers = 0;

  void check(bool holds) {
    if (!holds) std::printf("  WRONG ANSWER\n");
    wrong_answers += holds ? 0 : 1;
  }
};

void interface(Run& run);
void count_techniques(Run& run);
void sum_techniques(Run& run);
void one_row(Run& run);
void cuda_sharing(Run& run);

/// Returns the median seconds of each contender. They take turns, so that a slow spell of the machine falls on all. The
/// first turn warms up. A contender that is far behind gets no more turns, unless it is the first.
inline std::vector<double> race(const Run& run, const std::vector<std::function<void()>>& contenders) {
  std::vector<std::vector<double>> times(contenders.size());
  double best = HUGE_VAL;
  for (int turn = 0; turn <= run.repeats; ++turn) {
    for (std::size_t number = 0; number < contenders.size(); ++number) {
      if (turn > 0 && number > 0 && std::ranges::min(times[number]) > std::max((turn == 1 ? 8 : 1.5) * best, 0.1))
        continue;
      const auto start = std::chrono::steady_clock::now();
      contenders[number]();
      if (turn == 1) times[number].clear();
      times[number].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      best = std::min(best, times[number].back());
    }
  }
  std::vector<double> medians;
  for (std::vector<double>& own : times) {
    std::ranges::sort(own);
    medians.push_back(own[own.size() / 2]);
  }
  return medians;
}

/// Returns numbers below `size`, a power of two. Skewed ones follow Zipf's law, with the frequent ones scattered.
inline std::vector<double> keys(const Run& run, Index size, bool skewed) {
  std::vector<double> values(run.rows);
  const RandomStream random{1};
  constexpr Index piece = 1 << 16;
  ThreadPool(run.threads).run(divide_up(run.rows, piece), [&](Index number, int /*worker*/) {
    for (Index row = number * piece; row < std::min(run.rows, (number + 1) * piece); ++row) {
      const double draw = random.uniform(row);
      const double rank = skewed ? std::pow(static_cast<double>(size), draw) - 1 : draw * static_cast<double>(size);
      values[row] = static_cast<double>((static_cast<Index>(rank) * 2654435761) & (size - 1));
    }
  });
  return values;
}

}  // namespace orefold::benchmarks
