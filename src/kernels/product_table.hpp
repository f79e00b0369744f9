#pragma once

// Multiplies a sparse row by many points at once. Each column that a point uses has a line in a table, with all the
// points' values side by side. docs/exactness.md derives the bounds.

#include <algorithm>

#include "core/context.hpp"
#include "core/host_array.hpp"
#include "kernels/sparse_rows.hpp"

namespace orefold {

/// Bounds on one row's squared distances, from its products with the points. All are in the table's scale.
struct ProductBounds {
  double row_norm;  ///< This is the row's squared length.
  double error;     ///< A distance is off by at most this share of the two squared lengths.

  static constexpr double underflow = 0x1p-80;

  OREFOLD_SHARED double slack(double norm) const { return error * (row_norm + norm) + underflow; }
  OREFOLD_SHARED double estimate(double norm, double product) const { return (row_norm + norm) - 2 * product; }
};

/// A view of a ProductTable, on either device.
template <class Real>
struct ProductView {
  Entries points;
  const std::int32_t* lines;  ///< Each column has the number of its line. Line 0 is all zeros.
  const Real* table;
  const double* norms;  ///< These are the points' squared lengths, in the scale.
  Index stride;
  double scale;

  /// Returns the scaled product, which is summed in the order of the row's entries.
  OREFOLD_SHARED Real product(const SparseRow& row, Index point) const {
    Real sum = 0;
    for (Index at = 0; at < row.size; ++at) {
      if (const Index line = lines[row.columns[at]]; line > 0)
        sum += static_cast<Real>(row.values[at] * scale) * table[line * stride + point];
    }
    return sum;
  }

  OREFOLD_SHARED ProductBounds bounds_for(const SparseRow& row) const {
    const auto square = [&](Index at) { return (row.values[at] * scale) * (row.values[at] * scale); };
    double norm = 0;
    Index at = 0;
    for (; at + 4 <= row.size; at += 4) norm += join_lanes(square(at), square(at + 1), square(at + 2), square(at + 3));
    for (; at < row.size; ++at) norm += square(at);
    const double error = static_cast<double>(row.size + 8) * 0x1p-23;
    return {norm, error < 1 ? error : 0x1p200};
  }

  /// Bounds on a scaled squared distance.
  struct Interval {
    double lower;
    double upper;
  };

  OREFOLD_SHARED Interval interval(const ProductBounds& bounds, Index point, double product) const {
    const double estimate = bounds.estimate(norms[point], product);
    return {estimate - bounds.slack(norms[point]), estimate + bounds.slack(norms[point])};
  }

  /// Returns far closer bounds than the table's, from a search for the row's columns among the point's.
  OREFOLD_SHARED Interval close_interval(const SparseRow& row, double row_norm, Index point) const {
    const SparseRow own = row_of(points, point);
    double sum = 0;
    for (Index at = 0; at < row.size && own.size > 0; ++at) {
      Index found = 0;
      for (Index length = own.size; length > 1; length -= length / 2)
        found += own.columns[found + length / 2] <= row.columns[at] ? length / 2 : 0;
      if (own.columns[found] == row.columns[at]) sum += (row.values[at] * scale) * (own.values[found] * scale);
    }
    return interval({row_norm, static_cast<double>(row.size + own.size + 16) * 0x1p-51}, point, sum);
  }

  /// Returns a squared distance to about twelve digits, from a product of doubles unless that has cancelled.
  OREFOLD_SHARED double squared_distance_from(const SparseRow& row, const ProductBounds& bounds, Index point,
                                              double product) const {
    const double estimate = bounds.estimate(norms[point], product);
    const bool is_accurate = sizeof(Real) == 8 && estimate > 0x1p-8 * (bounds.row_norm + norms[point]) + 0x1p-80;
    return is_accurate ? estimate / scale / scale : squared_distance(row, row_of(points, point));
  }
};

/// The table of some points, in floats or doubles.
template <class Real>
class ProductTable {
 public:
  /// The points must outlive the table. No value of theirs or of a row exceeds `magnitude`.
  ProductTable(Context& context, const Entries& points, Index columns, double magnitude);

  /// Returns the length of an array of products, which is padded to whole vectors.
  Index stride() const { return view_.stride; }
  const ProductView<Real>& view() const { return view_; }

  /// Returns a view of copies, where `copy(pointer, count)` returns a pointer to the copy.
  ProductView<Real> copied(const auto& copy) const {
    const Entries& own = view_.points;
    const Index first = own.first(0);
    const Index count = own.first(own.rows) - first;
    const Entries points{copy(own.starts, own.rows + 1),
                         copy(own.indices + first, count),
                         own.rows,
                         copy(own.values + first, count),
                         own.starts[0],
                         count};
    return {points,
            copy(lines_.data(), lines_.size()),
            copy(table_.data(), table_.size()),
            copy(norms_.data(), std::ssize(norms_)),
            view_.stride,
            view_.scale};
  }

  /// Writes the row's `product` with every point.
  void multiply(const SparseRow& row, Real* products) const;

 private:
  InstructionSet instructions_;
  HostArray<std::int32_t> lines_;
  HostArray<Real> table_;
  std::vector<double> norms_;
  ProductView<Real> view_{};
};

}  // namespace orefold
