#pragma once

#include <cstdint>
#include <type_traits>

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold {

template <class T>
OREFOLD_SHARED bool is_missing(T value) {
  return value != value;  // NOLINT(misc-redundant-expression)
}

/// An IEEE binary16 number, which can only be read.
struct Half {
  std::uint16_t bits;

  OREFOLD_SHARED explicit operator double() const {
    const int exponent = (bits >> 10) & 0x1F;
    const std::uint64_t fraction = bits & 0x3FFU;
    const std::uint64_t wide_exponent = exponent == 0x1F ? 0x7FF : exponent + 1008;
    const double magnitude = exponent == 0 ? static_cast<double>(fraction) * 0x1p-24
                                           : bits_as<double>((wide_exponent << 52) | (fraction << 42));
    return (bits & 0x8000U) != 0 ? -magnitude : magnitude;
  }
};

/// Calls `visit(T{})` with the C++ type of `type`.
template <class Visitor>
decltype(auto) visit_scalar(Scalar type, Visitor&& visit) {
  switch (type) {
    case Scalar::float16: return visit(Half{});
    case Scalar::float32: return visit(float{});
    case Scalar::int8: return visit(std::int8_t{});
    case Scalar::int16: return visit(std::int16_t{});
    case Scalar::int32: return visit(std::int32_t{});
    case Scalar::int64: return visit(std::int64_t{});
    case Scalar::uint8: return visit(std::uint8_t{});
    case Scalar::uint16: return visit(std::uint16_t{});
    case Scalar::uint32: return visit(std::uint32_t{});
    case Scalar::uint64: return visit(std::uint64_t{});
    case Scalar::float64: break;
  }
  return visit(double{});
}

/// Calls `visit(T{})` with float or double, the two types that steps compute on.
template <class Visitor>
decltype(auto) visit_real(Scalar type, Visitor&& visit) {
  if (type == Scalar::float32) return visit(float{});
  return visit(double{});
}

inline Index size_of(Scalar type) {
  return visit_scalar(type, [](auto value) { return static_cast<Index>(sizeof value); });
}

}  // namespace orefold
