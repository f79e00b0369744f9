#pragma once

#include <initializer_list>

#include "cube/sql/parser.hpp"

namespace orefold::cube::sql {

/// Reads tokens, and expressions by recursive descent.
class ExpressionParser {
 public:
  ExpressionParser(std::string_view query, TableName table, const Parameters& parameters)
      : tokens_(tokenize(query, parameters)), table_(std::move(table)) {}

  SyntaxNode expression();

  /// Fails if anything but a semicolon is left, or if a column is of another table. `expected` are the words that
  /// could have come next.
  void finish(std::initializer_list<std::string> expected = {});

 protected:
  /// Counts one level of nesting while it lives, and refuses too many.
  class DepthGuard {
   public:
    explicit DepthGuard(ExpressionParser& parser);
    DepthGuard(const DepthGuard&) = delete;
    DepthGuard& operator=(const DepthGuard&) = delete;
    ~DepthGuard() { --parser_.levels_; }

   private:
    ExpressionParser& parser_;
  };

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& take();

  /// These three match a keyword in lower case, or a symbol.
  bool next_is(std::string_view value, std::size_t ahead = 0) const;
  bool accept(std::string_view value);
  void expect(std::string_view value);

  bool next_is_name() const;
  std::string name();

  /// Parses a table's name, which must be the cube's, and its alias.
  void table();
  [[noreturn]] void fail_expecting(const std::string& what, std::initializer_list<std::string> words = {}) const;

 private:
  using Rule = SyntaxNode (ExpressionParser::*)();

  SyntaxNode make(SyntaxNode::Kind kind, std::string text, QueryLocation start, std::vector<SyntaxNode> children) const;
  SyntaxNode operation(std::string text, SyntaxNode first, std::vector<SyntaxNode> others = {}) const;

  SyntaxNode chain(const char* keyword, Rule operand);
  SyntaxNode left_to_right(std::initializer_list<std::string_view> symbols, Rule operand);
  SyntaxNode conjunction() { return chain("and", &ExpressionParser::negation); }
  SyntaxNode negation();
  SyntaxNode null_test();
  SyntaxNode comparison();
  SyntaxNode membership();
  SyntaxNode sum() { return left_to_right({"+", "-"}, &ExpressionParser::product); }
  SyntaxNode product() { return left_to_right({"*", "/", "//", "%"}, &ExpressionParser::signed_value); }
  SyntaxNode signed_value();
  SyntaxNode primary();
  void skip_schema(std::size_t names_after);
  SyntaxNode named();
  SyntaxNode call(const Token& function);
  SyntaxNode case_expression(QueryLocation start);
  SyntaxNode cast(SyntaxNode operand, QueryLocation start);
  std::vector<SyntaxNode> list();

  std::vector<Token> tokens_;
  TableName table_;
  std::optional<std::string> alias_;
  std::vector<std::pair<std::string, QueryLocation>> qualifiers_;  // These are the tables that columns have named.
  std::size_t next_ = 0;
  int levels_ = 0;
};

}  // namespace orefold::cube::sql
