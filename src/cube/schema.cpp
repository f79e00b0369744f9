#include "cube/schema.hpp"

#include <algorithm>
#include <array>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr std::array<std::pair<std::string_view, AggregateFunction>, 12> functions{{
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
}};

std::string trimmed(std::string_view text) {
  const std::size_t first = text.find_first_not_of(' ');
  return first == std::string_view::npos ? "" : std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

bool has(std::span<const std::string> names, const std::string& name) {
  return std::ranges::find(names, name) != names.end();
}

/// Here and in `parse_measure`, text that is a column's own name is not parsed further.
Axis parse_dimension(const std::string& text, std::span<const std::string> present) {
  const std::size_t colon = text.rfind(':');
  if (has(present, text) || colon == std::string::npos) return {text};
  const std::optional<Grain> grain = grain_named(trimmed(text.substr(colon + 1)));
  if (!grain)
    throw InputError(message("The dimension '", text, "' has an unknown grain. There are ", grain_names, "."));
  return {trimmed(text.substr(0, colon)), {}, *grain};
}

/// Holds a measure as the user declared it, such as "stddev(ms)".
struct MeasureSpec {
  std::string column;  // It is empty for count(*).
  std::optional<AggregateFunction> function{};
  bool is_distinct = false;
};

MeasureSpec parse_measure(const std::string& text, std::span<const std::string> present) {
  const std::size_t open = text.find('(');
  if (has(present, text) || open == std::string::npos || !text.ends_with(')')) return {text};
  const std::string name = trimmed(text.substr(0, open));
  MeasureSpec declared{trimmed(text.substr(open + 1, text.size() - open - 2)), function_named(name)};
  if (!declared.function) {
    throw InputError(message("The measure '", text, "' has an unknown aggregate.", suggestion(name, function_names()),
                             " There are count, sum, min, max, avg, variance, stddev and count(distinct ...)."));
  }
  constexpr std::string_view distinct = "distinct ";
  if (!has(present, declared.column) && lower_case(declared.column).starts_with(distinct)) {
    if (declared.function != AggregateFunction::count)
      throw InputError(message("Only count takes DISTINCT, unlike '", text, "'."));
    declared = {trimmed(declared.column.substr(distinct.size())), AggregateFunction::count, true};
  }
  const std::string& column = declared.column;
  if (!has(present, column) && column.size() > 2 && column.starts_with('"') && column.ends_with('"')) {
    declared.column = column.substr(1, column.size() - 2);
  }
  if (declared.function == AggregateFunction::count && !declared.is_distinct && column == "*") declared.column.clear();
  return declared;
}

bool counts_rows(const MeasureSpec& declared) {
  return declared.function && declared.column.empty();
}

template <class Named>
auto find_named(std::vector<Named>& all, const std::string& name) {
  return std::ranges::find(all, name, &Named::name);
}

void add_dimension(Schema& schema, Axis axis, Type type) {
  const bool has_grain = axis.grain != Grain::none;
  if (has_grain && !type.is_time() && type.kind != Kind::null) {
    throw InputError(message("'", axis.name, "' has the type ", name_of(type),
                             ", and a grain is for dates and timestamps. A text file must write them as 2026-01-31, "
                             "2026-01-31 14:30:00 or 2026-01-31T14:30:00Z."));
  }
  if (has_grain && axis.grain < Grain::day) type.kind = Kind::timestamp;  // Dates may be followed by times.
  axis.type = stored_type(type, has_grain ? Kind::timestamp : Kind::text);
  if (find_named(schema.axes, axis.name) != schema.axes.end()) {
    throw InputError(message("The dimension '", axis.name, "' is given twice. Keep its finest grain alone."));
  }
  schema.axes.push_back(std::move(axis));
  ++schema.dimensions;
}

void add_measure(Schema& schema, const MeasureSpec& declared, const Type& type) {
  const std::string& name = declared.column;
  if (declared.is_distinct) {
    const auto serves = [&](const Axis& axis) { return axis.name == name && axis.grain == Grain::none; };
    if (std::ranges::none_of(schema.axes, serves)) schema.axes.push_back({name, stored_type(type, Kind::text)});
    return;
  }
  const int usual = keeps_count | keeps_min | keeps_max | (type.is_time() ? 0 : keeps_sum);
  const int kept = declared.function ? needs_of(*declared.function) : usual;
  if ((type.kind == Kind::text && kept != keeps_count) || (type.is_time() && (kept & keeps_sum) != 0)) {
    throw InputError(message("The measure '", name, "' has the type ", name_of(type), ", which is not a number. ",
                             "Make it a dimension, or declare count(", name, ") or count(distinct ", name, ")."));
  }
  if (find_named(schema.measures, name) == schema.measures.end()) {
    schema.measures.push_back({name, stored_type(type, Kind::real)});
  }
  find_named(schema.measures, name)->kept |= kept;
}

Mask parse_rollup(const Schema& schema, std::span<const std::string> names) {
  const std::vector<std::string> dimensions = schema.names_of(schema.all_dimensions());
  Mask rollup = 0;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(dimensions, name);
    if (found == dimensions.end()) {
      throw InputError(message("A roll-up names '", name, "', which is not one of the dimensions ", listing(dimensions),
                               ".", suggestion(name, dimensions)));
    }
    rollup |= bit(found - dimensions.begin());
  }
  return rollup;
}

void require_at_most(std::size_t count, std::size_t most, const char* what) {
  if (count > most) throw InputError(message("A cube can have ", most, " ", what, " at most, not ", count, "."));
}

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
    default: return keeps_count | keeps_sum | keeps_squares;
  }
}

std::vector<std::string> Schema::names_of(Mask set) const {
  std::vector<std::string> names;
  for (const int axis : members_of(set)) names.push_back(axes[axis].name);
  return names;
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

std::vector<Field> columns_of(const Options& options, std::span<const std::string> present) {
  if (options.dimensions.empty()) throw InputError("A cube needs at least one dimension.");
  require_at_most(options.dimensions.size(), max_axes, "dimensions");
  require_at_most(options.measures.size(), max_measures, "measures");
  if (options.rollups) require_at_most(options.rollups->size(), max_rollups, "roll-ups");
  std::vector<Field> columns;
  const auto add = [&](const std::string& name, bool is_axis) -> Field& {
    find_column(name, present);
    auto found = find_named(columns, name);
    if (found == columns.end()) found = columns.insert(found, {name, ""});
    found->has_members = found->has_members || is_axis;
    return *found;
  };
  for (const std::string& text : options.dimensions) {
    const Axis axis = parse_dimension(text, present);
    add(axis.name, true).has_grain = axis.grain != Grain::none;
  }
  for (const std::string& text : options.measures) {
    const MeasureSpec declared = parse_measure(text, present);
    if (!counts_rows(declared)) add(declared.column, declared.is_distinct);
  }
  return columns;
}

Schema declare(const Options& options, std::span<const std::string> present, std::span<const Type> types) {
  Schema schema;
  for (const std::string& text : options.dimensions) {
    const Axis axis = parse_dimension(text, present);
    add_dimension(schema, axis, types[find_column(axis.name, present)]);
  }
  for (const std::string& text : options.measures) {
    const MeasureSpec declared = parse_measure(text, present);
    if (!counts_rows(declared)) add_measure(schema, declared, types[find_column(declared.column, present)]);
  }
  require_at_most(schema.axes.size(), max_axes, "dimensions and distinct counts together");
  schema.chooses_rollups = !options.rollups;
  if (schema.chooses_rollups) return schema;
  for (const std::vector<std::string>& names : *options.rollups) schema.rollups.push_back(parse_rollup(schema, names));
  return schema;
}

}  // namespace orefold::cube
