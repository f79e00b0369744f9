#include "cube/sql/like.hpp"

#include <optional>

namespace orefold::cube::sql {
namespace {

std::size_t letter_length(std::string_view text, std::size_t position) {
  std::size_t end = position + 1;
  while (end < text.size() && (static_cast<unsigned char>(text[end]) & 0xC0U) == 0x80) ++end;
  return end - position;
}

}  // namespace

void require_valid_pattern(std::string_view pattern, std::string_view escape, const QueryLocation& location) {
  if (escape.empty()) return;
  const std::size_t last_escapes = pattern.size() - (pattern.find_last_not_of(escape[0]) + 1);
  if (last_escapes % 2 == 1) location.reject("The pattern ends in its escape character. Write that twice to match it.");
}

/// On a mismatch, only the last % has to take one more letter.
bool is_like(std::string_view text, std::string_view pattern, std::string_view escape, WorkCounter& work) {
  std::size_t in_text = 0;
  std::size_t in_pattern = 0;
  std::optional<std::pair<std::size_t, std::size_t>> retry;
  while (in_text < text.size()) {
    const bool has_more = in_pattern < pattern.size();
    const bool is_escaped = has_more && !escape.empty() && pattern[in_pattern] == escape[0];
    if (is_escaped) ++in_pattern;
    if (has_more && !is_escaped && pattern[in_pattern] == '%') {
      retry = {in_text, ++in_pattern};
    } else if (has_more && !is_escaped && pattern[in_pattern] == '_') {
      in_text += letter_length(text, in_text);
      ++in_pattern;
    } else if (has_more && pattern[in_pattern] == text[in_text]) {
      ++in_text;
      ++in_pattern;
    } else if (retry) {
      if (in_text > retry->first) work.add(in_text - retry->first);
      in_text = retry->first += letter_length(text, retry->first);
      in_pattern = retry->second;
    } else {
      return false;
    }
  }
  const std::string_view rest = pattern.substr(in_pattern);
  return rest.empty() || (escape != "%" && rest.find_first_not_of('%') == std::string_view::npos);
}

}  // namespace orefold::cube::sql
