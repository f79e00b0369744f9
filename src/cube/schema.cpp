#include "cube/schema.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr std::array<std::pair<std::string_view, AggregateFunction>, 29> functions{{
    {"count", AggregateFunction::count},
    {"sum", AggregateFunction::sum},
    {"min", AggregateFunction::min},
    {"max", AggregateFunction::max},
    {"avg", AggregateFunction::avg},
    {"mean", AggregateFunction::avg},
    {"variance", AggregateFunction::var_samp},
    {"var_samp", AggregateFunction::var_samp},
    {"var_pop", AggregateFunction::var_pop},
    {"stddev", AggregateFunction::stddev_samp},
    {"stddev_samp", AggregateFunction::stddev_samp},
    {"stddev_pop", AggregateFunction::stddev_pop},
    {"covar_samp", AggregateFunction::covar_samp},
    {"covar_pop", AggregateFunction::covar_pop},
    {"corr", AggregateFunction::corr},
    {"regr_slope", AggregateFunction::regr_slope},
    {"regr_intercept", AggregateFunction::regr_intercept},
    {"regr_r2", AggregateFunction::regr_r2},
    {"regr_count", AggregateFunction::regr_count},
    {"regr_avgx", AggregateFunction::regr_avgx},
    {"regr_avgy", AggregateFunction::regr_avgy},
    {"regr_sxx", AggregateFunction::regr_sxx},
    {"regr_syy", AggregateFunction::regr_syy},
    {"regr_sxy", AggregateFunction::regr_sxy},
    {"median", AggregateFunction::median},
    {"quantile_cont", AggregateFunction::quantile_cont},
    {"quantile_disc", AggregateFunction::quantile_disc},
    {"approx_quantile", AggregateFunction::approx_quantile},
    {"quantile", AggregateFunction::quantile_disc},
}};

}  // namespace

Type stored_type(Type type, Kind if_null) {
  if (type.kind == Kind::null) type.kind = if_null;
  if (type.kind == Kind::timestamp) type.scale = std::max(type.scale, 6);
  if (type.kind == Kind::date) type.scale = 0;
  return type;
}

std::vector<int> members_of(Mask set) {
  std::vector<int> members;
  for (; set != 0; set &= set - 1) members.push_back(std::countr_zero(set));
  return members;
}

std::optional<AggregateFunction> function_named(std::string_view name) {
  const std::string lower = lower_case(name);
  const auto* found = std::ranges::find_if(functions, [&](const auto& entry) { return entry.first == lower; });
  return found != functions.end() ? std::optional(found->second) : std::nullopt;
}

std::vector<std::string> function_names() {
  std::vector<std::string> names;
  names.reserve(functions.size());
  for (const auto& entry : functions) names.emplace_back(entry.first);
  return names;
}

int needs_of(AggregateFunction function) {
  switch (function) {
    case AggregateFunction::count: return keeps_count;
    case AggregateFunction::min: return keeps_count | keeps_min;
    case AggregateFunction::max: return keeps_count | keeps_max;
    case AggregateFunction::sum:
    case AggregateFunction::avg: return keeps_count | keeps_sum;
    default: return keeps_count | keeps_sum | keeps_squares | (takes_pair(function) ? keeps_products : 0);
  }
}

std::vector<std::string> Schema::names_of(Mask set) const {
  std::vector<std::string> names;
  for (const int axis : members_of(set)) names.push_back(axes[axis].name);
  return names;
}

std::vector<std::string> Schema::declarations_of(Mask set) const {
  std::vector<std::string> declarations;
  for (const int axis : members_of(set & all_dimensions())) {
    if (covers(with_coarser_grains(set & ~bit(axis)), bit(axis))) continue;
    declarations.push_back(axes[axis].name + (is_coarser_grain(axis) ? message(":", name_of(axes[axis].grain)) : ""));
  }
  return declarations;
}

Mask Schema::with_coarser_grains(Mask set) const {
  for (const int axis : members_of(set)) {
    for (int next = axis + 1; is_coarser_grain(next); ++next)
      set |= nests_in(axes[axis].grain, axes[next].grain) ? bit(next) : 0;
  }
  return set;
}

bool Schema::has_cuboid_for(Mask wanted) const {
  return std::ranges::any_of(bases, [&](Mask base) { return can_roll_up(base, wanted); });
}

std::vector<Mask> choose_bases(const Schema& schema, const std::function<bool(Mask)>& is_small) {
  std::vector<Mask> bases;
  for (Index axis = schema.dimensions - 1; axis < std::ssize(schema.axes); ++axis) {
    const Mask other = bit(axis) & ~schema.all_dimensions();
    if (schema.cuboids.empty() || is_small(schema.all_dimensions() | other)) {
      bases.push_back(schema.all_dimensions() | other);
      continue;
    }
    std::set<Mask, std::greater<>> wanted{other};
    for (const Mask rollup : schema.rollups) wanted.insert(rollup | other);
    // Only a cuboid that has a dimension tells which of its members are left after a drop.
    for (int dimension = 0; dimension < schema.dimensions && other == 0; ++dimension)
      wanted.insert(schema.with_coarser_grains(bit(dimension)));
    for (const Mask cuboid : schema.cuboids) wanted.insert(schema.can_roll_up(cuboid, other) ? cuboid : other);
    for (const Mask cuboid : wanted) {
      if (std::ranges::none_of(bases, [&](Mask base) { return schema.can_roll_up(base, cuboid); }))
        bases.push_back(cuboid);
    }
  }
  return bases;
}

std::vector<Axis> Schema::fields() const {
  std::vector<Axis> all = axes;
  for (const Measure& measure : measures) all.push_back({measure.name, measure.type});
  return all;
}

int find_column(const std::string& name, std::span<const std::string> present) {
  const auto count = std::ranges::count(present, name);
  if (count > 1) throw InputError(message("The data has more than one column named '", name, "'. Rename them."));
  if (count == 1) return static_cast<int>(std::ranges::find(present, name) - present.begin());
  const std::string hint = suggestion(name, present);
  throw InputError(
      message("The data has no column '", name, "'.", hint.empty() ? " It has " + listing(present) + "." : hint));
}

}  // namespace orefold::cube
