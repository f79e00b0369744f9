#include "cube/sql/tokens.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/message.hpp"
#include "cube/types.hpp"
#include "orefold/error.hpp"

namespace orefold::cube::sql {
namespace {

constexpr Index shown_bytes = 60;

bool continues_letter(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80;
}

Index letters_in(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, continues_letter);
}

/// Returns the nearest start of a letter that is not after `position`, so that a message stays valid UTF-8.
Index letter_start(std::string_view text, Index position) {
  while (position > 0 && position < std::ssize(text) && continues_letter(text[position])) --position;
  return position;
}

bool is_digit(char letter) {
  return letter >= '0' && letter <= '9';
}

bool is_word_letter(char letter) {
  const bool is_latin = (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
  return is_latin || is_digit(letter) || letter == '_' || static_cast<unsigned char>(letter) >= 0x80;
}

/// Returns the length of the space that `text` starts with, or 0. Pasted queries often have spaces from beyond ASCII.
Index space_length(std::string_view text) {
  if (text.empty()) return 0;
  if (text[0] == ' ' || (text[0] >= '\t' && text[0] <= '\r')) return 1;
  if (static_cast<unsigned char>(text[0]) < 0x80) return 0;
  if (text.substr(0, 3) >= "\u2000" && text.substr(0, 3) <= "\u200F") return 3;
  for (const std::string_view space : {"\u00A0", "\u202F", "\u205F", "\u2060", "\u3000", "\uFEFF"}) {
    if (text.starts_with(space)) return std::ssize(space);
  }
  return 0;
}

class Tokenizer {
 public:
  explicit Tokenizer(std::string_view query) : query_(query) {}

  Token next() {
    skip_blanks();
    start_ = position_;
    if (rest().empty()) return token(Token::Kind::end, "");
    const char first = at(0);
    if (first == '\'') return token(Token::Kind::text, quoted(first));
    if (first == '"') return token(Token::Kind::quoted_name, quoted(first));
    if (is_digit(first) || (first == '.' && is_digit(at(1)))) return number();
    if (skip_word()) return token(Token::Kind::word, lower_case(taken().text()));
    if (first == '?' || first == '$') return parameter();
    constexpr std::array<std::string_view, 20> symbols{"<=", ">=", "<>", "!=", "==", "//", "::", "<", ">", "=",
                                                       "+",  "-",  "*",  "/",  "%",  "(",  ")",  ",", ";", "."};
    const auto* symbol = std::ranges::find_if(symbols, [&](std::string_view text) { return rest().starts_with(text); });
    position_ += symbol != symbols.end() ? std::ssize(*symbol) : 1;
    if (symbol == symbols.end()) taken().fail("This character has no meaning here. A name can be put in \"quotes\".");
    return token(Token::Kind::symbol, std::string(*symbol));
  }

 private:
  std::string_view rest() const { return query_.substr(position_); }
  char at(std::size_t ahead) const { return ahead < rest().size() ? rest()[ahead] : '\0'; }
  QueryLocation taken() const { return {query_, start_, position_}; }
  Token token(Token::Kind kind, std::string value) const { return {kind, std::move(value), taken()}; }

  template <class Predicate>
  bool skip_while(const Predicate& test) {
    const Index before = position_;
    while (!rest().empty() && test(at(0))) ++position_;
    return position_ > before;
  }

  bool skip_word() {
    return skip_while([this](char letter) { return is_word_letter(letter) && space_length(rest()) == 0; });
  }

  void skip_blanks() {
    while (true) {
      if (const Index length = space_length(rest()); length > 0) {
        position_ += length;
      } else if (rest().starts_with("--")) {
        skip_while([](char letter) { return letter != '\n' && letter != '\r'; });
      } else if (rest().starts_with("/*")) {
        skip_block_comment();
      } else {
        return;
      }
    }
  }

  /// Block comments nest.
  void skip_block_comment() {
    const QueryLocation opening{query_, position_, position_ + 2};
    int depth = 0;
    do {
      if (rest().empty()) opening.fail("This comment never ends.");
      const int change = static_cast<int>(rest().starts_with("/*")) - static_cast<int>(rest().starts_with("*/"));
      depth += change;
      position_ += change != 0 ? 2 : 1;
    } while (depth > 0);
  }

  std::string quoted(char quote) {
    std::string value;
    for (++position_; !rest().empty(); ++position_) {
      if (at(0) == quote && ++position_ && at(0) != quote) return value;
      value += at(0);
    }
    QueryLocation{query_, start_, start_ + 1}.fail("This quote is never closed.");
  }

  Token number() {
    skip_while(is_digit);
    if (at(0) == '.' && ++position_) skip_while(is_digit);
    const std::size_t sign = at(1) == '+' || at(1) == '-' ? 1 : 0;
    if ((at(0) == 'e' || at(0) == 'E') && is_digit(at(1 + sign))) {
      position_ += 1 + static_cast<Index>(sign);
      skip_while(is_digit);
    }
    if (skip_word()) taken().fail("This is not a number. A name can be put in \"quotes\".");
    return token(Token::Kind::number, lower_case(taken().text()));
  }

  /// Question marks are numbered from 1, and cannot be mixed with `$1` or `$name`.
  Token parameter() {
    const char sign = query_[position_++];
    const bool has_name = skip_word();
    if (has_name != (sign == '$') || (parameter_sign_ != '\0' && parameter_sign_ != sign))
      taken().fail("Parameters are written as ?, or else as $1 or $name.");
    parameter_sign_ = sign;
    return token(Token::Kind::parameter,
                 has_name ? lower_case(taken().text().substr(1)) : std::to_string(++question_marks_));
  }

  std::string_view query_;
  char parameter_sign_ = '\0';
  int question_marks_ = 0;
  Index start_ = 0;
  Index position_ = 0;
};

}  // namespace

std::string QueryLocation::excerpt() const {
  if (last - first <= shown_bytes) return std::string(text());
  return message(text().substr(0, letter_start(text(), shown_bytes)), "...");
}

void QueryLocation::fail(const std::string& complaint) const {
  throw UnsupportedQuery(shown_with(complaint), first);
}

void QueryLocation::reject(const std::string& complaint) const {
  throw InputError(shown_with(complaint));
}

std::string QueryLocation::shown_with(const std::string& complaint) const {
  const std::string_view before = query.substr(0, first);
  const auto line_start = static_cast<Index>(before.rfind('\n') + 1);
  const auto line_end = static_cast<Index>(std::min(query.find_first_of("\r\n", first), query.size()));
  const Index from = std::max(line_start, letter_start(query, std::max<Index>(first - shown_bytes, 0)));
  const Index to = std::clamp(letter_start(query, first + shown_bytes), first, line_end);
  std::string shown(query.substr(from, to - from));
  std::ranges::replace_if(shown, [](unsigned char byte) { return byte < ' '; }, ' ');
  const Index marked = std::max<Index>(letters_in(query.substr(first, std::min(last, to) - first)), 1);
  return message(complaint, "\nLine ", 1 + std::ranges::count(before, '\n'), ", column ",
                 1 + letters_in(before.substr(line_start)), ":\n  ", shown, "\n  ",
                 std::string(letters_in(before.substr(from)), ' '), std::string(marked, '^'));
}

std::vector<Token> tokenize(std::string_view query, const Parameters& parameters) {
  Index bytes = std::ssize(query);
  if (bytes > max_query_bytes)
    throw InputError(message("The query has ", bytes, " bytes, and the limit is ", max_query_bytes, "."));
  Tokenizer tokenizer(query);
  std::vector<Token> tokens;
  std::set<std::string> used;
  do {
    Token token = tokenizer.next();
    if (token.kind != Token::Kind::parameter) {
      tokens.push_back(std::move(token));
      continue;
    }
    const auto value = parameters.find(token.value);
    if (value == parameters.end()) token.location.fail("This parameter has no value.");
    bytes += std::ssize(value->second);
    if (bytes > max_query_bytes) token.location.fail("The values of the parameters are too long.");
    used.insert(token.value);
    Tokenizer constant(value->second);
    for (Token part = constant.next(); part.kind != Token::Kind::end; part = constant.next())
      tokens.push_back({part.kind, std::move(part.value), token.location});
  } while (tokens.empty() || tokens.back().kind != Token::Kind::end);
  if (used.size() < parameters.size()) tokens.back().location.fail("A value is given for no parameter.");
  return tokens;
}

}  // namespace orefold::cube::sql
