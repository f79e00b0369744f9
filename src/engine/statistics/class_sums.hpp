#pragma once

// Computes exact sums for each class and column, in one pass. Means, variances and counts of categories all come from
// them.

#include <vector>

#include "engine/statistics/validation.hpp"
#include "kernels/slots.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {

/// The total weight, weighted mean and population variance of the values that are present.
struct Moments {
  double weight = 0;
  double mean = 0;
  double variance = 0;
};

/// Exact sums for each class, laid out in `Slots`. The class's weight comes first. A column of numbers then has the
/// sums of values and of squares, and the weight of the missing ones. A categorical column has each category's weight.
class ClassSums {
 public:
  /// `terms` is [term][class][slot], with any number of terms. Each sum is the exact sum of its terms.
  ClassSums(Context& context, Index classes, Slots slots, std::span<const double> terms);

  /// Takes terms that are already as `terms()` returns them.
  ClassSums(Index classes, Slots slots, std::vector<double> terms)
      : classes_(classes), slots_(std::move(slots)), terms_(std::move(terms)) {}

  Index classes() const { return classes_; }
  const Slots& slots() const { return slots_; }

  /// Each term is the rounding of what the earlier ones leave of a sum, so equal sums have equal terms.
  const std::vector<double>& terms() const { return terms_; }

  double rounded(Index label, Index slot) const { return terms_[label * slots_.count() + slot]; }
  Moments moments(Index label, Index column) const;

  /// Returns the sums of all classes as one class.
  ClassSums pooled(Context& context) const { return {context, 1, slots_, terms_}; }

 private:
  Index classes_;
  Slots slots_;
  std::vector<double> terms_;
};

/// Computes the sums in one pass. With more than one class, the rows must have labels. Missing values and unknown
/// categories are skipped.
ClassSums class_sums(Dataset& data, const ValueRange& value_range, Index classes, const Categories& categories,
                     bool use_weights = true);

struct SumsAndZeros {
  ClassSums sums;
  ClassSums zeros;  ///< Slot 1 + j has the weight of the zeros in column j, if it holds numbers. The others are 0.
};

/// Computes the class sums, and counts the zeros in the same pass.
SumsAndZeros class_sums_and_zeros(Dataset& data, const ValueRange& value_range, Index classes,
                                  const Categories& categories);

std::vector<Moments> column_moments(Dataset& data, const ValueRange& value_range, bool use_weights);

/// Returns, for each class, the weighted sum of each column and then the sum of the weights. The rows may be sparse.
std::vector<double> class_totals(Dataset& data, const ValueRange& value_range, Index classes);

/// The pass that sums values, squares and counts for each class.
struct ClassSumsPass {
  static constexpr auto name = "class_sums";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  /// The positions of the groups. The first two are by class and column, with the weights last. The tallies are by
  /// class and slot.
  enum Group : std::uint8_t { values, squares, tallies };

  ValueRange value_range;
  Index classes = 1;
  Slots slots;
  bool use_weights = true;
  bool totals_only = false;
  bool counts_zeros = false;  ///< The zeros' tally is in the first slot of a column of numbers.

  bool has_tallies() const {
    return !totals_only && (counts_zeros || value_range.has_missing || slots.has_categories());
  }

  Reduction reduction(Index /*columns*/) const {
    const Index width = slots.columns() + 1;
    return Reduction::of(SumGroup(classes, width, "column sums"),
                         SumGroup(totals_only ? 0 : classes, width, "sums of squares"),
                         SumGroup(has_tallies() ? classes : 0, slots.count(), "counts"));
  }
  static Index work_per_value() { return 64; }

  static void fields(auto& self, auto&& visit) {
    visit("value_range", self.value_range);
    visit("classes", self.classes);
    visit("slots", self.slots);
    visit("use_weights", self.use_weights);
    visit("totals_only", self.totals_only);
    visit("counts_zeros", self.counts_zeros);
  }
};

/// Returns the slot whose tally a value adds to, or -1.
OREFOLD_SHARED Index tally_slot(const SlotsView& slots, Index column, double value, bool counts_zeros) {
  if (slots.categories(column) > 0) return slots.of_category(column, value);
  if (counts_zeros && value == 0) return slots.starts[column];
  return is_missing(value) ? slots.starts[column] + 2 : -1;
}

/// Returns a row's weight. Without `use_weights`, it is 1 for every row that takes part.
OREFOLD_SHARED double counted_weight(const Block& block, Index row, bool use_weights) {
  return use_weights ? block.weight(row) : (block.is_dropped(row) ? 0 : 1);
}

std::unique_ptr<Step> cpu_step(const ClassSumsPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ClassSumsPass& pass, Shard& shard);

}  // namespace orefold
