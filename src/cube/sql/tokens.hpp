#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"

namespace orefold::cube::sql {

inline constexpr Index max_query_bytes = 1'000'000;

/// A stretch of a query, which must outlive it.
struct Where {
  std::string_view query;
  Index first = 0;
  Index last = 0;

  std::string_view text() const { return query.substr(first, last - first); }

  /// The text, shortened for a message.
  std::string excerpt() const;

  /// Throws an InputError that shows the place.
  [[noreturn]] void fail(const std::string& complaint) const;
};

struct Token {
  enum class Kind : std::uint8_t { word, quoted_name, number, text, symbol, end };

  Kind kind;
  std::string value;  ///< Without quotes. A word is in lower case.
  Where where;
};

/// The last is `end`.
std::vector<Token> tokenize(std::string_view query);

}  // namespace orefold::cube::sql
