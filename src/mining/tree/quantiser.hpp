#pragma once

// Training sees each row quantised: its values may become bin numbers, and its weight becomes an integer.

#include "core/ordered_key.hpp"
#include "engine/statistics/binning.hpp"
#include "kernels/bootstrap.hpp"
#include "mining/tree/split_evaluator.hpp"

namespace orefold::tree {

/// Applies a Quantiser on either device.
struct QuantiserView {
  const std::int32_t* categories;
  BinEdgesView bins;
  const double* class_weights;  ///< It is null if every row weighs 1, before the bootstrap.
  int exponent;
  Bootstrap bootstrap;
  bool counts_rows;

  OREFOLD_SHARED bool is_weighted() const { return class_weights != nullptr || bootstrap.rate > 0; }

  /// Returns the value that training sees. A category that the column should not have becomes missing.
  OREFOLD_SHARED double value(double raw, Index column) const {
    if (categories[column] > 0) return raw >= 0 && raw < categories[column] && static_cast<int>(raw) == raw ? raw : NAN;
    return bins.starts == nullptr || is_missing(raw) ? raw : static_cast<double>(bins.bin_of(column, raw));
  }

  bool has_bins(Index column) const { return bins.starts != nullptr && categories[column] == 0; }

  /// Returns a row's weight in fixed point. No positive weight is rounded to zero.
  OREFOLD_SHARED Weight weight(const Block& block, Index row) const {
    const Index draws = bootstrap.count(block.first_row + row);
    Weight own = draws;
    if (class_weights != nullptr) {
      const double given = block.weight(row) * class_weights[block.labels != nullptr ? block.labels[row] : 0];
      own = given > 0 ? draws * static_cast<Weight>(fmax(rint(ldexp(given, exponent)), 1.0)) : 0;
    }
    return counts_rows && own > 0 ? 1 : own;
  }
};

/// Holds the bin edges of the columns, and the scale that turns weights into fixed point.
struct Quantiser {
  Index classes = 0;  ///< It is 2 if the rows have targets.
  bool has_targets = false;
  Categories categories{};  ///< It has an entry for every column.
  BinEdges bins{};  ///< It is empty without `max_bins`. Categories keep their codes, and ignore it.
  std::vector<double> class_weights{};
  int exponent = 0;  ///< A weight of 1 is 2^exponent units.
  bool has_missing = false;  ///< Only the driver needs it, so no pass carries it.
  Bootstrap bootstrap{};
  bool counts_rows = false;  ///< If it is set, every positive weight becomes one unit.

  /// Validates every value, and then chooses the scale of the weights and the bins. The weights leave `spare_bits`.
  static Quantiser of(Dataset& data, const Options& options, int spare_bits = 0);

  bool is_weighted() const { return !class_weights.empty() || bootstrap.rate > 0; }

  Quantiser counting_rows() const {
    Quantiser unweighted = *this;
    unweighted.counts_rows = true;
    return unweighted;
  }

  /// Returns the number of values that a column has if those are 0, 1, 2 and so on, and otherwise 0.
  Index whole_values(Index column) const {
    return categories[column] > 0 || bins.empty() ? categories[column] : std::ssize(bins.of_feature(column)) + 1;
  }

  /// Converts a threshold between quantised values to one between raw values.
  double raw_threshold(Index column, double threshold) const {
    if (bins.empty() || categories[column] > 0 || threshold == HUGE_VAL) return threshold;
    return bins.of_feature(column)[static_cast<Index>(threshold)];
  }

  QuantiserView view(auto&& place) const {
    return {place(categories), bins.view(place), place(class_weights), exponent, bootstrap, counts_rows};
  }

  static void fields(auto& self, auto&& visit) {
    visit("classes", self.classes);
    visit("has_targets", self.has_targets);
    visit("categories", self.categories);
    visit("bins", self.bins);
    visit("class_weights", self.class_weights);
    visit("exponent", self.exponent);
    visit("bootstrap", self.bootstrap);
    visit("counts_rows", self.counts_rows);
  }
};

[[noreturn]] void refuse_weightless_rows();

}  // namespace orefold::tree
