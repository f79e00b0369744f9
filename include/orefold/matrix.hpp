#pragma once

#include <cstdint>
#include <type_traits>

namespace orefold {

/// The type of a stored number. Archives store these values, so they never change.
enum class Scalar : std::uint8_t {
  float16 = 0,
  float32 = 1,
  float64 = 2,
  int8 = 3,
  int16 = 4,
  int32 = 5,
  int64 = 6,
  uint8 = 7,
  uint16 = 8,
  uint32 = 9,
  uint64 = 10,
};

template <class T>
  requires std::is_arithmetic_v<T> && (sizeof(T) <= 8)
constexpr Scalar scalar_of() {
  constexpr int width_rank = __builtin_ctz(sizeof(T));
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? Scalar::float32 : Scalar::float64;
  constexpr Scalar narrowest = std::is_signed_v<T> ? Scalar::int8 : Scalar::uint8;
  return static_cast<Scalar>(static_cast<int>(narrowest) + width_rank);
}

/// The location of some memory: the index of a GPU, or `host`.
using Place = int;
inline constexpr Place host = -1;

/// A view of numbers that the caller owns. Orefold never writes to them.
struct Matrix {
  const void* data = nullptr;
  Scalar type = Scalar::float64;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t row_stride = 0;  ///< Strides count elements, and may be zero or negative.
  std::int64_t column_stride = 1;
  Place place = host;
};

template <class T>
  requires std::is_same_v<T, float> || std::is_same_v<T, double>
Matrix row_major(const T* data, std::int64_t rows, std::int64_t columns, Place place = host) {
  return {data, scalar_of<T>(), rows, columns, columns, 1, place};
}

}  // namespace orefold
