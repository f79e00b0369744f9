#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

inline constexpr Index max_columns = Index{1} << 18;

/// Within these limits, no weighted sum of squared distances can overflow a double.
inline constexpr double max_value = 1e100;
inline constexpr double max_weight = 1e50;

/// A matrix with its weights and column names, as the caller gave them.
struct Table {
  Matrix values;
  std::span<const double> weights;  ///< Holds each row's weight on the host, or is empty.
  std::vector<std::string> names;   ///< Names each column for messages, or is empty.

  Table slice(Index first, Index count) const;
};

Matrix slice(const Matrix& matrix, Index first, Index count);

/// Returns whether steps can read the matrix as it is: float32 or float64, row after row.
bool is_plain(const Matrix& matrix);

/// Throws an InputError if the table's sizes are unusable or disagree.
void check_shape(const Table& table);

/// Describes a column for a message. `names` may be empty.
std::string name_of_column(Index column, std::span<const std::string> names);
std::string place_of_value(Index row, Index column, std::span<const std::string> names);

/// Throws an InputError that says what is wrong with a value that is missing, too large or negative.
[[noreturn]] void reject_value(double value, const std::string& place);

}  // namespace orefold
