#pragma once

#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

#include "core/gpu.hpp"
#include "orefold/config.hpp"
#include "orefold/error.hpp"

namespace orefold::testing {

/// A test that runs once on each device. Without a GPU that run is skipped, or fails if OREFOLD_REQUIRE_GPU is set.
class OnDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      if (GetParam() == "cuda") gpu::describe_all();
    } catch (const DeviceError& error) {
      ASSERT_EQ(std::getenv("OREFOLD_REQUIRE_GPU"), nullptr) << error.what();
      GTEST_SKIP() << error.what();
    }
  }

  static Config config(int threads = 3, Technique technique = Technique::automatic) {
    return {.device = GetParam(), .threads = threads, .technique = technique};
  }
};

#define OREFOLD_ON_EACH_DEVICE(Suite)                                       \
  INSTANTIATE_TEST_SUITE_P(Device, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& device) { return device.param; })

inline constexpr std::array all_techniques{Technique::automatic,     Technique::replication,
                                           Technique::full_locking,  Technique::optimized_locking,
                                           Technique::fixed_locking, Technique::cache_sensitive_locking,
                                           Technique::atomic};

/// Checks whether `call` throws a `Kind` whose message holds `words`.
template <class Kind, class Call>
::testing::AssertionResult throws(const Call& call, std::string_view words) {
  try {
    call();
  } catch (const Kind& error) {
    if (std::string_view(error.what()).find(words) != std::string_view::npos) return ::testing::AssertionSuccess();
    return ::testing::AssertionFailure() << "it says: " << error.what();
  }
  return ::testing::AssertionFailure() << "it throws nothing";
}

/// Returns rows scattered around a few centres.
template <class T>
std::vector<T> blobs(Index rows, Index columns, unsigned seed = 0) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  std::vector<double> centres(8 * columns);
  for (double& value : centres) value = 2 * normal(random);
  std::vector<T> values;
  for (Index row = 0; row < rows; ++row) {
    const double* centre = &centres[random() % 8 * columns];
    for (Index column = 0; column < columns; ++column)
      values.push_back(static_cast<T>(centre[column] + normal(random)));
  }
  return values;
}

}  // namespace orefold::testing
