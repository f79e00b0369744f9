#include "mining/bayes/zero_inflation.hpp"

#include <algorithm>
#include <cmath>

namespace orefold::bayes {
namespace {

double weight_of_values(const ClassSums& sums, Index label, Index column) {
  return sums.rounded(label, 0) - sums.rounded(label, sums.slots().starts[column] + 2);
}

std::vector<Index> inflated_columns(const ClassSums& sums, const ClassSums& zeros, std::span<const double> two_values) {
  std::vector<Index> columns;
  for (Index column = 0; column < sums.slots().columns(); ++column) {
    if (sums.slots().categories[column] > 0 || !is_missing(two_values[2 * column])) continue;
    for (Index label = 0; label < sums.classes(); ++label) {
      if (2 * zeros.rounded(label, 1 + column) <= std::max(weight_of_values(sums, label, column), 0.0)) continue;
      columns.push_back(column);
      break;
    }
  }
  return columns;
}

/// Zeros add nothing to the sums of values and of squares, so only the weight of the missing values changes.
ClassSums with_zeros_missing(Context& context, const ClassSums& sums, const ClassSums& zeros,
                             std::span<const Index> columns) {
  const Slots& slots = sums.slots();
  std::vector<double> terms = sums.terms();
  for (Index from = 0; from < std::ssize(zeros.terms()); from += zeros.slots().count()) {
    const Index to = std::ssize(terms);
    terms.resize(to + slots.count());
    for (const Index column : columns) terms[to + slots.starts[column] + 2] = zeros.terms()[from + 1 + column];
  }
  return {context, sums.classes(), slots, terms};
}

}  // namespace

ZeroInflation separate_zeros(Context& context, const ClassSums& sums, const ClassSums& zeros,
                             std::span<const double> two_values, double alpha) {
  const std::vector<Index> columns = inflated_columns(sums, zeros, two_values);
  if (columns.empty()) return {sums, {}};
  const Index width = sums.slots().columns();
  std::vector<double> probabilities(sums.classes() * width, NAN);
  for (Index label = 0; label < sums.classes(); ++label) {
    for (const Index column : columns) {
      const double total = weight_of_values(sums, label, column) + 2 * alpha;
      const double share = total > 0 ? (zeros.rounded(label, 1 + column) + alpha) / total : 0.5;
      probabilities[label * width + column] = std::min(share, 1.0);
    }
  }
  return {with_zeros_missing(context, sums, zeros, columns), std::move(probabilities)};
}

}  // namespace orefold::bayes
