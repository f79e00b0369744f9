#include "kernels/filter_tables.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace orefold {
namespace {

constexpr double float_rounding = 0x1p-24;
constexpr Index preparation_work = 40;  // Per value.

/// Errors grow with the distance from the origin, so it is a median, which a stray centre cannot drag away.
std::vector<float> median_origin(const Points& centres, double scale) {
  std::array<double, 15> sample{};
  const Index count = std::min(centres.count(), std::ssize(sample));
  const Index step = centres.count() / count;
  std::vector<float> origin(centres.columns);
  for (Index column = 0; column < centres.columns; ++column) {
    for (Index index = 0; index < count; ++index) sample[index] = centres[index * step][column];
    std::nth_element(sample.begin(), sample.begin() + count / 2, sample.begin() + count);
    origin[column] = static_cast<float>(sample[count / 2] * scale);
  }
  return origin;
}

/// `extra_error` is relative to |X|^2 + |C|^2, and comes on top of float32 rounding.
ScoreBounds score_bounds(const FilterTables& tables, double extra_error) {
  const double rounding = 1.2 * static_cast<double>(tables.columns + 8) * float_rounding;
  const double centre_error = 2 * rounding + extra_error;
  ScoreBounds bounds{static_cast<float>(rounding + extra_error), {}, {}};
  for (const double norm : tables.norms) {
    bounds.bias.push_back(static_cast<float>((1 - centre_error) * norm));
    bounds.slack.push_back(static_cast<float>(2 * centre_error * norm));
  }
  bounds.bias.resize(tables.padded_count, std::numeric_limits<float>::infinity());
  bounds.slack.resize(tables.padded_count);
  return bounds;
}

double quantisation_error(Index columns) {
  const double per_vector = 0.51 * std::sqrt(static_cast<double>(columns)) / coarse_length;
  return 2.05 * per_vector;
}

}  // namespace

double filter_scale(const Points& centres, double row_magnitude, Scalar row_type) {
  double magnitude = std::max(row_magnitude, std::numeric_limits<double>::min());
  for (const double value : centres.values) magnitude = std::max(magnitude, std::abs(value));
  // The scale must fit the row's type, and must not resolve differences whose float64 squares underflow.
  const int largest_exponent = row_type == Scalar::float32 ? 100 : 400;
  return std::ldexp(1.0, std::min(40 - std::ilogb(magnitude), largest_exponent));
}

FilterTables::FilterTables(Context& context, const Points& centres, double scale, Index group)
    : columns(centres.columns),
      padded_count(round_up(centres.count(), group)),
      scale(scale),
      origin(median_origin(centres, scale)),
      values(padded_count * columns),
      norms(centres.count()) {
  context.for_ranges(centres.count(), columns * preparation_work, [&](Index first, Index last) {
    for (Index centre = first; centre < last; ++centre) {
      double norm = 0;
      for (Index column = 0; column < columns; ++column) {
        const double shifted = centres[centre][column] * scale - origin[column];
        values[centre * columns + column] = static_cast<float>(-2 * shifted);
        norm += shifted * shifted;
      }
      norms[centre] = norm;
    }
  });
  bounds = score_bounds(*this, 0);
}

CoarseTables::CoarseTables(Context& context, const FilterTables& fine)
    : pairs(fine.padded_count * divide_up(fine.columns, 2)),
      units(fine.padded_count),
      bounds(score_bounds(fine, quantisation_error(fine.columns))) {
  const Index width = divide_up(fine.columns, 2);
  context.for_ranges(std::ssize(fine.norms), fine.columns * preparation_work, [&](Index first, Index last) {
    for (Index centre = first; centre < last; ++centre) {
      const double length = std::max<double>(2 * std::sqrt(fine.norms[centre]), coarse_shortest);
      units[centre] = static_cast<float>(length / coarse_length);
      const double steps_per_unit = 1.0 / units[centre];
      for (Index column = 0; column < fine.columns; ++column) {
        const double steps = fine.values[centre * fine.columns + column] * steps_per_unit;
        const auto half = static_cast<std::uint16_t>(static_cast<int>(steps + std::copysign(0.5, steps)));
        pairs[centre * width + column / 2] |= static_cast<std::int32_t>(std::uint32_t{half} << (column % 2 * 16));
      }
    }
  });
}

}  // namespace orefold
