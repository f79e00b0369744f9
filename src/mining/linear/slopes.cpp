#include "mining/linear/slopes.hpp"

#include <cmath>

namespace orefold::linear {
namespace {

/// Returns a power of two that brings a norm below 2^25.
double scale_for(double norm) {
  constexpr int most = 400;
  return std::ldexp(1.0, norm > 0 ? std::min(24 - std::ilogb(norm), most) : most);
}

std::vector<double> scales_for(std::vector<double> norms) {
  std::ranges::transform(norms, norms.begin(), scale_for);
  return norms;
}

}  // namespace

SlopeSummer::SlopeSummer(Dataset& data, std::span<const Moments> moments) : data_(data) {
  if (!data.is_sparse()) return;
  norms_.reserve(moments.size() + 1);
  for (const auto& [weight, mean, variance] : moments) norms_.push_back(std::sqrt(weight * (mean * mean + variance)));
  norms_.push_back(std::sqrt(moments.front().weight));
}

std::vector<double> SlopeSummer::sums_of(const SlopePass& pass, double target_squares) const {
  if (!data_.is_sparse()) return totals_of(data_.fold(pass), pass.size() + 1).sums;
  if (!std::ranges::all_of(pass.map.coefficients, [](double value) { return std::abs(value) < 1e150; })) {
    std::vector<double> sums(pass.size() + 1);
    sums.back() = 1;
    return sums;
  }
  const SparseSlopePass sparse{pass, scales_for(norms_), scales_for(slope_norms(pass, target_squares))};
  return unscaled(sparse, data_.fold(sparse));
}

std::vector<double> SlopeSummer::slope_norms(const SlopePass& pass, double target_squares) const {
  const LinearMap& map = pass.map;
  if (pass.is_logistic) {
    const double most = pass.class_weights.empty() ? 1 : std::ranges::max(pass.class_weights);
    return std::vector(map.outputs, most * norms_.back());
  }
  std::vector<double> norms = map.sparse_constants();
  for (double& norm : norms) norm = std::abs(norm) * norms_.back();
  for (Index input = 0; input < map.numbers + map.targets; ++input) {
    const double own = input < map.numbers ? norms_[input] : std::sqrt(target_squares);
    for (Index output = 0; output < map.outputs; ++output) norms[output] += std::abs(map.at(input, output)) * own;
  }
  return norms;
}

std::vector<double> SlopeSummer::unscaled(const SparseSlopePass& pass, const Reduction& result) const {
  const LinearMap& map = pass.slopes.map;
  const auto units = result.get<Counts>(0).results();
  std::vector<double> output_units = pass.output_scales;
  for (double& unit : output_units) unit = 1 / unit;
  const auto slope = [&](Index line, Index output) {
    return static_cast<double>(units[line * map.outputs + output]) * output_units[output];
  };
  std::vector<double> sums = huge_page_zeros(pass.slopes.size() + 1);
  double* of_ones = &sums[(map.inputs() - 1) * map.outputs];
  for (Index output = 0; output < map.outputs; ++output)
    of_ones[output] = slope(map.numbers, output) / pass.column_scales.back();
  data_.context().for_ranges(map.numbers, 8 * map.outputs, [&](Index first, Index last) {
    for (Index line = first; line < last; ++line) {
      const double unit = 1 / pass.column_scales[line];
      for (Index output = 0; output < map.outputs; ++output)
        sums[line * map.outputs + output] = slope(line, output) * unit - map.shift[line] * of_ones[output];
    }
  });
  const ExactVector& losses = result.get<SumGroup>(1).totals()[0];
  for (Index sum = 0; sum < loss_sum_count; ++sum) sums[map.coefficients.size() + sum] = losses.rounded(sum).value;
  return sums;
}

}  // namespace orefold::linear
