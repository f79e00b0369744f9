#pragma once

// The first pass over numeric data: it refuses bad values, and finds the range that later passes size themselves by.

#include "engine/shard.hpp"
#include "reduce/bit_range.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {

struct Extent {
  double magnitude = 0;  ///< Of the largest value.
  BitRange values;
  BitRange weights;
  bool has_missing = false;

  static void fields(auto& self, auto&& visit) {
    visit("magnitude", self.magnitude);
    visit("values", self.values);
    visit("weights", self.weights);
    visit("has_missing", self.has_missing);
  }
};

/// Which numbers are good.
struct Allowed {
  bool missing = false;
  bool negative = true;
  double most = max_value;

  OREFOLD_SHARED bool has(double number) const {
    return is_missing(number) ? missing : fabs(number) <= most && (negative || number >= 0);
  }

  static void fields(auto& self, auto&& visit) {
    visit("missing", self.missing);
    visit("negative", self.negative);
    visit("most", self.most);
  }
};

inline constexpr Allowed allowed_weights{false, false, max_weight};

/// Throws an InputError that names the first value or weight that is not allowed. Unless the rows are only
/// `for_prediction`, it also throws if they all weigh nothing.
Extent survey(Dataset& data, const Allowed& allowed = {}, bool for_prediction = false);

struct SurveyPass {
  static constexpr auto name = "survey";

  /// The minima kept for the values, followed by the same for the weights. Magnitudes are the bits of a double.
  enum Finding : std::uint8_t { first_bad, smallest, negated_largest, any_missing, findings };

  static constexpr Index untouched = Min<Index>::top;

  Allowed allowed;

  static Reduction reduction(Index /*columns*/) { return Reduction::of(Minima(Index{2} * findings, "extremes")); }
  static Index work_per_value() { return 2; }
  static void fields(auto& self, auto&& visit) { visit("allowed", self.allowed); }
};

std::unique_ptr<Step> cpu_step(const SurveyPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SurveyPass& pass, Shard& shard);

}  // namespace orefold
