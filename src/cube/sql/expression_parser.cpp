#include "cube/sql/expression_parser.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/message.hpp"
#include "cube/calendar.hpp"

namespace orefold::cube::sql {
namespace {

constexpr std::array<std::string_view, 31> reserved{
    "all",    "and",  "as",    "asc",    "between", "case", "cast",  "desc", "distinct", "else", "end",
    "false",  "from", "group", "having", "in",      "is",   "join",  "like", "limit",    "not",  "null",
    "offset", "or",   "order", "select", "then",    "true", "union", "when", "where"};

constexpr std::array<std::string_view, 7> after_table{";", "where", "group", "having", "order", "limit", "offset"};

[[noreturn]] void fail_depth(const QueryLocation& location) {
  location.reject(message("The query is nested more than ", max_depth, " deep, which is the limit."));
}

template <class... Nodes>
std::vector<SyntaxNode> nodes(Nodes... each) {
  std::vector<SyntaxNode> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

}  // namespace

ExpressionParser::DepthGuard::DepthGuard(ExpressionParser& parser) : parser_(parser) {
  if (parser.levels_ == max_depth) fail_depth(parser.peek().location);
  ++parser.levels_;
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++next_;
  return token;
}

bool ExpressionParser::next_is(std::string_view value, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::word || token.kind == Token::Kind::symbol) && token.value == value;
}

bool ExpressionParser::accept(std::string_view value) {
  if (!next_is(value)) return false;
  take();
  return true;
}

void ExpressionParser::expect(std::string_view value) {
  if (accept(value)) return;
  std::string upper(value);
  for (char& letter : upper) letter = letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
  fail_expecting(message("'", upper, "'"));
}

void ExpressionParser::fail_expecting(const std::string& what, std::initializer_list<std::string> words) const {
  const Token& token = peek();
  if (token.kind == Token::Kind::end) token.location.fail(message("The query ends where ", what, " should come."));
  const std::string hint = token.kind == Token::Kind::word ? suggestion(token.value, {words.begin(), words.end()}) : "";
  token.location.fail(message("Expected ", what, ", but found ", token.location.excerpt(), ".", hint));
}

void ExpressionParser::finish(std::initializer_list<std::string> expected) {
  accept(";");
  if (peek().kind != Token::Kind::end) fail_expecting("the end of the query", expected);
  for (const auto& [qualifier, location] : qualifiers_) {
    if (qualifier != alias_.value_or(table_.name)) location.fail("The query has no table of this name.");
  }
}

void ExpressionParser::skip_schema(std::size_t names_after) {
  if (!next_is_name() || lower_case(peek().value) != table_.schema) return;
  if (next_is(".", 1) && next_is(".", (2 * names_after) - 1)) next_ += 2;
}

void ExpressionParser::table() {
  const QueryLocation location = peek().location;
  skip_schema(1);
  if (lower_case(name()) != table_.name)
    location.fail(message("A cube has one table, which is called ", table_.name, "."));
  // A misspelt keyword would pass for an alias, were any word allowed after it.
  const auto follows = [&](std::string_view word) { return next_is(word, 1); };
  const bool ends_clause = peek(1).kind == Token::Kind::end || std::ranges::any_of(after_table, follows);
  if (accept("as") || (next_is_name() && ends_clause)) alias_ = lower_case(name());
}

bool ExpressionParser::next_is_name() const {
  const Token& token = peek();
  if (token.kind == Token::Kind::quoted_name) return true;
  return token.kind == Token::Kind::word && std::ranges::find(reserved, token.value) == reserved.end();
}

std::string ExpressionParser::name() {
  if (!next_is_name()) fail_expecting("a name");
  const Token& token = take();
  return token.kind == Token::Kind::word ? std::string(token.location.text()) : token.value;
}

SyntaxNode ExpressionParser::make(SyntaxNode::Kind kind, std::string text, QueryLocation start,
                                  std::vector<SyntaxNode> children) const {
  start.last = tokens_[next_ - 1].location.last;
  SyntaxNode node{kind, std::move(text), start, std::move(children)};
  for (const SyntaxNode& child : node.children) node.depth = std::max(node.depth, child.depth + 1);
  if (node.depth > max_depth) fail_depth(start);
  return node;
}

SyntaxNode ExpressionParser::operation(std::string text, SyntaxNode first, std::vector<SyntaxNode> others) const {
  const QueryLocation start = first.location;
  others.insert(others.begin(), std::move(first));
  return make(SyntaxNode::Kind::operation, std::move(text), start, std::move(others));
}

SyntaxNode ExpressionParser::expression() {
  const DepthGuard level(*this);
  return chain("or", &ExpressionParser::conjunction);
}

/// Parses a chain of AND or OR into one node, so that its length does not count as depth.
SyntaxNode ExpressionParser::chain(const char* keyword, Rule operand) {
  SyntaxNode first = (this->*operand)();
  std::vector<SyntaxNode> others;
  while (accept(keyword)) others.push_back((this->*operand)());
  return others.empty() ? std::move(first) : operation(keyword, std::move(first), std::move(others));
}

SyntaxNode ExpressionParser::left_to_right(std::initializer_list<std::string_view> symbols, Rule operand) {
  SyntaxNode left = (this->*operand)();
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return next_is(symbol); })) {
    const std::string symbol = take().value;
    left = operation(symbol, std::move(left), nodes((this->*operand)()));
  }
  return left;
}

SyntaxNode ExpressionParser::negation() {
  const QueryLocation start = peek().location;
  if (!accept("not")) return null_test();
  const DepthGuard level(*this);
  return make(SyntaxNode::Kind::operation, "not", start, nodes(negation()));
}

SyntaxNode ExpressionParser::null_test() {
  SyntaxNode node = comparison();
  while (next_is("is") || next_is("isnull") || next_is("notnull")) {
    const std::string& keyword = take().value;
    const bool is_negated = keyword == "is" ? accept("not") : keyword == "notnull";
    if (keyword == "is") expect("null");
    node = operation("is null", std::move(node));
    if (is_negated) node = operation("not", std::move(node));
  }
  return node;
}

SyntaxNode ExpressionParser::comparison() {
  return left_to_right({"=", "==", "<>", "!=", "<", "<=", ">", ">="}, &ExpressionParser::membership);
}

SyntaxNode ExpressionParser::membership() {
  SyntaxNode node = sum();
  const bool is_negated = accept("not");
  std::vector<SyntaxNode> others;
  const std::string keyword = peek().value;
  if (accept("in")) {
    expect("(");
    others = list();
  } else if (accept("between")) {
    others.push_back(sum());
    expect("and");
    others.push_back(sum());
  } else if (accept("like")) {
    others.push_back(sum());
    if (accept("escape")) others.push_back(sum());
  } else {
    if (is_negated) fail_expecting("IN, BETWEEN or LIKE", {"IN", "BETWEEN", "LIKE"});
    return node;
  }
  node = operation(keyword, std::move(node), std::move(others));
  return is_negated ? operation("not", std::move(node)) : std::move(node);
}

SyntaxNode ExpressionParser::signed_value() {
  const QueryLocation start = peek().location;
  if (next_is("-") || next_is("+")) {
    const DepthGuard level(*this);
    const std::string sign = take().value;
    return make(SyntaxNode::Kind::operation, sign, start, nodes(signed_value()));
  }
  SyntaxNode node = primary();
  while (accept("::")) node = cast(std::move(node), start);
  return node;
}

SyntaxNode ExpressionParser::primary() {
  const Token& token = peek();
  if (token.kind == Token::Kind::number || token.kind == Token::Kind::text) {
    return make(token.kind == Token::Kind::text ? SyntaxNode::Kind::text : SyntaxNode::Kind::number, take().value,
                token.location, {});
  }
  if (accept("null") || accept("true") || accept("false"))
    return make(SyntaxNode::Kind::keyword, token.value, token.location, {});
  if (accept("case")) return case_expression(token.location);
  if (next_is("select") || next_is("*")) {
    token.location.fail("A cube holds aggregates and not rows, so it has no * and no subqueries. Name what to select.");
  }
  const bool is_cast = accept("cast");
  if (!is_cast && !next_is("(")) return named();
  expect("(");
  SyntaxNode inner = expression();
  if (is_cast) {
    expect("as");
    inner = cast(std::move(inner), token.location);
  }
  expect(")");
  inner.location = {token.location.query, token.location.first, tokens_[next_ - 1].location.last};
  return inner;
}

SyntaxNode ExpressionParser::named() {
  const Token& token = peek();
  if (!next_is_name()) fail_expecting("an expression");
  if (token.kind == Token::Kind::word && next_is("(", 1)) return call(take());
  if ((next_is("date") || next_is("timestamp") || next_is("timestamptz")) && peek(1).kind == Token::Kind::text) {
    take();
    return make(SyntaxNode::Kind::cast, token.value, token.location, nodes(primary()));
  }
  skip_schema(2);
  std::string text = name();
  const bool is_qualified = accept(".");
  if (is_qualified) qualifiers_.emplace_back(lower_case(std::exchange(text, name())), token.location);
  SyntaxNode node = make(SyntaxNode::Kind::name, std::move(text), token.location, {});
  node.is_qualified = is_qualified;
  return node;
}

SyntaxNode ExpressionParser::call(const Token& function) {
  expect("(");
  if (function.value == "extract") {
    const QueryLocation location = peek().location;
    const std::string part = lower_case(peek().kind == Token::Kind::text ? take().value : name());
    if (!time_part_named(part)) location.fail(message("extract takes one of ", time_part_names, "."));
    expect("from");
    return make(SyntaxNode::Kind::call, part, function.location, list());
  }
  if (function.value == "date") {
    SyntaxNode time = expression();
    expect(")");
    return make(SyntaxNode::Kind::cast, "date", function.location, nodes(std::move(time)));
  }
  const bool is_distinct = accept("distinct");
  std::vector<SyntaxNode> arguments;
  if (next_is("*") || next_is(")")) {
    arguments.push_back({SyntaxNode::Kind::star, "*", peek().location});
    accept("*");
    expect(")");
  } else {
    arguments = list();
  }
  if (next_is("over")) peek().location.fail("Window functions need the Python package or the command line.");
  const bool has_filter = next_is("(", 1) && accept("filter");
  if (has_filter) {
    expect("(");
    accept("where");
    arguments.push_back(expression());
    expect(")");
  }
  SyntaxNode node = make(SyntaxNode::Kind::call, function.value, function.location, std::move(arguments));
  node.is_distinct = is_distinct;
  node.has_filter = has_filter;
  return node;
}

SyntaxNode ExpressionParser::case_expression(QueryLocation start) {
  std::vector<SyntaxNode> parts;
  const bool has_operand = !next_is("when");
  if (has_operand) parts.push_back(expression());
  do {
    expect("when");
    parts.push_back(expression());
    expect("then");
    parts.push_back(expression());
  } while (next_is("when"));
  parts.push_back(accept("else") ? expression() : SyntaxNode{SyntaxNode::Kind::keyword, "null", start});
  expect("end");
  return make(SyntaxNode::Kind::operation, has_operand ? "case of" : "case", start, std::move(parts));
}

SyntaxNode ExpressionParser::cast(SyntaxNode operand, QueryLocation start) {
  std::string type = lower_case(name());
  if (type == "double") accept("precision");
  if (next_is("array")) peek().location.fail("Arrays are not supported.");
  if (next_is("(")) peek().location.fail("A cast can be to BIGINT, DOUBLE, DATE or TIMESTAMP. For digits, use round.");
  return make(SyntaxNode::Kind::cast, std::move(type), start, nodes(std::move(operand)));
}

/// Parses a list of expressions, and its closing bracket.
std::vector<SyntaxNode> ExpressionParser::list() {
  std::vector<SyntaxNode> items = nodes(expression());
  while (accept(",")) items.push_back(expression());
  expect(")");
  return items;
}

SyntaxNode parse_expression(std::string_view text) {
  ExpressionParser parser(text, {}, {});
  SyntaxNode node = parser.expression();
  parser.finish({"AND", "OR"});
  return node;
}

}  // namespace orefold::cube::sql
