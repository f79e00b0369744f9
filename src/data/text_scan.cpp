#include "data/text_scan.hpp"

#include <algorithm>
#include <cstring>

namespace orefold::text {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_blank(char letter) {
  return letter == ' ' || letter == '\t';
}

/// Finds the last occurrence of a letter. Unlike `rfind`, this is vectorised.
std::size_t last_of(std::string_view block, char letter) {
  const void* found = block.empty() ? nullptr : memrchr(block.data(), letter, block.size());
  return found == nullptr ? nowhere : static_cast<const char*>(found) - block.data();
}

/// Only a run of an odd number of quotes changes anything. Where a field could start, it opens a value or closes one.
/// Anywhere else, no value is open after it, whatever came before. Gives the start of the last run of that kind.
std::size_t last_closing(std::string_view block, std::string_view before_field) {
  for (std::size_t last = last_of(block, '"'); last != nowhere; last = last_of(block, '"')) {
    const std::size_t first = block.find_last_not_of('"', last) + 1;
    if ((last - first) % 2 == 0 && first > 0 && before_field.find(block[first - 1]) == nowhere) return first;
    block = block.substr(0, first);
  }
  return nowhere;
}

/// Returns the end of the last line break outside quotes, or 0. From `start` on, every odd run opens a value or closes
/// one.
std::size_t last_row_end(std::string_view block, std::size_t start) {
  std::size_t end = 0;
  for (bool is_open = false; start < block.size();) {
    const std::size_t quote = std::min(block.find('"', start), block.size());
    const std::size_t line_break = is_open ? nowhere : block.substr(start, quote - start).find_last_of("\r\n");
    if (line_break != nowhere) end = start + line_break + 1;
    start = std::min(block.find_first_not_of('"', quote), block.size());
    is_open = is_open != ((start - quote) % 2 == 1);
  }
  return end;
}

bool starts_field(std::string_view block, std::size_t at, char delimiter) {
  while (at > 0 && block[at - 1] != delimiter && (is_blank(block[at - 1]) || block[at - 1] == '"')) --at;
  return at == 0 || block[at - 1] == delimiter || block[at - 1] == '\n' || block[at - 1] == '\r';
}

bool starts_like_a_code(std::string_view block, std::size_t at, char delimiter) {
  const bool is_padded = block[at] == '0' && block[at + 1] >= '0' && block[at + 1] != delimiter;
  return (is_padded || block[at] == '+') && starts_field(block, at, delimiter);
}

/// Returns whether any of `count` letters may start a code. It has no branches, so that it is vectorised.
bool has_suspect(const char* letters, Index count, char delimiter) {
  const auto bit = [](bool value) { return static_cast<std::uint8_t>(value); };
  std::uint8_t suspects = 0;
  for (Index at = 0; at < count; ++at) {
    const std::uint8_t follows_digit =
        bit(static_cast<std::uint8_t>(letters[at - 2] - '0') < 10);  // A time follows its date in this way.
    const std::uint8_t follows_blank = bit(letters[at - 1] == ' ') & (follows_digit ^ 1);
    const std::uint8_t follows_mark =
        bit(letters[at - 1] < ' ') | bit(letters[at - 1] == '"') | bit(letters[at - 1] == delimiter);
    const std::uint8_t is_padded =
        bit(letters[at] == '0') & bit(letters[at + 1] >= '0') & bit(letters[at + 1] != delimiter);
    suspects |= (follows_blank | follows_mark) & (is_padded | bit(letters[at] == '+'));
  }
  return suspects != 0;
}

bool has_padded_field(std::string_view block, char delimiter) {
  constexpr std::size_t stride = 256;
  for (std::size_t first = 0; first + 1 < block.size(); first += stride) {
    const std::size_t end = std::min(first + stride, block.size() - 1);
    if (first > 0 && !has_suspect(&block[first], static_cast<Index>(end - first), delimiter)) continue;
    for (std::size_t at = first; at < end; ++at) {
      if (starts_like_a_code(block, at, delimiter)) return true;
    }
  }
  return false;
}

/// Any sixteen consecutive digits include eight that start at a multiple of eight.
bool has_long_number(std::string_view block) {
  constexpr std::size_t longest = 15;
  constexpr std::uint64_t high_halves = 0xF0F0F0F0F0F0F0F0;
  constexpr std::uint64_t of_digits = 0x3030303030303030;
  for (std::size_t at = 0; at + sizeof of_digits <= block.size(); at += sizeof of_digits) {
    std::uint64_t word = 0;
    std::memcpy(&word, &block[at], sizeof word);
    if ((word & high_halves) != of_digits) continue;
    std::size_t first = at;
    while (first > 0 && is_digit(block[first - 1])) --first;
    const auto end =
        static_cast<std::size_t>(std::find_if_not(block.begin() + at, block.end(), is_digit) - block.begin());
    if (end - first > longest && (first == 0 || block[first - 1] != '.')) return true;
    at = std::max(at + sizeof word, end - end % sizeof word) - sizeof word;  // The next word is that of the run's end.
  }
  return false;
}

}  // namespace

Index whole_rows(std::string_view block, std::string_view before_field) {
  if (block.ends_with('\r')) block.remove_suffix(1);  // A line feed may follow.
  if (before_field.empty()) return static_cast<Index>(block.find_last_of("\r\n") + 1);
  for (;;) {
    const std::size_t closing = last_closing(block, before_field);
    const std::size_t end = last_row_end(block, closing == nowhere ? 0 : block.find_first_not_of('"', closing));
    if (end > 0 || closing == nowhere) return static_cast<Index>(end);
    block = block.substr(0, closing);
  }
}

Index line_feeds(std::string_view block) {
  constexpr std::size_t stride = 240;  // A byte can count them, so the loop is vectorised in bytes.
  Index total = 0;
  for (std::size_t first = 0; first < block.size(); first += stride) {
    std::uint8_t count = 0;
    for (const char letter : block.substr(first, stride)) count += letter == '\n' ? 1 : 0;
    total += count;
  }
  return total;
}

bool may_have_codes(std::string_view block, char delimiter, bool seeks_long_ones) {
  return has_padded_field(block, delimiter) || (seeks_long_ones && has_long_number(block));
}

bool may_have_hexadecimals(std::string_view block, char delimiter) {
  constexpr std::size_t stride = 256;
  const auto is_prefix = [&](std::size_t at) {
    return static_cast<std::uint8_t>(block[at] == '0') & static_cast<std::uint8_t>((block[at + 1] | ' ') == 'x');
  };
  for (std::size_t first = 0; first + 1 < block.size(); first += stride) {
    const std::size_t end = std::min(first + stride, block.size() - 1);
    std::uint8_t suspects = 0;  // This loop has no branches, so that it is vectorised.
    for (std::size_t at = first; at < end; ++at) suspects |= is_prefix(at);
    for (std::size_t at = first; suspects != 0 && at < end; ++at) {
      if (is_prefix(at) != 0 && starts_field(block, at, delimiter)) return true;
    }
  }
  return false;
}

Flaws flaws_of(std::span<const std::int32_t> offsets, std::string_view letters) {
  Flaws flaws;
  for (std::size_t cell = 1; cell < offsets.size(); ++cell) {
    if (offsets[cell] == offsets[cell - 1]) {
      flaws.has_empty = true;
    } else if (is_blank(letters[offsets[cell - 1]]) || is_blank(letters[offsets[cell] - 1])) {
      flaws.has_padded = true;
    }
  }
  return flaws;
}

}  // namespace orefold::text
