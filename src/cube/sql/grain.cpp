#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube::sql {
namespace {

/// Returns whether a cast leaves the time that the clocks show as it is.
bool keeps_wall_time(const Expression& cast) {
  const Type& from = cast.arguments[0]->type;
  return cast.type.kind == Kind::timestamp && !(from.is_utc && cast.type.is_utc && from.zone != cast.type.zone);
}

/// Returns the truncated dimension that an expression is, perhaps cast to a timestamp, or else null.
const Axis* truncated_axis(std::span<const Axis> axes, Expr expression) {
  if (expression->op == Op::cast && keeps_wall_time(*expression)) {
    return truncated_axis(axes, expression->arguments[0]);
  }
  if (expression->op != Op::axis) return nullptr;
  const Axis& axis = axes[expression->number];
  return is_truncated(axis) ? &axis : nullptr;
}

/// Returns whether `time < bound` or `bound < time` changes only where a period starts.
bool splits_periods(const Axis& axis, Expr bound, bool bound_is_above) {
  if (!bound->is_constant()) return false;
  if (bound->value.is_null) return true;
  const Wide tick =
      axis.type.kind == Kind::date ? Wide{seconds_per_day} * nanoseconds_per_second : power_of_ten(9 - axis.type.scale);
  const Wide first_above = (floor_divide(bound->value.exact - (bound_is_above ? 1 : 0), tick) + 1) * tick;
  return truncate(axis.grain, first_above, bound->type.is_utc ? axis.type.zone : nullptr) == first_above;
}

bool hides_grain(const Expression& parent, std::size_t position, const Axis& axis) {
  if (parent.op == Op::less) return splits_periods(axis, parent.arguments[1 - position], position == 0);
  const std::optional<Grain> seen = grain_seen_by(parent);
  return parent.op == Op::is_null || (seen && nests_in(axis.grain, *seen));
}

/// Returns the first axis whose grain an expression could see through, with the operation that does.
std::pair<const Axis*, Expr> find_exposed(std::span<const Axis> axes, Expr expression, Expr parent) {
  if (const Axis* axis = truncated_axis(axes, expression)) return {axis, parent};
  for (std::size_t position = 0; const Expr argument : expression->arguments) {
    const Axis* axis = truncated_axis(axes, argument);
    if (axis == nullptr || !hides_grain(*expression, position, *axis)) {
      if (const auto found = find_exposed(axes, argument, expression); found.first != nullptr) return found;
    }
    ++position;
  }
  return {};
}

bool reads_table_of(Expr expression, int axis) {
  if (!expression->reads_table || !covers(expression->axes, bit(axis))) return false;
  return expression->op == Op::table ||
         std::ranges::any_of(expression->arguments, [&](Expr argument) { return reads_table_of(argument, axis); });
}

Expr with_axis(ExpressionPool& pool, Expr expression, int from, int to) {
  if (!covers(expression->axes, bit(from)) || expression->op == Op::table) return expression;
  Expression copy{expression->op,      expression->type, {}, expression->op == Op::axis ? to : expression->number, {},
                  expression->location};
  for (const Expr argument : expression->arguments) copy.arguments.push_back(with_axis(pool, argument, from, to));
  return pool.make(std::move(copy));
}

/// Removes each truncation of a time to the grain that it has already.
Expr without_own_truncations(const Schema& schema, ExpressionPool& pool, Expr expression) {
  if (expression == nullptr || expression->axes == 0 || expression->arguments.empty()) return expression;
  const Expr first = expression->arguments[0];
  const bool truncates_axis =
      expression->op == Op::truncate && first->op == Op::axis && first->type == expression->type;
  if (truncates_axis && schema.axes[first->number].grain == static_cast<Grain>(expression->number)) return first;
  Expression copy{expression->op, expression->type, {}, expression->number, {}, expression->location};
  for (const Expr argument : expression->arguments)
    copy.arguments.push_back(without_own_truncations(schema, pool, argument));
  return pool.make(std::move(copy));
}

}  // namespace

bool is_truncated(const Axis& axis) {
  return axis.grain > (axis.type.kind == Kind::date ? Grain::day : Grain::none);
}

std::optional<Grain> grain_seen_by(const Expression& operation) {
  switch (operation.op) {
    case Op::is_null: return Grain::year;
    case Op::cast: return operation.type.kind == Kind::date ? std::optional(Grain::day) : std::nullopt;
    case Op::truncate: return static_cast<Grain>(operation.number);
    case Op::time_part: return grain_of(static_cast<TimePart>(operation.number));
    default: return std::nullopt;
  }
}

bool is_determined_by(const Schema& schema, Expr expression, int axis, Grain grain) {
  if (expression == nullptr || !covers(expression->axes, bit(axis))) return true;
  std::vector<Axis> axes = schema.axes;
  for (Axis& other : axes) other.grain = Grain::none;
  axes[axis].grain = grain;
  return !reads_table_of(expression, axis) && find_exposed(axes, expression, nullptr).first == nullptr;
}

void require_grain(const Schema& schema, Expr expression, const QueryLocation& location) {
  const auto [axis, operation] = find_exposed(schema.axes, expression, nullptr);
  if (axis == nullptr) return;
  const std::string_view grain = name_of(axis->grain);
  (operation != nullptr ? operation->location : location)
      .fail(message("'", axis->name, "' is kept by the ", grain, ", and this needs a finer grain. Use date_trunc('",
                    grain, "', ", axis->name, "), or >= and < with the start of a period, or declare a finer grain."));
}

Expr coarsened(const Schema& schema, ExpressionPool& pool, Expr expression) {
  expression = without_own_truncations(schema, pool, expression);
  for (int coarse = schema.dimensions - 1; coarse > 0 && expression != nullptr; --coarse) {
    int finest = coarse;
    while (schema.is_coarser_grain(finest)) --finest;
    if (finest == coarse) continue;
    const Expr other = with_axis(pool, expression, finest, coarse);
    if (find_exposed(schema.axes, other, nullptr).first == nullptr) expression = other;
  }
  return expression;
}

}  // namespace orefold::cube::sql
