#pragma once

#include <vector>

#include "kernels/densities.hpp"

namespace orefold {

inline constexpr double half_log_two_pi = 0.9189385332046728;
inline constexpr double root_of_half = 0.7071067811865476;

/// A model's log-priors and density parameters, in the table that the kernels read.
struct Densities {
  DensityForm form = DensityForm::independent;
  Index classes = 0;
  Index columns = 0;
  Slots slots;
  /// After the slots, the independent form has each column's log-probability of an unknown category.
  std::vector<double> table;
  Index zero_slot = 0;  ///< See DensitiesView.

  Densities() = default;

  /// Makes a table of zeros. Only the independent form has categories.
  Densities(DensityForm form, Index classes, Index columns, const Categories& categories = {})
      : form(form),
        classes(classes),
        columns(columns),
        slots(form == DensityForm::independent ? columns : 0, categories) {
    table.resize(slot_count() * stride() + slots.columns() + class_lanes);
  }

  Index slot_count() const {
    if (form == DensityForm::independent) return slots.count();
    return 1 + columns + (form == DensityForm::correlated ? columns * (columns + 1) / 2 : 0);
  }

  /// The stride is padded, as sums in this layout are stored a vector at a time. Counts are not padded, since they may
  /// have millions of columns.
  Index stride() const { return form == DensityForm::counts ? classes : round_up(classes, class_lanes); }

  double& at(Index slot, Index label) { return table[slot * stride() + label]; }
  DensitiesView view() const { return {form, classes, columns, stride(), slots.view(), table.data(), zero_slot}; }

  /// `factor` is one over the standard deviation.
  void set_gaussian(Index label, Index column, double mean, double factor) {
    const Index slot = slots.starts[column];
    at(slot, label) = mean;
    at(slot + 1, label) = factor * root_of_half;
    at(slot + 2, label) = log_of_any(factor) - half_log_two_pi;
  }

  /// Appends a slot for each column, which holds the log-density that its Gaussian has at zero.
  void add_zero_slots() {
    zero_slot = divide_up(std::ssize(table), stride());
    table.resize((zero_slot + columns) * stride() + class_lanes);
    for (Index column = 0; column < columns; ++column) {
      const Index slot = slots.starts[column];
      for (Index label = 0; label < classes && slots.categories[column] == 0; ++label) {
        const double deviation = at(slot, label) * at(slot + 1, label);
        at(zero_slot + column, label) = at(slot + 2, label) - deviation * deviation;
      }
    }
  }

  static void fields(auto& self, auto&& visit) {
    visit("form", self.form);
    visit("classes", self.classes);
    visit("columns", self.columns);
    visit("slots", self.slots);
    visit("table", self.table);
    visit("zero_slot", self.zero_slot);
  }
};

}  // namespace orefold
