#pragma once

// How training sees a row: its values, which may be the numbers of bins, and its weight in whole units.

#include "core/ordered_key.hpp"
#include "engine/survey.hpp"
#include "mining/tree/judge.hpp"

namespace orefold::tree {

struct ReadingView {
  const std::int32_t* categories;
  const Index* edge_starts;  ///< Null without bins.
  const double* edges;
  const double* class_weights;  ///< Null if every row weighs 1.
  int exponent;

  /// A category that the column should not have is missing.
  OREFOLD_SHARED double value(double raw, Index column) const {
    if (categories[column] > 0) return raw >= 0 && raw < categories[column] && static_cast<int>(raw) == raw ? raw : NAN;
    if (edge_starts == nullptr || is_missing(raw)) return raw;
    return static_cast<double>(bins<1>({raw}, column)[0]);
  }

  bool has_bins(Index column) const { return edge_starts != nullptr && categories[column] == 0; }

  /// Several searches side by side wait for their loads together.
  template <std::size_t count>
  OREFOLD_SHARED std::array<Index, count> bins(const std::array<double, count>& raws, Index column) const {
    const double* first = edges + edge_starts[column];
    std::array<Index, count> found{};
    for (Index size = edge_starts[column + 1] - edge_starts[column]; size > 1; size -= size / 2) {
      for (std::size_t at = 0; at < count; ++at) {
        found[at] += size / 2 & -Index{first[found[at] + size / 2 - 1] < raws[at]};
      }
    }
    return found;
  }

  /// No weight above zero is rounded to nothing.
  OREFOLD_SHARED Weight weight(const Block& block, Index row) const {
    if (class_weights == nullptr) return 1;
    const double given = block.weight(row) * class_weights[block.labels[row]];
    return given > 0 ? static_cast<Weight>(fmax(rint(ldexp(given, exponent)), 1.0)) : 0;
  }
};

struct Reading {
  Index classes = 0;
  Categories categories{};  ///< For every column.
  std::vector<Index> edge_starts{};
  std::vector<double> edges{};  ///< The highest value of each bin. A column's last is infinite.
  std::vector<double> class_weights{};
  int exponent = 0;  ///< A weight of 1 is 2^exponent units.

  /// Checks every value first.
  static Reading of(Dataset& data, const Options& options);

  bool is_weighted() const { return !class_weights.empty(); }

  /// In the result, every weight above zero is rounded up to one unit.
  Reading counting_rows() const {
    Reading unweighted = *this;
    unweighted.exponent = -2 * __DBL_MAX_EXP__;
    return unweighted;
  }

  /// The number of values that a column has if those are 0, 1, 2 and so on, and otherwise 0.
  Index whole_values(Index column) const {
    if (categories[column] > 0 || edges.empty()) return categories[column];
    return edge_starts[column + 1] - edge_starts[column];
  }

  /// For a threshold between the values that `value` gives.
  double raw_threshold(Index column, double threshold) const {
    if (edges.empty() || categories[column] > 0 || threshold == HUGE_VAL) return threshold;
    return edges[edge_starts[column] + static_cast<Index>(threshold)];
  }

  ReadingView view(auto&& place) const {
    return {place(categories), place(edge_starts), place(edges), place(class_weights), exponent};
  }

  static void fields(auto& self, auto&& visit) {
    visit("classes", self.classes);
    visit("categories", self.categories);
    visit("edge_starts", self.edge_starts);
    visit("edges", self.edges);
    visit("class_weights", self.class_weights);
    visit("exponent", self.exponent);
  }
};

/// Trees only compare values, so any finite one will do.
inline constexpr Allowed any_finite{.missing = true, .most = __DBL_MAX__};

}  // namespace orefold::tree
