#include "cube/sql/expression.hpp"

#include <algorithm>
#include <cmath>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/sql/like.hpp"
#include "cube/sql/parser.hpp"
#include "orefold/error.hpp"

namespace orefold::cube::sql {
namespace {

/// Aliases, BETWEEN and CASE repeat their parts, so a short query could otherwise stand for an enormous one.
constexpr Index max_size = 1'000'000;

/// Constants are folded before a query runs, when nothing can cancel it.
constexpr Index max_folding_steps = 50'000'000;

Value checked(const Expression& at, bool has_overflowed, Wide result) {
  const Wide limit = power_of_ten(max_digits);
  if (!has_overflowed && -limit < result && result < limit) return Value(result);
  at.location.reject(message("This result has more than ", max_digits, " digits. Cast a part of it to DOUBLE."));
}

/// Changes a decimal's scale. Halves round away from zero.
Value rescaled(const Expression& at, Wide value, int from, int to) {
  if (to >= from) {
    const bool has_overflowed = __builtin_mul_overflow(value, power_of_ten(to - from), &value);
    return checked(at, has_overflowed, value);
  }
  const Wide unit = power_of_ten(from - to);
  return Value(value / unit + (value % unit >= unit / 2 ? 1 : 0) - (value % unit <= -unit / 2 ? 1 : 0));
}

Value exact_arithmetic(const Expression& at, Wide left, Wide right) {
  Wide result = 0;
  bool has_overflowed = false;
  switch (at.op) {
    case Op::add: has_overflowed = __builtin_add_overflow(left, right, &result); break;
    case Op::subtract: has_overflowed = __builtin_sub_overflow(left, right, &result); break;
    case Op::multiply: has_overflowed = __builtin_mul_overflow(left, right, &result); break;
    default: return right == 0 ? Value() : Value(at.op == Op::remainder ? left % right : left / right);
  }
  return checked(at, has_overflowed, result);
}

double real_arithmetic(Op op, double left, double right) {
  switch (op) {
    case Op::add: return left + right;
    case Op::subtract: return left - right;
    case Op::multiply: return left * right;
    case Op::remainder: return std::fmod(left, right);
    default: return left / right;
  }
}

Value cast(const Expression& at, const Type& from, const Value& value) {
  const Type& to = at.type;
  if (to.kind == Kind::date) return Value(truncate(Grain::day, wall_time(value.exact, from.zone)));
  if (to.kind == Kind::timestamp && from.is_utc && to.is_utc) return value;
  if (to.kind == Kind::timestamp) return Value(instant_at(wall_time(value.exact, from.zone), to.zone));
  if (to.kind == Kind::real) {
    const double real = from.kind == Kind::real ? value.real : to_real(value.exact, from.scale);
    return Value(to.is_single ? static_cast<float>(real) : real);
  }
  if (from.kind != Kind::real) return rescaled(at, value.exact, from.scale, to.scale);
  if (!std::isfinite(value.real)) return {};
  const double whole = std::nearbyint(value.real);
  const bool fits = std::abs(whole) < 1e38;
  return checked(at, !fits, fits ? static_cast<Wide>(whole) : 0);
}

double rounded(double value, int digits) {
  const auto factor = static_cast<double>(power_of_ten(digits));
  const double scaled = value * factor;
  if (std::abs(scaled) >= 0x1p53) return value;
  // The product may itself have been rounded to a half, as it is for 2.675, whose double lies just below that.
  const double lost = std::fma(value, factor, -scaled);
  const double lost_magnitude = value < 0 ? -lost : lost;
  const double towards_zero = std::trunc(scaled);
  const double rest = std::abs(scaled - towards_zero);
  const bool goes_up = rest == 0.5 ? lost_magnitude >= 0 : rest > 0.5 || lost_magnitude == 0.5;
  return (goes_up ? towards_zero + std::copysign(1, value) : towards_zero) / factor;
}

Value matches(const Expression& at, std::string_view text, std::string_view pattern, WorkCounter& work) {
  const std::string_view escape = at.arguments[2]->value.text;
  work.add(pattern.size());
  require_valid_pattern(pattern, escape, at.location);
  return Value::of(is_like(text, pattern, escape, work));
}

Value is_in_list(const Value& value, std::span<const Expr> sorted) {
  const Kind kind = sorted.front()->type.kind;
  const auto precedes = [kind](const Value& left, const Value& right) { return compare(kind, left, right) < 0; };
  if (std::ranges::binary_search(sorted, value, precedes, &Expression::value)) return Value::of(true);
  return sorted.back()->value.is_null ? Value() : Value::of(false);
}

/// Evaluates an operation that is NULL if an argument is.
Value evaluate_strict(const Expression& at, const Value* leaves, WorkCounter& work) {
  const Type& type = at.arguments[0]->type;
  const Value first = evaluate(*at.arguments[0], leaves, work);
  if (first.is_null) return {};
  if (type.kind == Kind::text) work.add(first.text.size());
  const bool is_real = type.kind == Kind::real;
  switch (at.op) {
    case Op::negate: return is_real ? Value(-first.real) : Value(-first.exact);
    case Op::absolute: return is_real ? Value(std::abs(first.real)) : Value(std::max(first.exact, -first.exact));
    case Op::round: return is_real ? Value(rounded(first.real, at.number)) : cast(at, type, first);
    case Op::logical_not: return Value::of(first.exact == 0);
    case Op::in: return is_in_list(first, std::span(at.arguments).subspan(1));
    case Op::cast: return cast(at, type, first);
    case Op::truncate: return Value(truncate(static_cast<Grain>(at.number), first.exact, type.zone));
    case Op::time_part:
      return Value(Wide{part_of(static_cast<TimePart>(at.number), wall_time(first.exact, type.zone))});
    default: break;
  }
  const Value second = evaluate(*at.arguments[1], leaves, work);
  if (second.is_null) return {};
  switch (at.op) {
    case Op::equal: return Value::of(compare(type.kind, first, second) == 0);
    case Op::less: return Value::of(compare(type.kind, first, second) < 0);
    case Op::like: return matches(at, first.text, second.text, work);
    default: break;
  }
  return is_real ? Value(real_arithmetic(at.op, first.real, second.real))
                 : exact_arithmetic(at, first.exact, second.exact);
}

/// Evaluates AND, for which false is `decisive`, or OR, for which true is.
Value evaluate_logic(std::span<const Expr> arguments, bool decisive, const Value* leaves, WorkCounter& work) {
  Value result = Value::of(!decisive);
  for (const Expr argument : arguments) {
    const Value value = evaluate(*argument, leaves, work);
    if (value.is_null) {
      result = {};
    } else if (value.is_true() == decisive) {
      return value;
    }
  }
  return result;
}

template <class T>
void append_bytes(std::string& signature, const T& value) {
  signature.append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string signature_of(const Expression& expression) {
  const auto& [kind, scale, is_utc, is_single, zone] = expression.type;
  std::string signature;
  append_bytes(signature, std::array{static_cast<int>(expression.op), static_cast<int>(kind), scale, int{is_utc},
                                     int{is_single}, expression.number, int{expression.value.is_null}});
  append_bytes(signature, reinterpret_cast<std::uintptr_t>(zone));
  for (const Expr argument : expression.arguments) append_bytes(signature, reinterpret_cast<std::uintptr_t>(argument));
  if (expression.value.is_null) return signature;
  if (kind == Kind::text) return signature.append(expression.value.text);
  append_bytes(signature, kind == Kind::real ? Wide{bits_as<Word>(expression.value.real)} : expression.value.exact);
  return signature;
}

}  // namespace

Value evaluate(const Expression& expression, const Value* leaves, WorkCounter& work) {
  const std::span arguments = expression.arguments;
  work.add(1);
  switch (expression.op) {
    case Op::constant: return expression.value;
    case Op::axis:
    case Op::table:
    case Op::slot: return leaves[expression.number];
    case Op::logical_and: return evaluate_logic(arguments, false, leaves, work);
    case Op::logical_or: return evaluate_logic(arguments, true, leaves, work);
    case Op::is_null: return Value::of(evaluate(*arguments[0], leaves, work).is_null);
    case Op::case_when:
      for (std::size_t pair = 0; pair + 1 < arguments.size(); pair += 2) {
        if (evaluate(*arguments[pair], leaves, work).is_true()) return evaluate(*arguments[pair + 1], leaves, work);
      }
      return evaluate(*arguments.back(), leaves, work);
    case Op::coalesce:
      for (const Expr argument : arguments) {
        if (const Value value = evaluate(*argument, leaves, work); !value.is_null) return value;
      }
      return {};
    case Op::grouping: {
      Wide left_out = 0;
      for (const Expr key : arguments) left_out = 2 * left_out + (~leaves[expression.number].exact >> key->number & 1);
      return Value(left_out);
    }
    default: return evaluate_strict(expression, leaves, work);
  }
}

ExpressionPool::ExpressionPool()
    : folding_(max_folding_steps, [] {
        throw InputError(message("The constants of this query take more than ", max_folding_steps,
                                 " steps to work out, which is the limit."));
      }) {}

Expr ExpressionPool::make(Expression expression) {
  const Op op = expression.op;
  if (op == Op::axis) expression.axes = bit(expression.number);
  expression.is_grouped = op == Op::aggregate || op == Op::grouping || op == Op::slot;
  expression.reads_table = op == Op::table;
  for (const Expr argument : expression.arguments) {
    expression.axes |= argument->axes;
    expression.reads_table = expression.reads_table || argument->reads_table;
    expression.is_grouped = expression.is_grouped || argument->is_grouped;
    expression.size += argument->size;
    expression.depth = std::max(expression.depth, argument->depth + (op == Op::cast || op == Op::logical_not ? 0 : 1));
  }
  if (expression.size > max_size || expression.depth > max_depth) {
    expression.location.reject(message("With its aliases written out, this has more than ", max_size,
                                       " parts or is nested more than ", max_depth, " deep, which are the limits."));
  }
  if (op != Op::constant && expression.axes == 0 && !expression.is_grouped && !expression.reads_table) {
    return constant(expression.type, evaluate(expression, nullptr, folding_), expression.location);
  }
  return &expressions_.try_emplace(signature_of(expression), expression).first->second;
}

Expr ExpressionPool::constant(const Type& type, Value value, const QueryLocation& location) {
  if (type.kind == Kind::text && !value.is_null) {
    folding_.add(value.text.size());
    value = Value(std::string_view(*texts_.emplace(value.text).first));
  }
  return make({.type = type, .value = value, .location = location});
}

}  // namespace orefold::cube::sql
