#pragma once

// A number that is added to all of a column's categories, and taken from the intercept, changes no known row's score.
// The loss cannot tell a solver where to stop along that line, so the point is chosen here.

#include "engine/statistics/features.hpp"
#include "orefold/linear.hpp"

namespace orefold::linear {

inline bool has_free_intercept(const LogisticOptions& options) {
  return options.fit_intercept && (options.intercept_scaling == 0 || options.alpha == 0);
}

/// Knows which classes each category of a logistic fit has.
class Contrasts {
 public:
  /// The rows' categories must still be codes.
  Contrasts(Dataset& data, const ValueRange& value_range, const LogisticOptions& options);

  /// Moves one score's coefficients to where the penalty is least. Without one, the categories that have every class
  /// come to add up to zero. Returns what the intercept must gain.
  double centre(std::span<double> coefficients) const;

  /// Returns the features of the categories that lack a class, and so have no finite best coefficient.
  std::vector<Index> unbounded() const;

 private:
  /// The features of one column's categories that have any rows.
  struct Column {
    std::vector<Index> with_every_class;
    std::vector<Index> others;
  };

  double l1_;
  bool has_intercept_;
  std::vector<Column> columns_;
};

}  // namespace orefold::linear
