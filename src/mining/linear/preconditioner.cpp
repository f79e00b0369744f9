#include "mining/linear/preconditioner.hpp"

#include <algorithm>
#include <cmath>

#include "engine/statistics/column_use.hpp"
#include "kernels/cholesky.hpp"
#include "mining/classes/sample.hpp"
#include "mining/linear/scatter.hpp"

namespace orefold::linear {
namespace {

/// Scales the weights to add up to 1, or makes them equal if they are all zero.
void normalise_weights(std::vector<double>& weights) {
  double total = 0;
  for (const double weight : weights) total += weight;
  for (double& weight : weights) weight = total > 0 ? weight / total : 1.0 / static_cast<double>(weights.size());
}

/// Returns the median distance from a column's median, of the values that differ from it. Unlike a standard deviation,
/// it does not grow with an outlier, which would make the slopes of all other rows seem to be nothing.
double median_deviation(const GatheredRows& sample, std::span<const double> medians, Index column) {
  std::vector<double> distances;
  for (Index row = 0; row < sample.rows.count(); ++row) {
    const double distance = std::abs(sample.rows[row][column] - medians[column]);
    if (distance > 0 && sample.weights[row] > 0) distances.push_back(distance);
  }
  if (distances.empty()) return HUGE_VAL;
  std::ranges::nth_element(distances, distances.begin() + (std::ssize(distances) - 1) / 2);
  return distances[(distances.size() - 1) / 2];
}

}  // namespace

Preconditioner::Preconditioner(Dataset& data, LinearMap& map, bool centres, double magnitude,
                               std::span<const Moments> moments)
    : outputs_(map.outputs), dense_(map.inputs() <= most_dense_inputs ? map.inputs() : 0), diagonal_(map.terms()) {
  if (data.is_sparse() && dense_ == 0) {
    estimate_from_moments(data, map, centres, moments);
  } else {
    estimate_from_sample(data, map, centres, magnitude);
  }
}

void Preconditioner::estimate_from_moments(Dataset& data, LinearMap& map, bool centres,
                                           std::span<const Moments> moments) {
  const std::vector<Index> entries = entries_by_column(data);
  units_.reserve(map.numbers);
  for (Index column = 0; column < map.numbers; ++column) {
    if (centres) map.shift[column] = moments[column].mean;
    const double offset = moments[column].mean - map.shift[column];
    diagonal_[column] = std::max(moments[column].variance + offset * offset, 1e-100);
    // As for a category, the unit is the size of the values that are present, however few they are.
    const double share = static_cast<double>(std::max<Index>(entries[column], 1)) / static_cast<double>(data.rows());
    units_.push_back(std::sqrt(diagonal_[column] / share));
  }
  diagonal_.back() = 1;
}

void Preconditioner::estimate_from_sample(Dataset& data, LinearMap& map, bool centres, double magnitude) {
  const Index inputs = map.inputs();
  GatheredRows sample = draw_sample(data, 8192, 4 * dense_, {});
  normalise_weights(sample.weights);
  const std::vector<double> medians = medians_of(sample);
  const Block block{.rows = sample.rows.count(), .columns = data.width(), .values = sample.rows.values.data()};
  const MapView view = map.view(host_arrays);
  for (Index number = 0; number < map.numbers && centres; ++number) {
    map.shift[number] = medians[view.column(number)];
    double offset = 0;
    for (Index row = 0; row < block.rows; ++row) offset += sample.weights[row] * view.input<double>(block, row, number);
    map.shift[number] += offset;
  }
  Points values = zero_matrix(block.rows, inputs);
  for (Index row = 0; row < block.rows; ++row) {
    for (Index input = 0; input < inputs; ++input) {
      values[row][input] = view.input<double>(block, row, input);
      diagonal_[input] += sample.weights[row] * values[row][input] * values[row][input];
    }
    for (Index number = 0; number < view.categorical; ++number)
      diagonal_[view.term<double>(block, row, number)] += sample.weights[row];
  }
  // What the sample has missed may be in up to about one row in its number, and for a number may be of any size.
  const double unseen = block.rows < data.rows() ? 1 / static_cast<double>(block.rows) : 0;
  for (Index term = 0; term < map.terms(); ++term) {
    if (term >= inputs) diagonal_[term] += unseen;
    if (diagonal_[term] == 0) diagonal_[term] = std::max(unseen * magnitude * magnitude, 1e-100);
    if (term < map.numbers)
      units_.push_back(std::min(std::sqrt(diagonal_[term]), 2 * median_deviation(sample, medians, view.column(term))));
  }
  if (dense_ == 0) return;
  factor_ = gram_of(*open_sample(data.context(), {inputs, values.values}, sample.weights), {LinearMap::of(inputs)});
}

void Preconditioner::invert(Context& context, std::span<const double> penalties, bool is_diagonal) {
  const double curvature = outputs_ == 1 ? 0.25 : 1.0 / static_cast<double>(outputs_);  // This is so at the start.
  for (std::size_t term = 0; term < diagonal_.size(); ++term)
    diagonal_[term] = curvature * diagonal_[term] + penalties[term];
  dense_ = is_diagonal ? 0 : dense_;
  if (dense_ == 0) return;
  Points hessian = zero_matrix(dense_, dense_);
  for (Index row = 0; row < dense_; ++row) {
    add_multiple(hessian[row], curvature, factor_[row].first(dense_));
    hessian[row][row] = diagonal_[row] * (1 + 1e-13 * static_cast<double>(dense_));
  }
  std::optional<std::vector<double>> root = inverse_cholesky(context, hessian.values, dense_);
  dense_ = root ? dense_ : 0;
  if (root) factor_ = {dense_, *std::move(root)};
}

void Preconditioner::apply(std::span<double> vector) const {
  for (Index at = dense_ * outputs_; at < std::ssize(vector); ++at) vector[at] /= diagonal_[at / outputs_];
  std::vector<double> own(dense_);
  for (Index output = 0; output < outputs_ && dense_ > 0; ++output) {
    for (Index term = 0; term < dense_; ++term) own[term] = vector[term * outputs_ + output];
    own = times(factor_, combination(own, factor_));
    for (Index term = 0; term < dense_; ++term) vector[term * outputs_ + output] = own[term];
  }
}

}  // namespace orefold::linear
