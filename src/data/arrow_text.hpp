#pragma once

// Reads the strings of Arrow's three layouts for text. A position includes the array's offset.

#include <array>
#include <string_view>

#include "data/arrow_abi.hpp"
#include "kernels/keyed/values.hpp"

namespace orefold {

template <class Offset>
std::string_view text_at(const ArrowArray& array, Index position) {
  const auto start = keyed::element_of<Offset>(array.buffers[1], position);
  const auto end = keyed::element_of<Offset>(array.buffers[1], position + 1);
  return {static_cast<const char*>(array.buffers[2]) + start, static_cast<std::size_t>(end - start)};
}

inline std::string_view viewed_text_at(const ArrowArray& array, Index position) {
  constexpr int most_inline = 12;
  const auto [length, prefix, buffer, start] =
      keyed::element_of<std::array<std::int32_t, 4>>(array.buffers[1], position);
  const char* letters = length <= most_inline ? static_cast<const char*>(array.buffers[1]) + 16 * position + 4
                                              : static_cast<const char*>(array.buffers[2 + buffer]) + start;
  return {letters, static_cast<std::size_t>(length)};
}

}  // namespace orefold
