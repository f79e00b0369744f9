#pragma once

// Reads single values from the buffers of Arrow arrays. A position includes the array's offset.

#include <array>
#include <string_view>

#include "core/unaligned.hpp"
#include "data/arrow_format.hpp"

namespace orefold {

inline bool bit_at(const void* bits, Index position) {
  return ((static_cast<const std::uint8_t*>(bits)[position / 8] >> (position % 8)) & 1) != 0;
}

/// Returns the validity bitmap, or null if all values are valid.
inline const std::uint8_t* validity_of(const ArrowArray& array) {
  return array.null_count != 0 && array.n_buffers > 0 ? static_cast<const std::uint8_t*>(array.buffers[0]) : nullptr;
}

inline bool is_valid_at(const std::uint8_t* validity, Index position) {
  return validity == nullptr || bit_at(validity, position);
}

/// Returns the position in the child array at which a list starts.
inline Index list_start_at(const ArrowArray& array, const ArrowFormat& format, Index position) {
  if (format.scalar == Scalar::int32) return value_at<std::int32_t>(array.buffers[1], position);
  return value_at<std::int64_t>(array.buffers[1], position);
}

template <class Offset>
std::string_view offset_text_at(const ArrowArray& array, Index position) {
  const auto start = value_at<Offset>(array.buffers[1], position);
  const auto end = value_at<Offset>(array.buffers[1], position + 1);
  return {static_cast<const char*>(array.buffers[2]) + start, static_cast<std::size_t>(end - start)};
}

inline std::string_view viewed_text_at(const ArrowArray& array, Index position) {
  constexpr int most_inline = 12;
  const auto [length, prefix, buffer, start] = value_at<std::array<std::int32_t, 4>>(array.buffers[1], position);
  const char* letters = length <= most_inline ? static_cast<const char*>(array.buffers[1]) + 16 * position + 4
                                              : static_cast<const char*>(array.buffers[2 + buffer]) + start;
  return {letters, static_cast<std::size_t>(length)};
}

/// Reads a string in any of the three layouts of text.
inline std::string_view text_at(const ArrowArray& array, ArrowLayout layout, Index position) {
  if (layout == ArrowLayout::text) return offset_text_at<std::int32_t>(array, position);
  if (layout == ArrowLayout::long_text) return offset_text_at<std::int64_t>(array, position);
  return viewed_text_at(array, position);
}

}  // namespace orefold
