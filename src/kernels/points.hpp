#pragma once

#include <span>
#include <vector>

#include "core/shared.hpp"

namespace orefold {

/// A few rows that a driver holds, such as centres. They are always float64, which holds any float32 exactly.
struct Points {
  Index columns = 1;
  std::vector<double> values{};  ///< They are row-major.

  Index count() const { return std::ssize(values) / columns; }
  std::span<double> operator[](Index point) { return std::span(values).subspan(point * columns, columns); }
  std::span<const double> operator[](Index point) const { return std::span(values).subspan(point * columns, columns); }
  void append(std::span<const double> points) { values.insert(values.end(), points.begin(), points.end()); }

  static void fields(auto& self, auto&& visit) {
    visit("columns", self.columns);
    visit("values", self.values);
  }
};

}  // namespace orefold
