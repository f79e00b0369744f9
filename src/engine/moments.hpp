#pragma once

#include <vector>

#include "engine/survey.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {

struct Moments {
  std::vector<double> mean;
  std::vector<double> variance;
};

/// Each column's mean and population variance, in two passes so that a large mean costs no precision.
Moments column_moments(Dataset& data, const Extent& extent, bool use_weights);

/// Sums each column, or its squared deviations from `mean` if that is given, and then the weights.
struct MomentPass {
  static constexpr auto name = "moment";

  std::vector<double> mean;
  Extent extent;
  bool use_weights = false;

  static Reduction reduction(Index columns) { return Reduction::of(SumGroup(1, columns + 1, "column sums")); }
  static Index work_per_value() { return 32; }

  static void fields(auto& self, auto&& visit) {
    visit("mean", self.mean);
    visit("extent", self.extent);
    visit("use_weights", self.use_weights);
  }
};

std::unique_ptr<Step> cpu_step(const MomentPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const MomentPass& pass, Shard& shard);

}  // namespace orefold
