#pragma once

// Training sees each row quantised: its values may become bin numbers, and its weight becomes an integer.

#include <bit>

#include "core/ordered_key.hpp"
#include "engine/statistics/binning.hpp"
#include "kernels/bootstrap.hpp"
#include "mining/tree/split_evaluator.hpp"

namespace orefold::tree {

/// Applies a Quantiser on either device.
struct QuantiserView {
  const std::int32_t* categories;
  BinEdgesView bins;
  RowWeightsView weights;
  Bootstrap bootstrap;
  bool counts_rows;

  OREFOLD_SHARED bool is_weighted() const { return weights.class_weights != nullptr || bootstrap.rate > 0; }

  /// Returns the value that training sees. A category that the column should not have becomes missing.
  OREFOLD_SHARED double value(double raw, Index column) const {
    if (categories[column] > 0) return raw >= 0 && raw < categories[column] && static_cast<int>(raw) == raw ? raw : NAN;
    return bins.starts == nullptr || is_missing(raw) ? raw : static_cast<double>(bins.bin_of(column, raw));
  }

  bool has_bins(Index column) const { return bins.starts != nullptr && categories[column] == 0; }

  /// Returns the weight that a row has in the tree.
  OREFOLD_SHARED Weight weight(const Block& block, Index row) const {
    const Weight own = bootstrap.weigh(block.first_row + row, weights(block, row));
    return counts_rows && own > 0 ? 1 : own;
  }
};

/// Holds the bin edges of the columns, and the scale that turns weights into fixed point.
struct Quantiser {
  Index classes = 0;  ///< With targets, there are two for each output.
  bool has_targets = false;
  Categories categories{};    ///< It has an entry for every column.
  BinEdges bins{};            ///< It is empty without `max_bins`. Categories keep their codes, and ignore it.
  bool ignores_bins = false;  ///< If it is set, passes see the raw values.
  RowWeights weights{};
  Index outputs = 1;
  // No pass needs these five.
  Criterion criterion = Criterion::gini;
  /// A basic tree has one output, the best thresholds, no monotonic constraint, and costs that follow from the weights
  /// of classes. Any search can grow it. Others are grown from entries, in memory.
  bool is_basic = true;
  bool balances_samples = false;  ///< It is as in a forest's options, and such a tree is not basic.
  int model_exponent = 0;         ///< A model shows 2^model_exponent units as a weight of 1.
  bool has_missing = false;
  Bootstrap bootstrap{};
  bool counts_rows = false;  ///< If it is set, every positive weight becomes one unit.

  /// Validates every value, and then chooses the scale of the weights and the bins.
  static Quantiser of(Dataset& data, const Options& options);

  /// Returns the bits that a sum of weights needs because each row counts once for each output.
  int output_bits() const { return static_cast<int>(std::bit_width(static_cast<std::uint64_t>(outputs - 1))); }

  bool is_weighted() const { return !weights.class_weights.empty() || bootstrap.rate > 0; }

  Quantiser counting_rows() const {
    Quantiser unweighted = *this;
    unweighted.counts_rows = true;
    return unweighted;
  }

  /// Returns the number of values that a column has if those are 0, 1, 2 and so on, and otherwise 0.
  Index whole_values(Index column) const {
    return categories[column] > 0 || bins.empty() || ignores_bins ? categories[column]
                                                                  : std::ssize(bins.of_feature(column)) + 1;
  }

  /// Converts a threshold between quantised values to one between raw values.
  double raw_threshold(Index column, double threshold) const {
    if (bins.empty() || categories[column] > 0 || threshold == HUGE_VAL) return threshold;
    return bins.of_feature(column)[static_cast<Index>(threshold)];
  }

  QuantiserView view(auto&& place) const {
    return {place(categories), ignores_bins ? BinEdgesView{} : bins.view(place), weights.view(place), bootstrap,
            counts_rows};
  }

  static void fields(auto& self, auto&& visit) {
    visit("classes", self.classes);
    visit("has_targets", self.has_targets);
    visit("categories", self.categories);
    visit("bins", self.bins);
    visit("ignores_bins", self.ignores_bins);
    visit("weights", self.weights);
    visit("outputs", self.outputs);
    visit("bootstrap", self.bootstrap);
    visit("counts_rows", self.counts_rows);
  }
};

inline bool has_basic_options(const Options& options) {
  return options.splitter == Splitter::best && options.monotonic.empty() &&
         options.criterion != Criterion::absolute_error && options.criterion != Criterion::poisson;
}

[[noreturn]] void refuse_weightless_rows();

}  // namespace orefold::tree
