#include "cube/sql/expression_parser.hpp"

#include <algorithm>
#include <array>

#include "core/message.hpp"
#include "cube/calendar.hpp"

namespace orefold::cube::sql {
namespace {

constexpr std::array<std::string_view, 31> reserved{
    "all",    "and",  "as",    "asc",    "between", "case", "cast",  "desc", "distinct", "else", "end",
    "false",  "from", "group", "having", "in",      "is",   "join",  "like", "limit",    "not",  "null",
    "offset", "or",   "order", "select", "then",    "true", "union", "when", "where"};

[[noreturn]] void fail_depth(const Where& where) {
  where.fail(message("The query is nested more than ", max_depth, " deep, which is the limit."));
}

template <class... Nodes>
std::vector<Node> nodes(Nodes... each) {
  std::vector<Node> all;
  (all.push_back(std::move(each)), ...);
  return all;
}

}  // namespace

ExpressionParser::Level::Level(ExpressionParser& parser) : parser_(parser) {
  if (parser.levels_ == max_depth) fail_depth(parser.peek().where);
  ++parser.levels_;
}

const Token& ExpressionParser::take() {
  const Token& token = peek();
  if (token.kind != Token::Kind::end) ++next_;
  return token;
}

bool ExpressionParser::sees(std::string_view value, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == Token::Kind::word || token.kind == Token::Kind::symbol) && token.value == value;
}

bool ExpressionParser::accept(std::string_view value) {
  if (!sees(value)) return false;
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
  if (token.kind == Token::Kind::end) token.where.fail(message("The query ends where ", what, " should come."));
  const std::string hint = token.kind == Token::Kind::word ? suggestion(token.value, {words.begin(), words.end()}) : "";
  token.where.fail(message("Expected ", what, ", but found ", token.where.excerpt(), ".", hint));
}

void ExpressionParser::finish(std::initializer_list<std::string> expected) {
  accept(";");
  if (peek().kind != Token::Kind::end) fail_expecting("the end of the query", expected);
}

bool ExpressionParser::sees_name() const {
  const Token& token = peek();
  if (token.kind == Token::Kind::quoted_name) return true;
  return token.kind == Token::Kind::word && std::ranges::find(reserved, token.value) == reserved.end();
}

std::string ExpressionParser::name() {
  if (!sees_name()) fail_expecting("a name");
  const Token& token = take();
  return token.kind == Token::Kind::word ? std::string(token.where.text()) : token.value;
}

Node ExpressionParser::make(Node::Kind kind, std::string text, Where start, std::vector<Node> children) const {
  start.last = tokens_[next_ - 1].where.last;
  Node node{kind, std::move(text), start, std::move(children)};
  for (const Node& child : node.children) node.depth = std::max(node.depth, child.depth + 1);
  if (node.depth > max_depth) fail_depth(start);
  return node;
}

Node ExpressionParser::operation(std::string text, Node first, std::vector<Node> others) const {
  const Where start = first.where;
  others.insert(others.begin(), std::move(first));
  return make(Node::Kind::operation, std::move(text), start, std::move(others));
}

Node ExpressionParser::expression() {
  const Level level(*this);
  return chain("or", &ExpressionParser::conjunction);
}

/// One node for the whole chain, so that its length does not count as depth.
Node ExpressionParser::chain(const char* keyword, Rule operand) {
  Node first = (this->*operand)();
  std::vector<Node> others;
  while (accept(keyword)) others.push_back((this->*operand)());
  return others.empty() ? std::move(first) : operation(keyword, std::move(first), std::move(others));
}

Node ExpressionParser::left_to_right(std::initializer_list<std::string_view> symbols, Rule operand) {
  Node left = (this->*operand)();
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return sees(symbol); })) {
    const std::string symbol = take().value;
    left = operation(symbol, std::move(left), nodes((this->*operand)()));
  }
  return left;
}

Node ExpressionParser::negation() {
  const Where start = peek().where;
  if (!accept("not")) return null_test();
  const Level level(*this);
  return make(Node::Kind::operation, "not", start, nodes(negation()));
}

Node ExpressionParser::null_test() {
  Node node = comparison();
  while (sees("is") || sees("isnull") || sees("notnull")) {
    const std::string& keyword = take().value;
    const bool is_negated = keyword == "is" ? accept("not") : keyword == "notnull";
    if (keyword == "is") expect("null");
    node = operation("is null", std::move(node));
    if (is_negated) node = operation("not", std::move(node));
  }
  return node;
}

Node ExpressionParser::comparison() {
  return left_to_right({"=", "==", "<>", "!=", "<", "<=", ">", ">="}, &ExpressionParser::membership);
}

Node ExpressionParser::membership() {
  Node node = sum();
  const bool is_negated = accept("not");
  std::vector<Node> others;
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

Node ExpressionParser::signed_value() {
  const Where start = peek().where;
  if (sees("-") || sees("+")) {
    const Level level(*this);
    const std::string sign = take().value;
    return make(Node::Kind::operation, sign, start, nodes(signed_value()));
  }
  Node node = primary();
  while (accept("::")) node = cast(std::move(node), start);
  return node;
}

Node ExpressionParser::primary() {
  const Token& token = peek();
  if (token.kind == Token::Kind::number || token.kind == Token::Kind::text) {
    return make(token.kind == Token::Kind::text ? Node::Kind::text : Node::Kind::number, take().value, token.where, {});
  }
  if (accept("null") || accept("true") || accept("false"))
    return make(Node::Kind::keyword, token.value, token.where, {});
  if (accept("case")) return case_expression(token.where);
  if (sees("select") || sees("*")) {
    token.where.fail("A cube holds aggregates and not rows, so it has no * and no subqueries. Name what to select.");
  }
  const bool is_cast = accept("cast");
  if (!is_cast && !sees("(")) return named();
  expect("(");
  Node inner = expression();
  if (is_cast) {
    expect("as");
    inner = cast(std::move(inner), token.where);
  }
  expect(")");
  inner.where = {token.where.query, token.where.first, tokens_[next_ - 1].where.last};
  return inner;
}

Node ExpressionParser::named() {
  const Token& token = peek();
  if (!sees_name()) fail_expecting("an expression");
  if (token.kind == Token::Kind::word && sees("(", 1)) return call(take());
  if ((sees("date") || sees("timestamp")) && peek(1).kind == Token::Kind::text) {
    take();
    return make(Node::Kind::cast, token.value, token.where, nodes(primary()));
  }
  std::string text = name();
  const bool is_qualified = lower_case(text) == "facts" && accept(".");
  if (is_qualified) text = name();
  Node node = make(Node::Kind::name, std::move(text), token.where, {});
  node.is_qualified = is_qualified;
  return node;
}

Node ExpressionParser::call(const Token& function) {
  expect("(");
  if (function.value == "extract") {
    const Where where = peek().where;
    const std::string part = lower_case(peek().kind == Token::Kind::text ? take().value : name());
    if (!time_part_named(part)) where.fail(message("extract takes one of ", time_part_names, "."));
    expect("from");
    return make(Node::Kind::call, part, function.where, list());
  }
  if (function.value == "date") {
    Node time = expression();
    expect(")");
    return make(Node::Kind::cast, "date", function.where, nodes(std::move(time)));
  }
  const bool is_distinct = accept("distinct");
  std::vector<Node> arguments;
  if (sees("*") || sees(")")) {
    arguments.push_back({Node::Kind::star, "*", peek().where});
    accept("*");
    expect(")");
  } else {
    arguments = list();
  }
  if (sees("over")) peek().where.fail("Window functions are not supported.");
  const bool has_filter = sees("(", 1) && accept("filter");
  if (has_filter) {
    expect("(");
    accept("where");
    arguments.push_back(expression());
    expect(")");
  }
  Node node = make(Node::Kind::call, function.value, function.where, std::move(arguments));
  node.is_distinct = is_distinct;
  node.has_filter = has_filter;
  return node;
}

Node ExpressionParser::case_expression(Where start) {
  std::vector<Node> parts;
  const bool has_operand = !sees("when");
  if (has_operand) parts.push_back(expression());
  do {
    expect("when");
    parts.push_back(expression());
    expect("then");
    parts.push_back(expression());
  } while (sees("when"));
  parts.push_back(accept("else") ? expression() : Node{Node::Kind::keyword, "null", start});
  expect("end");
  return make(Node::Kind::operation, has_operand ? "case of" : "case", start, std::move(parts));
}

Node ExpressionParser::cast(Node operand, Where start) {
  std::string type = lower_case(name());
  if (type == "double") accept("precision");
  if (sees("array")) peek().where.fail("Arrays are not supported.");
  if (sees("(")) peek().where.fail("A cast can be to BIGINT, DOUBLE, DATE or TIMESTAMP. For digits, use round.");
  return make(Node::Kind::cast, std::move(type), start, nodes(std::move(operand)));
}

/// Up to and with its closing bracket.
std::vector<Node> ExpressionParser::list() {
  std::vector<Node> items = nodes(expression());
  while (accept(",")) items.push_back(expression());
  expect(")");
  return items;
}

Node parse_expression(std::string_view text) {
  ExpressionParser parser(text);
  Node node = parser.expression();
  parser.finish({"AND", "OR"});
  return node;
}

}  // namespace orefold::cube::sql
