#pragma once

#include "core/memory.hpp"
#include "data/block.hpp"
#include "orefold/features.hpp"

namespace orefold::linear {

/// This is the code that a missing category is filled with, if gaps are filled.
inline constexpr double missing_code = -0.5;

/// A view of a LinearMap on one device.
struct MapView {
  Index numbers;
  Index targets;
  Index categorical;
  Index outputs;
  const std::int32_t* columns;  ///< These are the numbers' columns and then the others, or null if all are numbers.
  const std::int32_t* starts;   ///< Each categorical column has its first term, and the last has its end too.
  const double* shift;
  const double* coefficients;

  /// A row's inputs are its shifted numbers, its shifted targets and a one.
  OREFOLD_SHARED Index inputs() const { return numbers + targets + 1; }

  OREFOLD_SHARED Index column(Index number) const { return columns != nullptr ? columns[number] : number; }

  template <class T>
  OREFOLD_SHARED double input(const Block& block, Index row, Index number) const {
    if (number >= numbers + targets) return 1;
    if (number >= numbers) return block.targets[row * block.target_count + number - numbers] - shift[number];
    return static_cast<const T*>(block.values)[row * block.columns + column(number)] - shift[number];
  }

  /// Adds a sparse row's terms, in order, to its `constant` in LinearMap::sparse_constants.
  OREFOLD_SHARED double sparse_output(const Block& block, Index row, Index output, double constant) const {
    const Entries& entries = block.entries;
    for (Index at = entries.first(row); at < entries.first(row + 1); ++at)
      constant += entries.values[at] * coefficients[entries.indices[at] * outputs + output];
    for (Index number = numbers; number < numbers + targets; ++number)
      constant += input<double>(block, row, number) * coefficients[number * outputs + output];
    return constant;
  }

  /// Returns the term of a row's value in a categorical column.
  template <class T>
  OREFOLD_SHARED Index term(const Block& block, Index row, Index number) const {
    const double value = static_cast<const T*>(block.values)[row * block.columns + columns[numbers + number]];
    const std::int32_t count = starts[number + 1] - starts[number] - 2;
    const auto code = static_cast<std::int32_t>(value >= 0 && value < count ? value : 0);
    return starts[number] + (code == value ? code : value == missing_code ? count + 1 : count);
  }
};

/// A linear map gives a block's rows some outputs. Categories stay codes, each of which picks a row of coefficients.
///
/// Its *terms* are the inputs, and then for each categorical column its categories, an unknown and a missing one.
struct LinearMap {
  Index numbers = 0;
  Index targets = 0;
  std::vector<std::int32_t> columns{};
  std::vector<std::int32_t> starts{};
  std::vector<double> shift{};
  Index outputs = 0;
  std::vector<double> coefficients{};  ///< These are [term][output].

  /// Returns a map without outputs, whose shift is zero.
  static LinearMap of(Index columns, const Categories& categories = {}, Index targets = 0);

  Index inputs() const { return numbers + targets + 1; }
  Index categorical() const { return starts.empty() ? 0 : std::ssize(starts) - 1; }
  Index terms() const { return starts.empty() ? inputs() : starts.back(); }

  /// Sets the number of outputs, and all their coefficients to zero.
  void resize(Index count) {
    outputs = count;
    coefficients = huge_page_zeros(terms() * count);
  }

  double& at(Index term, Index output) { return coefficients[term * outputs + output]; }
  double at(Index term, Index output) const { return coefficients[term * outputs + output]; }

  /// Returns the term of each feature, with one feature for each category.
  std::vector<Index> terms_of_features() const;

  /// Returns the outputs of a row of zeros, without its targets. A sparse row's entries add to them, unshifted.
  std::vector<double> sparse_constants() const;

  MapView view(auto&& place) const {
    return {numbers, targets, categorical(), outputs, place(columns), place(starts), place(shift), place(coefficients)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("numbers", self.numbers);
    visit("targets", self.targets);
    visit("columns", self.columns);
    visit("starts", self.starts);
    visit("shift", self.shift);
    visit("outputs", self.outputs);
    visit("coefficients", self.coefficients);
  }
};

}  // namespace orefold::linear
