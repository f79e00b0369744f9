#include "mining/classes/two_values.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "core/ordered_key.hpp"
#include "reduce/exact_sum.hpp"

namespace orefold {
namespace {

/// The first rows rule out most columns, so that most tables need no pass.
std::vector<Index> columns_with_few_values(Dataset& data, const Slots& slots, std::span<const double> earlier) {
  std::vector<Index> first_rows(std::min(data.rows(), std::clamp<Index>((1 << 15) / data.columns(), 4, 64)));
  std::iota(first_rows.begin(), first_rows.end(), 0);
  const GatheredRows sample = data.gather(first_rows);
  std::vector<Index> columns;
  for (Index column = 0; column < data.columns(); ++column) {
    if (slots.categories[column] > 0 || (!earlier.empty() && is_missing(earlier[2 * column]))) continue;
    std::set<double> values;
    for (Index row = 0; row < sample.rows.count() && values.size() <= 2; ++row) {
      if (sample.weights[row] > 0 && !is_missing(sample.rows[row][column])) values.insert(sample.rows[row][column]);
    }
    if (values.size() <= 2) columns.push_back(column);
  }
  return columns;
}

/// The exact sum of weight * (value - least) * (greatest - value) is zero only if no value lies between them.
bool has_none_between(const ClassSums& sums, Index column, double least, double greatest) {
  constexpr double least_gap = 1e-100;  // Below it, the squares may have underflowed.
  if (greatest - least < least_gap) return false;
  ExactSum total;
  const auto add_weight = [&](double weight) {
    total.add_product(weight * least, -greatest);
    total.add_product(product_error(weight, least), -greatest);
  };
  for (Index start = 0; start < std::ssize(sums.terms()); start += sums.slots().count()) {
    const double* own = &sums.terms()[start + sums.slots().starts[column]];
    total.add_product(own[0], least);
    total.add_product(own[0], greatest);
    total.add(-own[1]);
    add_weight(sums.terms()[start]);
    add_weight(-own[2]);
  }
  return total.rounded().value == 0;
}

}  // namespace

std::vector<double> find_two_values(Dataset& data, const ClassSums& sums, std::span<const double> earlier) {
  std::vector<double> two_values(2 * data.columns(), NAN);
  const RangePass pass{columns_with_few_values(data, sums.slots(), earlier)};
  if (pass.columns.empty()) return two_values;
  data.context().begin_stage("Measuring", 1);
  const auto keys = data.fold(pass).get<Minima>().results();
  const auto minimum = [&](Index at) { return keys[at] == Min<Index>::top ? HUGE_VAL : value_of(keys[at]); };
  for (Index at = 0; const Index column : pass.columns) {
    double least = minimum(at++);
    double greatest = 0 - minimum(at++);
    if (!earlier.empty()) {
      least = std::min(least, earlier[2 * column]);
      greatest = std::max(greatest, earlier[2 * column + 1]);
    }
    if (least < greatest && !has_none_between(sums, column, least, greatest)) continue;
    two_values[2 * column] = least;
    two_values[2 * column + 1] = greatest;
  }
  return two_values;
}

std::unique_ptr<Step> cpu_step(const RangePass& pass, Shard& /*shard*/) {
  return step_from([&](const Block& block, Reduction& result) {
    std::vector<double> minima(2 * pass.columns.size(), HUGE_VAL);
    block.visit([&](const auto* values) {
      for (Index row = 0; row < block.rows; ++row) {
        if (block.weight(row) == 0) continue;
        for (Index at = 0; const Index column : pass.columns) {
          const double value = values[row * block.columns + column];  // A NaN loses both comparisons.
          minima[at] = std::min(minima[at], value);
          minima[at + 1] = std::min(minima[at + 1], -value);
          at += 2;
        }
      }
    });
    result.get<Minima>().update(block.worker, [&](auto& found) {
      for (Index at = 0; at < std::ssize(minima); ++at) {
        if (minima[at] != HUGE_VAL) found[at].update(key_of(minima[at]));
      }
    });
  });
}

}  // namespace orefold
