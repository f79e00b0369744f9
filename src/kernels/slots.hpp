#pragma once

// Slots say where each column's numbers lie among those of one class. Sums and parameters are both laid out this way.

#include <algorithm>
#include <vector>

#include "core/scalar.hpp"
#include "orefold/features.hpp"

namespace orefold {

inline constexpr int slots_per_number = 3;

/// A view of Slots, for the host or a GPU.
struct SlotsView {
  const std::int32_t* category_counts;
  const Index* starts;
  Index columns;

  OREFOLD_SHARED Index categories(Index column) const { return category_counts[column]; }

  /// Returns the slot of a category, or -1 if the value is missing or is no code of the column.
  OREFOLD_SHARED Index of_category(Index column, double value) const {
    if (!(value >= 0 && value < category_counts[column])) return -1;
    const auto code = static_cast<std::int32_t>(value);
    return code == value ? starts[column] + code : -1;
  }
};

/// The layout of one class's numbers. Slot 0 is the class's own. Then a column of numbers has three slots, and a
/// categorical one has one for each category.
struct Slots {
  Categories categories;         ///< Has an entry for every column.
  std::vector<Index> starts{1};  ///< Has one more entry than there are columns.

  Slots() = default;

  /// `given` may be empty.
  Slots(Index columns, Categories given) : categories(std::move(given)) {
    categories.resize(columns);
    starts.reserve(columns + 1);
    for (const std::int32_t count : categories)
      starts.push_back(starts.back() + (count > 0 ? count : slots_per_number));
  }

  Index columns() const { return std::ssize(categories); }
  Index count() const { return starts.back(); }
  SlotsView view() const { return {categories.data(), starts.data(), columns()}; }

  bool has_categories() const {
    return std::ranges::any_of(categories, [](std::int32_t count) { return count > 0; });
  }

  static void fields(auto& self, auto&& visit) {
    visit("categories", self.categories);
    visit("starts", self.starts);
  }
};

}  // namespace orefold
