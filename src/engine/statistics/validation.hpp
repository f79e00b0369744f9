#pragma once

// Input validation is the first pass over numeric data. It refuses bad values, and finds the range by which later
// passes size their sums.

#include "engine/shard.hpp"
#include "reduce/bit_range.hpp"
#include "reduce/operation_group.hpp"

namespace orefold {

/// The range of a dataset's values and weights, and whether any value is missing.
struct ValueRange {
  double magnitude = 0;  ///< This is the largest absolute value.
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

/// The rule for which numbers are valid.
struct AllowedValues {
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

inline constexpr AllowedValues allowed_weights{false, false, max_weight};

/// Returns the range of the data. Throws an InputError that names the first value or weight that is not allowed. Unless
/// the rows are only `for_prediction`, it also throws if they all weigh nothing.
ValueRange validate_input(Dataset& data, const AllowedValues& allowed = {}, bool for_prediction = false);

/// The pass that finds the first invalid value, and the range of the valid ones. Sparse values were checked when their
/// source was opened, so it finds only their range.
struct ValidationPass {
  static constexpr auto name = "validation";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  /// The minima kept for the values, followed by the same for the weights. Magnitudes are the bits of a double.
  enum Statistic : std::uint8_t { first_bad, smallest, negated_largest, any_missing, statistic_count };

  static constexpr Index untouched = Min<Index>::top;

  AllowedValues allowed;

  static Reduction reduction(Index /*columns*/) {
    return Reduction::of(Minima(Index{2} * statistic_count, "extremes"));
  }
  static Index work_per_value() { return 2; }
  static void fields(auto& self, auto&& visit) { visit("allowed", self.allowed); }
};

std::unique_ptr<Step> cpu_step(const ValidationPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ValidationPass& pass, Shard& shard);

}  // namespace orefold
