#pragma once

// The first pass over numeric data: it refuses bad values, and finds the range that later passes size themselves by.

#include "engine/shard.hpp"
#include "reduce/bit_range.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {

/// With these, no weighted sum of squared distances can overflow a double.
inline constexpr double max_value = 1e100;
inline constexpr double max_weight = 1e50;

struct Extent {
  double magnitude = 0;  ///< Of the largest value.
  BitRange values;
  BitRange weights;

  static void fields(auto& self, auto&& visit) {
    visit("magnitude", self.magnitude);
    visit("values", self.values);
    visit("weights", self.weights);
  }
};

/// Throws an InputError that names the first value or weight that is not finite, or is out of range.
Extent survey(Dataset& data);

struct SurveyPass {
  static constexpr auto name = "survey";

  /// The minima kept for the values, followed by the same for the weights. Magnitudes are the bits of a double.
  enum Finding : std::uint8_t { first_bad, smallest, negated_largest, findings };

  static constexpr Index untouched = Min<Index>::top;

  static Reduction reduction(Index /*columns*/) { return Reduction::of(Minima(Index{2} * findings, "extremes")); }
  static Index work_per_value() { return 2; }
  static void fields(auto& /*self*/, auto&& /*visit*/) {}

  OREFOLD_SHARED static bool is_good(double number, bool is_weight) {
    return is_weight ? number >= 0 && number <= max_weight : fabs(number) <= max_value;
  }
};

std::unique_ptr<Step> cpu_step(const SurveyPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SurveyPass& pass, Shard& shard);

}  // namespace orefold
