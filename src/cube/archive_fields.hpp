#pragma once

// The manifest and the segment files share these helpers for archives.

#include <algorithm>

#include "core/archive.hpp"
#include "core/message.hpp"
#include "cube/dictionary.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {

inline void require(bool holds, std::string_view fault) {
  if (!holds) throw FormatError(message("It is damaged: ", fault, "."));
}

inline void put_texts(Archive& archive, const std::string& name, const Texts& texts) {
  archive.put(name + ".letters", texts.letters);
  archive.put(name + ".ends", texts.ends);
}

inline Texts get_texts(const Archive& archive, const std::string& name) {
  Texts texts{archive.get<std::string>(name + ".letters"), archive.get<std::vector<Integer>>(name + ".ends")};
  const std::vector<Integer>& ends = texts.ends;
  require(
      ends.empty() || (ends.front() >= 0 && std::ranges::is_sorted(ends) && ends.back() == std::ssize(texts.letters)),
      "a list of texts has impossible lengths");
  return texts;
}

/// Splits a list of integers into rows of a fixed width.
inline std::vector<std::span<const Integer>> in_rows(const std::vector<Integer>& numbers, std::size_t width) {
  require(numbers.size() % width == 0, "a table has the wrong size");
  std::vector<std::span<const Integer>> rows;
  for (std::size_t first = 0; first < numbers.size(); first += width) rows.emplace_back(&numbers[first], width);
  return rows;
}

inline bool is_within(Integer number, Integer least, Integer most) {
  return least <= number && number <= most;
}

}  // namespace orefold::cube
