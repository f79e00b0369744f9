#pragma once

// Training adds only integers, so that no result depends on the order of the rows or on where they lie.

#include "core/ordered_key.hpp"
#include "mining/ensemble/objective.hpp"

namespace orefold::ensemble {

/// Holds the sums over some rows of their quantised gradients and Hessians, with their number.
struct Sums {
  Index gradient = 0;
  Index hessian = 0;
  Index rows = 0;

  OREFOLD_SHARED Sums operator+(const Sums& other) const {
    return {gradient + other.gradient, hessian + other.hessian, rows + other.rows};
  }
  OREFOLD_SHARED Sums operator-(const Sums& other) const {
    return {gradient - other.gradient, hessian - other.hessian, rows - other.rows};
  }
};

/// Packed sums share one word, so that a row takes one addition. From the top, it has 28 bits of gradient, 23 of
/// Hessian and 13 of rows, which is enough for `most_packed_rows`.
using PackedSums = std::int64_t;

inline constexpr int packed_row_bits = 13;
inline constexpr int packed_gradient_shift = 36;
inline constexpr Index most_packed_rows = (1 << packed_row_bits) - 1;
inline constexpr int gradient_levels = 16382;
inline constexpr int hessian_levels = 1022;

OREFOLD_SHARED Sums unpacked(PackedSums packed) {
  return {packed >> packed_gradient_shift, (packed & ((Index{1} << packed_gradient_shift) - 1)) >> packed_row_bits,
          packed & most_packed_rows};
}

/// Holds a row's number and its quantised derivatives.
struct alignas(8) QuantisedRow {
  std::uint32_t row;
  std::int16_t gradient;
  std::int16_t hessian;

  OREFOLD_SHARED PackedSums packed() const {
    return gradient * (Index{1} << packed_gradient_shift) + (Index{hessian} << packed_row_bits) + 1;
  }
};

/// Chooses the rows of one tree, and rounds their derivatives up or down at random, which keeps sums unbiased. The
/// draws depend only on the row's number in the whole dataset.
struct Quantiser {
  Index output = 0;
  double gradient_scale = 0;
  double hessian_scale = 0;
  RandomStream noise{};
  RandomStream sample_draws{};
  double subsample = 1;

  OREFOLD_SHARED bool takes(const ObjectiveView& objective, Index row, double weight) const {
    return (weight > 0) & !objective.is_held_out(row) & (sample_draws.uniform(row) < subsample);
  }

  OREFOLD_SHARED QuantisedRow quantised(const Derivatives& exact, Index row, std::uint32_t number) const {
    constexpr int above_zero = gradient_levels + 2;  // A conversion rounds down only if its number is positive.
    const std::uint64_t bits = noise.bits(row);
    const double first = (static_cast<std::int32_t>(bits & 0xFFFFFF) + 0.5) * 0x1p-24;
    const double second = (static_cast<std::int32_t>(bits >> 40) + 0.5) * 0x1p-24;
    const auto gradient =
        static_cast<std::int32_t>(exact.gradient * gradient_scale + (above_zero + first)) - above_zero;
    const auto hessian = static_cast<std::int32_t>(exact.hessian * hessian_scale + second);
    return {number, static_cast<std::int16_t>(gradient), static_cast<std::int16_t>(hessian)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("output", self.output);
    visit("gradient_scale", self.gradient_scale);
    visit("hessian_scale", self.hessian_scale);
    visit("noise", self.noise);
    visit("sample_draws", self.sample_draws);
    visit("subsample", self.subsample);
  }
};

/// Returns the scale that takes a magnitude to `levels`. One that is too small to scale counts as zero.
inline double scale_for(double magnitude, double levels) {
  return magnitude > 0x1p-900 ? levels / magnitude : 0;
}

/// Rounds the terms of a sum to integers, and holds each to a size at which the sum cannot overflow.
struct FixedPoint {
  double scale = 0;
  double most = 0;

  static FixedPoint for_sum(Index terms, double largest) {
    const double most = std::floor(0x1p62 / static_cast<double>(terms));
    return {scale_for(largest, most), most};
  }

  OREFOLD_SHARED Index operator()(double term) const {
    const double scaled = term * scale + (term < 0 ? -0.5 : 0.5);
    return static_cast<Index>(scaled < most ? scaled : most);
  }

  double value_of(Index sum) const { return scale > 0 ? static_cast<double>(sum) / scale : 0; }

  static void fields(auto& self, auto&& visit) {
    visit("scale", self.scale);
    visit("most", self.most);
  }
};

/// Returns an integer that sorts as the number's magnitude does. A loop that finds their maximum vectorises.
OREFOLD_SHARED Index magnitude_key(double value) {
  return bits_as<Index>(value) & INT64_MAX;
}

/// A leaf's quantile is found by radix selection, on keys that keep the first 20 bits of a residual's fraction.
inline constexpr int digit_bits = 8;
inline constexpr int key_digits = 4;
inline constexpr Index digit_values = 1 << digit_bits;

OREFOLD_SHARED std::uint32_t residual_key(double residual) {
  return static_cast<std::uint32_t>(key_of(residual) / (Index{1} << 32) + (Index{1} << 31));
}

inline double residual_of(std::uint32_t key) {
  return value_of((Index{key} - (Index{1} << 31)) * (Index{1} << 32));
}

/// Returns a key's next digit if its first `known` digits are `prefix`, and otherwise -1.
OREFOLD_SHARED Index next_digit(std::uint32_t key, int known, std::uint32_t prefix) {
  const std::uint32_t digits = key >> (key_digits - 1 - known) * digit_bits;
  return digits >> digit_bits == prefix ? Index{digits % digit_values} : -1;
}

}  // namespace orefold::ensemble
