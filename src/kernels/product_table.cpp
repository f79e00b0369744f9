#include "kernels/product_table.hpp"

#include <array>

#include "kernels/filter_tables.hpp"
#include "kernels/sparse_lines.hpp"

namespace orefold {

template <class Real>
ProductTable<Real>::ProductTable(Context& context, const Entries& points, Index columns, double magnitude)
    : instructions_(context.instruction_set()), norms_(round_up(points.rows, line_unit<Real>)) {
  constexpr auto purpose = "a table of sparse points";
  const Index stride = std::ssize(norms_);
  const double scale = filter_scale(magnitude, Scalar::float64);
  lines_ = HostArray<std::int32_t>(context.budget(host), columns, purpose);
  std::fill_n(lines_.data(), columns, 0);
  for (Index at = points.first(0); at < points.first(points.rows); ++at) lines_[points.indices[at]] = 1;
  std::int32_t used = 0;
  for (Index column = 0; column < columns; ++column) lines_[column] = lines_[column] != 0 ? ++used : 0;
  table_ = HostArray<Real>(context.budget(host), (used + 1) * stride, purpose);
  view_ = {points, lines_.data(), table_.data(), norms_.data(), stride, scale};
  std::fill_n(table_.data(), stride, 0);

  // A run of columns stays in the cache while every point writes to it.
  const Index run = std::max<Index>((Index{1} << 15) / stride * columns / (used + 1), 256);
  context.for_ranges(divide_up(columns, run), Index{1} << 17, [&](Index first_run, Index last_run) {
    for (Index first = first_run * run; first < last_run * run; first += run) {
      const Index last = std::min(first + run, columns);
      for (Index column = first; column < last; ++column) {
        if (lines_[column] > 0) std::fill_n(&table_[lines_[column] * stride], stride, 0);
      }
      for (Index point = 0; point < points.rows; ++point) {
        const SparseRow row = row_of(points, point);
        Index at = std::lower_bound(row.columns, row.columns + row.size, first) - row.columns;
        for (; at < row.size && row.columns[at] < last; ++at)
          table_[lines_[row.columns[at]] * stride + point] = static_cast<Real>(row.values[at] * scale);
      }
    }
  });
  context.for_ranges(points.rows, 4 * points.count / (points.rows + 1) + 8, [&](Index first, Index last) {
    for (Index point = first; point < last; ++point) norms_[point] = view_.bounds_for(row_of(points, point)).row_norm;
  });
}

template <class Real>
void ProductTable<Real>::multiply(const SparseRow& row, Real* products) const {
  constexpr Index batch = 256;
  std::array<ScaledLine<Real>, batch> lines;  // NOLINT(*-member-init): filled up to `count`.
  std::fill_n(products, stride(), 0);
  for (Index first = 0; first < row.size; first += batch) {
    Index count = 0;
    for (Index at = first; at < std::min(first + batch, row.size); ++at) {
      const Index line = lines_[row.columns[at]];
      lines[count] = {table_.data() + line * stride(), static_cast<Real>(row.values[at] * view_.scale)};
      count += line > 0 ? 1 : 0;
    }
    if (count > 0) add_lines(instructions_, lines.data(), count, stride(), products);
  }
}

template class ProductTable<float>;
template class ProductTable<double>;

}  // namespace orefold
