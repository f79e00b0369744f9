#pragma once

// Arithmetic on sparse rows. A zero adds nothing to a sum, so walking two rows' entries in the order of the columns
// gives the bits that their dense forms would.

#include <span>
#include <vector>

#include "data/entries.hpp"
#include "kernels/distance.hpp"
#include "kernels/points.hpp"

namespace orefold {

/// A view of one sparse row, whose columns rise.
struct SparseRow {
  const std::int32_t* columns = nullptr;
  const double* values = nullptr;
  Index size = 0;
};

OREFOLD_SHARED SparseRow row_of(const Entries& entries, Index row) {
  return {entries.begin(row), entries.values + entries.first(row), entries.size(row)};
}

/// Calls `visit(column, one's value, other's value)` for each column that either row has, in order.
template <class Visit>
OREFOLD_SHARED void for_union(const SparseRow& one, const SparseRow& other, const Visit& visit) {
  Index left = 0;
  Index right = 0;
  while (left < one.size && right < other.size) {
    const bool takes_left = one.columns[left] <= other.columns[right];
    const bool takes_right = other.columns[right] <= one.columns[left];
    visit(takes_left ? one.columns[left] : other.columns[right], one.values[left] * takes_left,
          other.values[right] * takes_right);
    left += takes_left;
    right += takes_right;
  }
  for (; left < one.size; ++left) visit(one.columns[left], one.values[left], 0.0);
  for (; right < other.size; ++right) visit(other.columns[right], 0.0, other.values[right]);
}

OREFOLD_SHARED double squared_distance(const SparseRow& one, const SparseRow& other) {
  double sums[distance_lanes] = {};
  for_union(one, other, [&](std::int32_t column, double x, double y) {
    sums[column % distance_lanes] = add_squared_difference(sums[column % distance_lanes], x, y);
  });
  return join_lanes(sums[0], sums[1], sums[2], sums[3]);
}

/// A few sparse rows that a driver holds, as Points holds dense ones.
struct SparseRows {
  Index columns = 1;
  std::vector<Index> starts{0};
  std::vector<std::int32_t> indices{};
  std::vector<double> values{};

  static SparseRows of(const Points& points) {
    SparseRows rows{points.columns};
    for (Index point = 0; point < points.count(); ++point) rows.append_dense(points[point]);
    return rows;
  }

  Index count() const { return std::ssize(starts) - 1; }
  Index bytes() const { return 8 * std::ssize(starts) + 12 * std::ssize(values); }

  SparseRow operator[](Index row) const {
    return {indices.data() + starts[row], values.data() + starts[row], starts[row + 1] - starts[row]};
  }

  /// `place` returns a pointer to a list on some device.
  Entries view(auto&& place) const {
    return {place(starts), place(indices), count(), place(values), 0, std::ssize(values)};
  }

  void append(const SparseRow& row) {
    indices.insert(indices.end(), row.columns, row.columns + row.size);
    values.insert(values.end(), row.values, row.values + row.size);
    starts.push_back(std::ssize(values));
  }

  /// Appends the values that are not zero. They belong to the `named` columns, or without those to all of them.
  void append_dense(std::span<const double> row, std::span<const std::int32_t> named = {}) {
    Index size = starts.back();
    indices.resize(size + row.size());
    values.resize(size + row.size());
    for (std::size_t at = 0; at < row.size(); ++at) {
      indices[size] = named.empty() ? static_cast<std::int32_t>(at) : named[at];
      values[size] = row[at];
      size += row[at] != 0 ? 1 : 0;
    }
    indices.resize(size);
    values.resize(size);
    starts.push_back(size);
  }

  Points dense() const {
    Points points{columns, std::vector<double>(count() * columns)};
    for (Index row = 0; row < count(); ++row) {
      for (Index at = starts[row]; at < starts[row + 1]; ++at) points[row][indices[at]] = values[at];
    }
    return points;
  }

  static void fields(auto& self, auto&& visit) {
    visit("columns", self.columns);
    visit("starts", self.starts);
    visit("indices", self.indices);
    visit("values", self.values);
  }
};

/// Returns the Points or SparseRows with these numbers, in this order.
template <class Rows>
Rows chosen_from(const Rows& rows, std::span<const Index> numbers) {
  Rows chosen{rows.columns};
  if constexpr (std::is_same_v<Rows, Points>) chosen.values.reserve(numbers.size() * rows.columns);
  for (const Index number : numbers) chosen.append(rows[number]);
  return chosen;
}

}  // namespace orefold
