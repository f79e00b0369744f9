#pragma once

#include <optional>
#include <vector>

#include "core/context.hpp"
#include "core/scalar.hpp"

namespace orefold {

/// Integer labels, encoded as the positions of their classes.
struct LabelCodes {
  std::vector<Index> classes;  ///< Lists the values that occur, in order.
  Buffer codes;                ///< Holds a Label for each row, on the device where the values are.
};

/// Encodes one column of signed or narrow integers, on the host or a GPU. Returns nothing for any other type, or if the
/// values lie too far apart for a table.
std::optional<LabelCodes> code_labels(Context& context, const Matrix& values);

}  // namespace orefold
