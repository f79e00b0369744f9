#include "cube/member_runs.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "cube/calendar.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {
namespace {

/// Returns the first code from `first` on whose time is at least `bound`. Its cost grows with the distance.
Index first_at_least(const Axis& axis, const Dictionary& members, Index first, Wide bound) {
  const auto is_below = [&](Index code) { return members.member(axis, code).exact < bound; };
  Index step = 1;
  for (; first + step <= members.null_code() && is_below(first + step - 1); step *= 2) first += step;
  for (step /= 2; step > 0; step /= 2) {
    if (first + step <= members.null_code() && is_below(first + step - 1)) first += step;
  }
  return first;
}

/// Collects all that some expressions see of a time.
struct TimeUses {
  std::set<Grain> grains;
  std::set<Wide> bounds;  // The times below each of these differ from the others.
  std::set<sql::Expr> visited;

  /// Returns false if the expression may see the time itself.
  bool add(sql::Expr expression) {
    if (expression->op == sql::Op::axis || expression->op == sql::Op::table) return false;
    if (!visited.insert(expression).second) return true;
    for (std::size_t position = 0; position < expression->arguments.size(); ++position) {
      const sql::Expr argument = expression->arguments[position];
      if (!(argument->op == sql::Op::axis ? add_use(*expression, position) : add(argument))) return false;
    }
    return true;
  }

  bool add_use(const sql::Expression& parent, std::size_t position) {
    if (const std::optional<Grain> grain = sql::grain_seen_by(parent)) {
      grains.insert(*grain);
      return true;
    }
    if (parent.op != sql::Op::less || !parent.arguments[1 - position]->is_constant()) return false;
    const Value& bound = parent.arguments[1 - position]->value;
    if (!bound.is_null) bounds.insert(bound.exact + (position == 0 ? 0 : 1));
    return true;
  }
};

}  // namespace

Runs runs_by_period(const Axis& axis, const Dictionary& members, Grain grain) {
  Runs runs;
  std::optional<Integer> latest;
  for (Index code = 0; code < members.null_code();) {
    const Wide second = floor_divide<Wide>(members.member(axis, code).exact, nanoseconds_per_second);
    const Period period = period_at(grain, static_cast<Integer>(second), axis.type.zone);
    if (std::exchange(latest, period.number) != period.number) runs.push_back(code);
    code = first_at_least(axis, members, code + 1, Wide{period.end} * nanoseconds_per_second);
  }
  if (members.has_null) runs.push_back(members.null_code());
  return runs;
}

std::optional<Runs> runs_of(std::span<const sql::Expr> expressions, const Axis& axis, const Dictionary& members) {
  TimeUses uses;
  if (!axis.type.is_time() || !std::ranges::all_of(expressions, [&](sql::Expr each) { return uses.add(each); }))
    return std::nullopt;
  if (!uses.grains.empty() && *uses.grains.begin() <= axis.grain) return std::nullopt;
  Runs runs{0, members.null_code()};
  for (const Wide bound : uses.bounds) runs.push_back(first_at_least(axis, members, 0, bound));
  for (const Grain grain : uses.grains)
    std::ranges::copy(runs_by_period(axis, members, grain), std::back_inserter(runs));
  std::ranges::sort(runs);
  runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
  std::erase(runs, members.size());
  return runs;
}

std::vector<Integer> repeated_over(const Runs& runs, std::span<const Integer> values, Index size) {
  std::vector<Integer> repeated;
  repeated.reserve(size);
  for (std::size_t run = 0; run < runs.size(); ++run)
    repeated.resize(run + 1 < runs.size() ? runs[run + 1] : size, values[run]);
  return repeated;
}

}  // namespace orefold::cube
