#include "data/table.hpp"

#include <cmath>

#include "core/message.hpp"
#include "data/missing_value.hpp"
#include "orefold/error.hpp"

namespace orefold {

Matrix slice(const Matrix& matrix, Index first, Index count) {
  Matrix part = matrix;
  if (count > 0)
    part.data = static_cast<const std::byte*>(matrix.data) + first * matrix.row_stride * size_of(part.type);
  part.rows = count;
  return part;
}

Table Table::slice(Index first, Index count) const {
  return {orefold::slice(values, first, count), weights.empty() ? weights : weights.subspan(first, count), names};
}

bool is_plain(const Matrix& matrix) {
  return (matrix.type == Scalar::float32 || matrix.type == Scalar::float64) &&
         (matrix.column_stride == 1 || matrix.columns == 1) &&
         (matrix.row_stride == matrix.columns || matrix.rows <= 1);
}

void check_shape(const Table& table) {
  const Matrix& values = table.values;
  if (values.rows < 0) throw InputError(message("The data has ", values.rows, " rows."));
  if (values.data == nullptr && values.rows > 0 && values.columns > 0) throw InputError("The data is a null pointer.");
  if (!table.weights.empty() && std::ssize(table.weights) != values.rows) {
    throw InputError(message("sample_weight has ", table.weights.size(), " entries for ", values.rows, " rows."));
  }
}

std::string name_of_column(Index column, std::span<const std::string> names) {
  return names.empty() ? message("column ", column) : message("column '", names[column], "'");
}

std::string place_of_value(Index row, Index column, std::span<const std::string> names) {
  return message("row ", row, " (counting from 0), ", name_of_column(column, names));
}

void reject_value(double value, const std::string& place) {
  if (std::isnan(value)) {
    throw MissingValue(
        message("The data has a missing value (NaN) at ", place, ". Fill it in, or leave out the row or column."));
  }
  if (std::isinf(value))
    throw InputError(message("The data has infinity at ", place, ". Replace it, or leave out the row."));
  if (std::abs(value) <= max_value) {
    throw InputError(message("Negative values in data cannot be counts, and there is ", value, " at ", place, "."));
  }
  throw InputError(
      message("The data has ", value, " at ", place, ", beyond the limit of ", max_value, ". Rescale the column."));
}

}  // namespace orefold
