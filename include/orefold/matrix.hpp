#pragma once

#include <cstdint>
#include <type_traits>

namespace orefold {

/// Archives store these numbers, so they never change.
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

/// Where memory lives: the index of a GPU, or `host`.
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
  const Scalar type = std::is_same_v<T, float> ? Scalar::float32 : Scalar::float64;
  return {data, type, rows, columns, columns, 1, place};
}

}  // namespace orefold
