#pragma once

#include <optional>
#include <vector>

#include "core/context.hpp"
#include "core/scalar.hpp"

namespace orefold {

struct LabelCodes {
  std::vector<Index> classes;  ///< The values that occur, in order.
  Buffer codes;                ///< A Label for each row, where the values are.
};

/// For one column of signed or narrow integers, on the host or a GPU. Nothing for any other type, or if the values lie
/// too far apart for a table.
std::optional<LabelCodes> code_labels(Context& context, const Matrix& values);

}  // namespace orefold
