#include "core/random.hpp"

#include <gtest/gtest.h>

#include <cmath>

namespace orefold {
namespace {

TEST(Random, LogAgreesWithTheLibrarys) {
  const RandomStream random{1};
  for (Index draw = 0; draw < 10000; ++draw) {
    const double value = draw % 2 == 0 ? std::pow(random.uniform(draw), 20) : 1 - std::pow(random.uniform(draw), 9);
    EXPECT_NEAR(portable_log(value), std::log(value), 1e-13 * std::abs(std::log(value)));
  }
}

TEST(Random, DrawsHaveTheirDistributionsAndBranchesAreUncorrelated) {
  constexpr Index count = 200000;
  const RandomStream first = RandomStream{0}.branch(0);
  const RandomStream second = RandomStream{0}.branch(1);
  double uniform = 0;
  double exponential = 0;
  double product = 0;
  for (Index draw = 0; draw < count; ++draw) {
    uniform += first.uniform(draw);
    exponential += first.exponential(draw);
    product += first.uniform(draw) * second.uniform(draw);
  }
  EXPECT_NEAR(uniform / count, 0.5, 0.003);
  EXPECT_NEAR(exponential / count, 1, 0.01);
  EXPECT_NEAR(product / count, 0.25, 0.003);
}

}  // namespace
}  // namespace orefold
