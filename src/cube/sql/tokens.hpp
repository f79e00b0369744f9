#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"

namespace orefold::cube::sql {

inline constexpr Index max_query_bytes = 1'000'000;

/// Locates a range of bytes in a query's text, for messages. The text must outlive it.
struct QueryLocation {
  std::string_view query;
  Index first = 0;
  Index last = 0;

  std::string_view text() const { return query.substr(first, last - first); }

  /// Returns the text, shortened for a message.
  std::string excerpt() const;

  /// Throws an InputError that shows the location.
  [[noreturn]] void fail(const std::string& complaint) const;
};

struct Token {
  enum class Kind : std::uint8_t { word, quoted_name, number, text, symbol, end };

  Kind kind;
  std::string value;  ///< It has no quotes, and a word is in lower case.
  QueryLocation location;
};

/// Splits a query into tokens, of which the last is `end`.
std::vector<Token> tokenize(std::string_view query);

}  // namespace orefold::cube::sql
