#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/shared.hpp"
#include "orefold/error.hpp"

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

  /// Returns the complaint, and lines that show the location.
  std::string shown_with(const std::string& complaint) const;

  /// Throws an UnsupportedQuery.
  [[noreturn]] void fail(const std::string& complaint) const;

  /// Throws a plain InputError, for what is past a limit or has no safe meaning in any SQL.
  [[noreturn]] void reject(const std::string& complaint) const;
};

/// This is thrown for a query that this parser and binder do not take. The Python package then tries DuckDB's.
struct UnsupportedQuery : InputError {
  UnsupportedQuery(const std::string& text, Index position) : InputError(text), position(position) {}

  Index position;
  std::string argument;  ///< If the fault is within an aggregate's argument, this is its text.
};

struct Token {
  enum class Kind : std::uint8_t { word, quoted_name, number, text, symbol, parameter, end };

  Kind kind;
  std::string value;  ///< It has no quotes, and a word is in lower case.
  QueryLocation location;
};

/// This maps a parameter's number, or its name in lower case, to its value as a constant in SQL.
using Parameters = std::map<std::string, std::string>;

/// Splits a query into tokens, of which the last is `end`. Each parameter gives way to the tokens of its value.
std::vector<Token> tokenize(std::string_view query, const Parameters& parameters);

}  // namespace orefold::cube::sql
