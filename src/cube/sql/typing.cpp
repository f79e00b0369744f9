#include "cube/sql/typing.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/sql/like.hpp"

namespace orefold::cube::sql {
namespace {

constexpr Type boolean{Kind::boolean};
constexpr Type integer{Kind::integer};
constexpr Type real{Kind::real};
constexpr Type text{Kind::text};
constexpr Type timestamp{Kind::timestamp, 6};

Type exact(int scale) {
  return scale > 0 ? Type{Kind::decimal, scale} : integer;
}

bool is_text_literal(Expr expression) {
  return expression->is_constant() && expression->type.kind == Kind::text && !expression->value.is_null;
}

/// Returns the type that both convert to, or nothing if there is none. A boolean counts as an integer.
std::optional<Type> common_type(const Type& one, const Type& other) {
  if (one.kind == Kind::null || one == other) return other;
  if (other.kind == Kind::null) return one;
  if (one.is_time() && other.is_time()) {
    return (one.is_utc ? one : other).as_timestamp(std::max({one.scale, other.scale, 6}));
  }
  const auto is_numeric = [](const Type& type) { return type.is_number() || type.kind == Kind::boolean; };
  if (!is_numeric(one) || !is_numeric(other)) return std::nullopt;
  if (one == real || other == real) return real;
  if (one.is_single || other.is_single) return one.is_single ? one : other;  // This lets a float32 equal 0.1.
  return exact(std::max(one.scale, other.scale));
}

/// Checks the types of one node's arguments, and makes its expression with the casts that they need.
class TypeChecker {
 public:
  TypeChecker(ExpressionPool& pool, const SyntaxNode& node, std::vector<Expr> arguments)
      : pool_(pool), node_(node), name_(node.text), arguments_(std::move(arguments)) {}

  Expr apply() {
    switch (node_.kind) {
      case SyntaxNode::Kind::number: return number(name_);
      case SyntaxNode::Kind::text: return constant(text, Value(std::string_view(name_)));
      case SyntaxNode::Kind::keyword:
        return name_ == "null" ? constant({}, {}) : constant(boolean, Value::of(name_ == "true"));
      case SyntaxNode::Kind::operation: return operation();
      case SyntaxNode::Kind::call: return function();
      case SyntaxNode::Kind::cast: return explicit_cast();
      default: fail("Only count takes * or no argument.");
    }
  }

  /// Text in quotes takes the kind of what it meets. It is refused where DuckDB would drop a part of it to do so.
  Expr read_as(Expr literal, const Type& like) {
    const std::string_view words = literal->value.text;
    if (like.is_number()) return read_number(literal, like);
    if (like.kind == Kind::boolean && (words == "true" || words == "false")) {
      return constant(boolean, Value::of(words == "true"));
    }
    return like.is_time() ? read_time(literal, like) : literal;
  }

 private:
  [[noreturn]] void fail(const std::string& complaint) const { node_.location.fail(complaint); }

  Expr constant(const Type& type, const Value& value) { return pool_.constant(type, value, node_.location); }

  Expr make(Op op, const Type& type, std::vector<Expr> arguments, int number = 0) {
    return pool_.make({op, type, std::move(arguments), number, {}, node_.location});
  }

  double nearest_double(std::string_view digits) const {
    double nearest = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), nearest);
    if (error != std::errc{} || end != digits.data() + digits.size())
      fail("This is not a number that a double can hold.");
    return nearest;
  }

  /// Parses a number, which is exact unless it has an exponent or too many digits.
  Expr number(std::string_view digits) {
    const bool is_negative = digits.starts_with('-');
    const std::string_view bare = digits.substr(is_negative ? 1 : 0);
    const std::size_t point = bare.find('.');
    const double nearest = nearest_double(digits);
    const std::size_t count = bare.size() - (point != std::string_view::npos ? 1 : 0);
    if (bare.find_first_not_of("0123456789.") != std::string_view::npos || count > max_digits) {
      return constant(real, Value(nearest));
    }
    Wide unscaled = 0;
    for (const char digit : bare) unscaled = digit == '.' ? unscaled : 10 * unscaled + (digit - '0');
    const int scale = point != std::string_view::npos ? static_cast<int>(count - point) : 0;
    return constant(exact(scale), Value(is_negative ? -unscaled : unscaled));
  }

  Expr read_number(Expr literal, const Type& like) {
    if (like == real) return constant(real, Value(nearest_double(literal->value.text)));
    const Expr read = number(literal->value.text);
    if (!like.is_exact()) return read;
    const bool fits = read->type.is_exact()
                          ? read->value.exact % power_of_ten(std::max(read->type.scale - like.scale, 0)) == 0
                          : std::trunc(read->value.real) == read->value.real;
    if (!fits)
      node_.location.reject(
          message("The type ", name_of(like), " cannot hold this number in quotes. Write it without them."));
    return read;
  }

  Expr read_time(Expr literal, const Type& like) {
    const std::optional<ParsedTime> time = parse_time(literal->value.text);
    if (!time)
      literal->location.reject("This is not a date or a time. Write them as '2026-01-31' or '2026-01-31 14:30:00'.");
    const auto [instant, offset] = *time;
    if (offset.value_or(0) != 0 && !like.is_utc) {
      node_.location.reject(
          message("This time has an offset, and is used as a ", like.kind == Kind::date ? "date" : "timestamp",
                  " without a zone. Leave the offset out, or compare the plain text with times that have a zone."));
    }
    const bool has_nanoseconds = instant % 1000 != 0;
    if (has_nanoseconds && like.scale < 9) {
      node_.location.reject(
          "This time has nanoseconds, and is used as a type without them. Write six digits after the point at most, "
          "or compare the plain text with times in nanoseconds.");
    }
    if (like.kind == Kind::date && instant == truncate(Grain::day, instant)) return constant(like, Value(instant));
    return constant(like.as_timestamp(has_nanoseconds ? 9 : 6),
                    Value(offset ? instant : instant_at(instant, like.zone)));
  }

  Expr cast(Expr from, const Type& to) {
    if (from->type == to) return from;
    return from->type.kind == Kind::null ? constant(to, {}) : make(Op::cast, to, {from});
  }

  /// Casts the expressions to one type.
  std::vector<Expr> unified(std::vector<Expr> all) {
    Type like;
    for (const Expr one : all) {
      if (!is_text_literal(one)) like = common_type(like, one->type).value_or(like);
    }
    Type type;
    for (Expr& one : all) {
      if (is_text_literal(one)) one = read_as(one, like);
      const std::optional<Type> common = common_type(type, one->type);
      if (!common)
        fail(message("The types ", name_of(type), " and ", name_of(one->type), " do not mix. Text needs 'quotes'."));
      type = *common;
    }
    for (Expr& one : all) one = cast(one, type);
    return all;
  }

  Expr require(Expr argument, bool holds, const char* what) const {
    if (holds || argument->type.kind == Kind::null) return argument;
    fail(message("'", name_, "' needs ", what, ", not the type ", name_of(argument->type), "."));
  }

  Expr as_number(Expr argument) {
    return require(argument, argument->type.is_number(), "numbers")->type.is_number() ? argument
                                                                                      : cast(argument, integer);
  }

  Expr as_time(Expr argument) {
    if (is_text_literal(argument)) return read_as(argument, timestamp);
    return require(argument, argument->type.is_time(), "a date or a timestamp");
  }

  Expr logical_not(Expr condition) {
    return condition->op == Op::logical_not ? condition->arguments[0] : make(Op::logical_not, boolean, {condition});
  }

  Expr comparison(std::string_view symbol, Expr left, Expr right) {
    std::vector<Expr> both = unified({left, right});
    if (symbol == ">" || symbol == "<=") std::swap(both[0], both[1]);
    const bool is_equality = symbol == "=" || symbol == "==" || symbol == "<>" || symbol == "!=";
    const Expr plain = make(is_equality ? Op::equal : Op::less, boolean, both);
    return symbol.size() == 1 || symbol == "==" ? plain : logical_not(plain);
  }

  Expr arithmetic(Op op) {
    const Expr left = as_number(arguments_[0]);
    const Expr right = as_number(arguments_[1]);
    const bool are_integers = left->type == integer && right->type == integer;
    const int scale = left->type.scale + right->type.scale;
    if (op == Op::multiply && left->type.is_exact() && right->type.is_exact() && scale <= max_digits) {
      return make(op, exact(scale), {left, right});
    }
    const bool has_real = left->type.kind == Kind::real || right->type.kind == Kind::real;
    if (has_real || op == Op::multiply || op == Op::divide || (op == Op::integer_divide && !are_integers)) {
      return make(op, real, {cast(left, real), cast(right, real)});
    }
    const std::vector<Expr> both = unified({left, right});
    return make(op, both[0]->type, both);
  }

  Expr membership() {
    std::vector<Expr> all = unified(arguments_);
    const std::span listed = std::span(all).subspan(1);
    if (std::ranges::all_of(listed, &Expression::is_constant)) {
      std::ranges::sort(listed,
                        [](Expr one, Expr other) { return compare(one->type.kind, one->value, other->value) < 0; });
      return make(Op::in, boolean, all);
    }
    for (Expr& one : listed) one = comparison("=", all[0], one);
    return make(Op::logical_or, boolean, {listed.begin(), listed.end()});
  }

  Expr like() {
    if (arguments_.size() == 2) arguments_.push_back(constant(text, Value(std::string_view())));
    if (!is_text_literal(arguments_[2]) || arguments_[2]->value.text.size() > 1)
      fail("ESCAPE takes one ASCII character.");
    for (const Expr argument : arguments_) require(argument, argument->type == text, "text");
    if (is_text_literal(arguments_[1]))
      require_valid_pattern(arguments_[1]->value.text, arguments_[2]->value.text, node_.location);
    return make(Op::like, boolean, arguments_);
  }

  Expr case_expression(Expr operand, std::vector<Expr> parts) {
    std::vector<Expr> results;
    for (std::size_t part = 1; part < parts.size(); part += 2) results.push_back(parts[part]);
    results.push_back(parts.back());
    results = unified(results);
    for (std::size_t pair = 0; pair + 1 < results.size(); ++pair) {
      Expr& when = parts[2 * pair];
      when = operand != nullptr ? comparison("=", operand, when) : as_condition(pool_, when, node_.location);
      parts[2 * pair + 1] = results[pair];
    }
    parts.back() = results.back();
    return make(Op::case_when, results.back()->type, parts);
  }

  Expr operation() {
    const Expr first = arguments_[0];
    if (name_ == "and" || name_ == "or" || name_ == "not") {
      for (std::size_t number = 0; Expr& argument : arguments_) {
        argument = as_condition(pool_, argument, node_.children[number++].location);
      }
      return name_ == "not" ? logical_not(arguments_[0])
                            : make(name_ == "and" ? Op::logical_and : Op::logical_or, boolean, arguments_);
    }
    if (name_ == "is null") return make(Op::is_null, boolean, arguments_);
    if (name_ == "in") return membership();
    if (name_ == "like") return like();
    if (name_ == "case") return case_expression(nullptr, arguments_);
    if (name_ == "case of") return case_expression(first, {arguments_.begin() + 1, arguments_.end()});
    if (name_ == "between") {
      return make(Op::logical_and, boolean,
                  {comparison(">=", first, arguments_[1]), comparison("<=", first, arguments_[2])});
    }
    if (arguments_.size() == 1) {
      return name_ == "+" ? as_number(first) : make(Op::negate, as_number(first)->type, {as_number(first)});
    }
    if (name_ == "+" || name_ == "-") return arithmetic(name_ == "+" ? Op::add : Op::subtract);
    if (name_ == "*" || name_ == "%") return arithmetic(name_ == "*" ? Op::multiply : Op::remainder);
    if (name_ == "/" || name_ == "//") return arithmetic(name_ == "/" ? Op::divide : Op::integer_divide);
    return comparison(name_, first, arguments_[1]);
  }

  void require_arguments(std::size_t least, std::size_t most) const {
    if (arguments_.size() >= least && arguments_.size() <= most) return;
    fail(message(name_, " takes ", least, most > least ? message(" or ", most) : "",
                 most > 1 ? " arguments." : " argument."));
  }

  Expr rounding() {
    require_arguments(1, 2);
    const Expr digits = arguments_.size() == 2 ? arguments_[1] : constant(integer, Value(Wide{0}));
    const Value& count = digits->value;
    if (!digits->is_constant() || digits->type != integer || count.is_null || count.exact < 0 || count.exact > 18) {
      fail("round takes a number of digits from 0 to 18.");
    }
    const Expr value = as_number(arguments_[0]);
    const auto scale = static_cast<int>(count.exact);
    return make(Op::round, value->type.kind == Kind::real ? real : exact(std::min(scale, value->type.scale)), {value},
                scale);
  }

  Expr truncation() {
    require_arguments(2, 2);
    const std::optional<Grain> grain =
        is_text_literal(arguments_[0]) ? grain_named(arguments_[0]->value.text) : std::nullopt;
    if (!grain) node_.children[0].location.fail(message("date_trunc takes one of ", grain_names, ", in 'quotes'."));
    const Expr time = as_time(arguments_[1]);
    return make(Op::truncate, time->type.as_timestamp(6), {time}, static_cast<int>(*grain));
  }

  Expr function() {
    if (node_.is_distinct || node_.has_filter) fail("DISTINCT and FILTER are for aggregates.");
    if (name_ == "round") return rounding();
    if (name_ == "date_trunc") return truncation();
    if (name_ == "coalesce") return make(Op::coalesce, unified(arguments_)[0]->type, unified(arguments_));
    if (name_ == "nullif") {
      require_arguments(2, 2);
      return case_expression(nullptr, {comparison("=", arguments_[0], arguments_[1]), constant({}, {}), arguments_[0]});
    }
    const std::optional<TimePart> part = time_part_named(name_);
    require_arguments(1, 1);
    if (part) return make(Op::time_part, integer, {as_time(arguments_[0])}, static_cast<int>(*part));
    return make(Op::absolute, as_number(arguments_[0])->type, {as_number(arguments_[0])});
  }

  Expr explicit_cast() {
    Expr from = arguments_[0];
    if (name_ == "date" || name_ == "timestamp") {
      from = as_time(from);
      return cast(from, name_ == "date" ? Type{Kind::date} : Type{Kind::timestamp, std::max(from->type.scale, 6)});
    }
    if ((name_ == "text" || name_ == "varchar") && from->type == text) return from;
    const bool is_whole = name_ == "bigint" || name_ == "integer" || name_ == "int";
    if (!is_whole && name_ != "double") fail("A cast can be to BIGINT, DOUBLE, DATE or TIMESTAMP.");
    if (is_text_literal(from)) {
      // Text rounds as a decimal does, so a fraction with an exponent, which would round as a float, is refused.
      const Expr written = number(from->value.text);
      from = is_whole && written->type.is_exact() ? written : read_as(from, is_whole ? integer : real);
    }
    return cast(from->type == boolean ? from : as_number(from), is_whole ? integer : real);
  }

  ExpressionPool& pool_;
  const SyntaxNode& node_;
  const std::string& name_;
  std::vector<Expr> arguments_;
};

}  // namespace

void require_known_function(const SyntaxNode& call) {
  std::vector<std::string> names = function_names();
  names.insert(names.end(),
               {"grouping", "grouping_id", "round", "abs", "coalesce", "nullif", "date_trunc", "year", "quarter",
                "month", "week", "day", "dayofweek", "dow", "dayofyear", "hour", "minute", "second"});
  if (std::ranges::count(names, call.text) > 0) return;
  call.location.fail(message("There is no function '", call.text, "'.", suggestion(call.text, names)));
}

Expr apply(ExpressionPool& pool, const SyntaxNode& node, std::vector<Expr> arguments) {
  return TypeChecker(pool, node, std::move(arguments)).apply();
}

Expr read_as(ExpressionPool& pool, const SyntaxNode& node, Expr literal, const Type& like) {
  return TypeChecker(pool, node, {}).read_as(literal, like);
}

Expr as_condition(ExpressionPool& pool, Expr expression, const QueryLocation& location) {
  if (expression->type.kind == Kind::null) return pool.constant(boolean, {}, location);
  if (expression->type == boolean) return expression;
  location.fail(message("A condition must be true or false, and this has the type ", name_of(expression->type), "."));
}

}  // namespace orefold::cube::sql
