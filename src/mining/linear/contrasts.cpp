#include "mining/linear/contrasts.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/statistics/class_sums.hpp"

namespace orefold::linear {
namespace {

/// Returns the number whose removal from all the values leaves the least elastic-net penalty.
double least_penalised_shift(std::vector<double> values, double l1) {
  std::ranges::sort(values);
  const auto count = static_cast<double>(values.size());
  const double mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
  for (std::size_t below = 0;; ++below) {
    const double pull = l1 * (count - 2 * static_cast<double>(below)) / count;
    const double best = l1 < 1 ? mean + pull / (1 - l1) : pull == 0 ? 0 : std::copysign(HUGE_VAL, pull);
    if (below == values.size() || best <= values[below]) return below > 0 ? std::max(best, values[below - 1]) : best;
  }
}

}  // namespace

Contrasts::Contrasts(Dataset& data, const ValueRange& value_range, const LogisticOptions& options)
    : l1_(options.alpha > 0 ? options.l1_ratio : 0), has_intercept_(has_free_intercept(options)) {
  const Categories& categories = options.features.categories;
  if (categorical_columns(categories) == 0) return;
  const Index classes = options.alpha == 0 ? options.classes : 1;  // A penalty bounds every coefficient.
  const ClassSums sums = class_sums(data, value_range, classes, categories);
  for (Index column = 0, first = 0; column < data.columns(); ++column) {
    Column own;
    for (Index code = 0; code < categories[column]; ++code) {
      Index seen = 0;
      for (Index label = 0; label < classes; ++label)
        seen += sums.rounded(label, sums.slots().starts[column] + code) > 0 ? 1 : 0;
      if (seen > 0) (seen == classes ? own.with_every_class : own.others).push_back(first + code);
    }
    if (!own.with_every_class.empty() || !own.others.empty()) columns_.push_back(std::move(own));
    first += std::max<Index>(categories[column], 1);
  }
}

double Contrasts::centre(std::span<double> coefficients) const {
  if (!has_intercept_) return 0;
  double total = 0;
  for (const Column& column : columns_) {
    const std::vector<Index>& counted = column.with_every_class.empty() ? column.others : column.with_every_class;
    std::vector<double> values(counted.size());
    std::ranges::transform(counted, values.begin(), [&](Index feature) { return coefficients[feature]; });
    const double shift = least_penalised_shift(std::move(values), l1_);
    for (const Index feature : column.with_every_class) coefficients[feature] -= shift;
    for (const Index feature : column.others) coefficients[feature] -= shift;
    total += shift;
  }
  return total;
}

std::vector<Index> Contrasts::unbounded() const {
  std::vector<Index> features;
  for (const Column& column : columns_) features.insert(features.end(), column.others.begin(), column.others.end());
  return features;
}

}  // namespace orefold::linear
