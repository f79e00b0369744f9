#pragma once

#include <initializer_list>

#include "cube/sql/parser.hpp"

namespace orefold::cube::sql {

/// Reads tokens, and expressions by recursive descent.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::string_view query) : tokens_(tokenize(query)) {}

  Node expression();

  /// Nothing may be left but a semicolon. `expected` are the words that could have come next.
  void finish(std::initializer_list<std::string> expected = {});

 protected:
  /// Refuses to nest too deeply.
  class Level {
   public:
    explicit Level(ExpressionParser& parser);
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --parser_.levels_; }

   private:
    ExpressionParser& parser_;
  };

  const Token& peek(std::size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  const Token& take();

  /// These are for keywords in lower case, and for symbols.
  bool sees(std::string_view value, std::size_t ahead = 0) const;
  bool accept(std::string_view value);
  void expect(std::string_view value);

  bool sees_name() const;
  std::string name();
  [[noreturn]] void fail_expecting(const std::string& what, std::initializer_list<std::string> words = {}) const;

 private:
  using Rule = Node (ExpressionParser::*)();

  Node make(Node::Kind kind, std::string text, Where start, std::vector<Node> children) const;
  Node operation(std::string text, Node first, std::vector<Node> others = {}) const;

  Node chain(const char* keyword, Rule operand);
  Node left_to_right(std::initializer_list<std::string_view> symbols, Rule operand);
  Node conjunction() { return chain("and", &ExpressionParser::negation); }
  Node negation();
  Node null_test();
  Node comparison();
  Node membership();
  Node sum() { return left_to_right({"+", "-"}, &ExpressionParser::product); }
  Node product() { return left_to_right({"*", "/", "//", "%"}, &ExpressionParser::signed_value); }
  Node signed_value();
  Node primary();
  Node named();
  Node call(const Token& function);
  Node case_expression(Where start);
  Node cast(Node operand, Where start);
  std::vector<Node> list();

  std::vector<Token> tokens_;
  std::size_t next_ = 0;
  int levels_ = 0;
};

}  // namespace orefold::cube::sql
