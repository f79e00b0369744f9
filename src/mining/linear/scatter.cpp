#include "mining/linear/scatter.hpp"

#include <algorithm>

#include "core/message.hpp"
#include "mining/classes/sample.hpp"
#include "orefold/error.hpp"

namespace orefold::linear {
namespace {

constexpr auto overflow = "The products of the values overflow. Scale them with standardize=True.";

/// The last row and column of the sums are those of a one. The mean is that of the values as they were summed.
Scatter centred(const Points& sums) {
  const Index size = sums.columns - 1;
  Scatter scatter{sums[size][size], std::vector<double>(size), zero_matrix(size, size)};
  if (scatter.weight == 0) throw InputError("Every training row is dropped, or has a weight of zero.");
  for (Index at = 0; at < size; ++at) scatter.mean[at] = sums[size][at] / scatter.weight;
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column < size; ++column)
      scatter.matrix[row][column] = sums[row][column] - scatter.weight * (scatter.mean[row] * scatter.mean[column]);
  }
  return scatter;
}

/// Returns whether taking out the mean has left a column fewer than about ten digits.
bool has_cancelled(const Scatter& scatter) {
  for (Index at = 0; at < std::ssize(scatter.mean); ++at) {
    if (scatter.weight * scatter.mean[at] * scatter.mean[at] > 1e5 * scatter.matrix[at][at]) return true;
  }
  return false;
}

/// A column that varies only in the last bits of its values counts as constant.
void clear_constant_columns(Scatter& scatter) {
  for (Index at = 0; at < std::ssize(scatter.mean); ++at) {
    const double rounding = 1e-15 * scatter.mean[at];
    if (scatter.matrix[at][at] > scatter.weight * rounding * rounding) continue;
    for (Index other = 0; other < std::ssize(scatter.mean); ++other)
      scatter.matrix[at][other] = scatter.matrix[other][at] = 0;
  }
}

}  // namespace

Points Scatter::products(bool centres) const {
  Points sums = matrix;
  for (Index row = 0; row < sums.count() && !centres; ++row) {
    for (Index column = 0; column < sums.columns; ++column) sums[row][column] += weight * (mean[row] * mean[column]);
  }
  return sums;
}

Reservation reserve_matrices(Dataset& data, Index size) {
  constexpr Index most = 20'000;
  if (size > most) {
    throw InputError(message("This fit needs a square matrix of ", size, " features, and the limit is ", most,
                             ". Leave out the columns that have many categories."));
  }
  return data.context().budget(host).reserve(48 * size * size, "the matrix of cross products");
}

Points gram_of(Dataset& data, const GramPass& pass) {
  const std::vector<double> sums = totals_of(data.fold(pass), pass.size() + 1).sums;
  if (sums.back() != 0) throw InputError(overflow);
  Points matrix = zero_matrix(pass.width(), pass.width());
  auto next = sums.begin();
  for (Index row = 0; row < pass.width(); ++row) {
    for (Index column = row; column < pass.width(); ++column) matrix[row][column] = matrix[column][row] = *next++;
  }
  return matrix;
}

std::vector<double> medians_of(const GatheredRows& sample) {
  constexpr Index most = 32;  // A shift has only to be near the bulk of the values.
  std::vector<Index> rows;
  for (Index row = 0; row < sample.rows.count(); ++row) {
    if (sample.weights[row] > 0) rows.push_back(row);
  }
  const Index count = std::min(std::ssize(rows), most);
  std::vector<double> medians(sample.rows.columns);
  std::vector<double> values(count);
  for (Index column = 0; column < sample.rows.columns && count > 0; ++column) {
    for (Index at = 0; at < count; ++at) values[at] = sample.rows[rows[at * std::ssize(rows) / count]][column];
    std::ranges::nth_element(values, values.begin() + count / 2);
    medians[column] = values[count / 2];
  }
  return medians;
}

Scatter scatter_of(Dataset& data, Index targets) {
  data.context().begin_stage("Summing products", 1);
  GramPass pass{LinearMap::of(data.width(), {}, targets)};
  if (data.is_sparse()) {
    pass.map.resize(pass.map.inputs());
    for (Index input = 0; input < pass.map.inputs(); ++input) pass.map.at(input, input) = 1;
  } else {
    std::ranges::copy(medians_of(draw_sample(data, 256, 0, {})), pass.map.shift.begin());
  }
  Scatter scatter = centred(gram_of(data, pass));
  if (has_cancelled(scatter)) {
    add_multiple(pass.map.shift, 1, scatter.mean);
    scatter = centred(gram_of(data, pass));
  }
  add_multiple(scatter.mean, 1, pass.map.shift);
  clear_constant_columns(scatter);
  return scatter;
}

LinearMap projection_onto(Index columns, std::span<const double> origin, const Points& directions, Index further) {
  LinearMap map = LinearMap::of(columns, {}, std::ssize(origin) - columns);
  std::ranges::copy(origin, map.shift.begin());
  map.resize(directions.count() + further);
  for (Index input = 0; input < directions.columns; ++input) {
    for (Index output = 0; output < directions.count(); ++output) map.at(input, output) = directions[output][input];
  }
  return map;
}

Points times_cross_products(const SlopeSummer& summer, std::span<const double> origin, const Points& directions,
                            double target_squares) {
  const Index features = summer.data().width();
  // Sparse rows visit the lines of the map at random, so a pass takes only as many directions as keep those in the
  // cache.
  const Index band = summer.data().is_sparse() ? 32 : directions.count();
  Points products = zero_matrix(directions.count(), features);
  for (Index top = 0; top < directions.count(); top += band) {
    const Index count = std::min(band, directions.count() - top);
    const auto own = std::span(directions.values).subspan(top * directions.columns, count * directions.columns);
    const std::vector<double> sums =
        summer.sums_of({projection_onto(features, origin, {directions.columns, huge_page_copy(own)})}, target_squares);
    if (sums.back() != 0) throw InputError(overflow);
    summer.data().context().for_ranges(features, 8 * count, [&](Index first, Index last) {
      for (Index feature = first; feature < last; ++feature) {
        for (Index row = 0; row < count; ++row) products[top + row][feature] = sums[feature * count + row];
      }
    });
  }
  return products;
}

Scatter scatter_along(Dataset& data, std::span<const double> mean, const Points& directions) {
  data.context().begin_stage("Refining", 1);
  GramPass pass{projection_onto(data.width(), mean, directions, 1)};
  pass.map.coefficients.back() = 1;
  Scatter scatter = centred(gram_of(data, pass));
  for (Index at = 0; at < directions.count(); ++at) scatter.mean[at] += dot_of(directions[at], mean);
  return scatter;
}

}  // namespace orefold::linear
