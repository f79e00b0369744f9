#include "kernels/filter_tables.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

namespace orefold {
namespace {

constexpr double float_rounding = 0x1p-24;
constexpr Index preparation_work = 40;  // This is the work for each value.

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

double rounding_error(Index columns) {
  return 1.2 * static_cast<double>(columns + 8) * float_rounding;
}

/// `extra_error` is relative to |X|^2 + |C|^2, and comes on top of float32 rounding.
ScoreBounds score_bounds(const FilterTables& tables, const std::vector<double>& norms, double extra_error) {
  const double rounding = rounding_error(tables.columns);
  const double centre_error = 2 * rounding + extra_error;
  ScoreBounds bounds{static_cast<float>(rounding + extra_error), {}, {}};
  for (const double norm : norms) {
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

double filter_scale(double magnitude, Scalar row_type) {
  // The scale must fit the row's type, and must not resolve differences whose float64 squares underflow.
  const int largest_exponent = row_type == Scalar::float32 ? 100 : 400;
  const int exponent = std::ilogb(std::max(magnitude, std::numeric_limits<double>::min()));
  return std::ldexp(1.0, std::min(40 - exponent, largest_exponent));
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
  bounds = score_bounds(*this, norms, 0);
}

CoarseTables::CoarseTables(Context& context, const FilterTables& fine, const std::vector<Label>& order)
    : width(divide_up(fine.columns, 2)), pairs(fine.padded_count * width), units(fine.padded_count) {
  std::vector<double> norms(order.size());
  context.for_ranges(std::ssize(order), fine.columns * preparation_work, [&](Index first, Index last) {
    std::vector<std::int16_t> rounded(2 * width);
    for (Index position = first; position < last; ++position) {
      const float* values = &fine.values[order[position] * fine.columns];
      norms[position] = fine.norms[order[position]];
      const double length = std::max<double>(2 * std::sqrt(norms[position]), coarse_shortest);
      units[position] = static_cast<float>(length / coarse_length);
      const double steps_per_unit = 1.0 / units[position];
      for (Index column = 0; column < fine.columns; ++column) {
        const double steps = values[column] * steps_per_unit;
        rounded[column] = static_cast<std::int16_t>(steps + std::copysign(0.5, steps));
      }
      std::memcpy(&pairs[position * width], rounded.data(), rounded.size() * sizeof rounded[0]);
    }
  });
  bounds = score_bounds(fine, norms, quantisation_error(fine.columns) + rounding_error(fine.columns));
}

}  // namespace orefold
