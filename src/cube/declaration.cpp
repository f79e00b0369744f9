#include "cube/declaration.hpp"

#include <algorithm>
#include <ranges>

#include "core/message.hpp"
#include "cube/calendar.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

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
  std::vector<std::string> columns;  // There is none for count(*), and there are two for a pair.
  std::optional<AggregateFunction> function{};
  bool is_distinct = false;

  bool keeps_values() const { return is_distinct || (function && is_quantile(*function)); }

  KeptValues values() const {
    if (is_distinct) return KeptValues::distinct;
    return function == AggregateFunction::approx_quantile ? KeptValues::buckets : KeptValues::counts;
  }
};

/// Splits a call's arguments at the commas, and takes off their double quotes.
std::vector<std::string> parse_arguments(const std::string& text, std::span<const std::string> present) {
  if (has(present, text)) return {text};
  std::vector<std::string> arguments{""};
  bool is_quoted = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == ',' && !is_quoted) {
      arguments.emplace_back();
    } else if (text[at] != '"' || (is_quoted && text[at + 1] == '"')) {
      at += text[at] == '"' ? 1 : 0;
      if (is_quoted || text[at] != ' ' || !arguments.back().empty()) arguments.back() += text[at];
    } else {
      is_quoted = !is_quoted;
    }
  }
  for (std::string& argument : arguments) argument = has(present, argument) ? argument : trimmed(argument);
  return arguments;
}

MeasureSpec parse_measure(const std::string& text, std::span<const std::string> present) {
  const std::size_t open = text.find('(');
  if (has(present, text) || open == std::string::npos || !text.ends_with(')')) return {{text}};
  const std::string name = trimmed(text.substr(0, open));
  const std::optional<AggregateFunction> function = function_named(name);
  if (!function) {
    throw InputError(message("The measure '", text, "' has an unknown aggregate.", suggestion(name, function_names()),
                             " There are count, sum, min, max, avg, variance, stddev, count(distinct ...), median, "
                             "approx_quantile and corr."));
  }
  std::string inner = trimmed(text.substr(open + 1, text.size() - open - 2));
  constexpr std::string_view distinct = "distinct ";
  const bool is_distinct = !has(present, inner) && lower_case(inner).starts_with(distinct);
  if (is_distinct && function != AggregateFunction::count)
    throw InputError(message("Only count takes DISTINCT, unlike '", text, "'."));
  if (is_distinct) inner = trimmed(inner.substr(distinct.size()));
  if (function == AggregateFunction::count && !is_distinct && inner == "*") return {{}, function};
  std::vector<std::string> columns = parse_arguments(inner, present);
  if (is_quantile(*function) && columns.size() == 2) columns.pop_back();  // Every quantile needs the same.
  if (columns.size() != (takes_pair(*function) ? 2 : 1))
    throw InputError(
        message("The measure '", text, "' must name ", takes_pair(*function) ? "2 columns." : "1 column."));
  return {std::move(columns), function, is_distinct};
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

/// Returns the axis that has the values which a measure needs, or the end.
auto axis_for(std::vector<Axis>& axes, const MeasureSpec& declared) {
  return std::ranges::find_if(axes, [&](const Axis& axis) {
    return axis.name == declared.columns[0] && axis.grain == Grain::none &&
           (axis.values == KeptValues::buckets) == (declared.values() == KeptValues::buckets);
  });
}

[[noreturn]] void refuse_type(const std::string& name, const Type& type) {
  throw InputError(message("The measure '", name, "' has the type ", name_of(type), ", which is not a number. ",
                           "Make it a dimension, or declare count(", name, ") or count(distinct ", name, ")."));
}

void add_values(Schema& schema, const MeasureSpec& declared, const Type& given) {
  const Type type = stored_type(given, declared.is_distinct ? Kind::text : Kind::real);
  if (declared.values() == KeptValues::buckets && !type.is_number()) refuse_type(declared.columns[0], type);
  auto axis = axis_for(schema.axes, declared);
  if (axis == schema.axes.end()) axis = schema.axes.insert(axis, {declared.columns[0], type});
  if (axis - schema.axes.begin() >= schema.dimensions) axis->values = std::max(axis->values, declared.values());
}

void add_measure(Schema& schema, const MeasureSpec& declared, const Type& type) {
  const std::string& name = declared.columns[0];
  const int usual = keeps_count | keeps_min | keeps_max | (type.is_time() ? 0 : keeps_sum);
  const int kept = declared.function ? needs_of(*declared.function) : usual;
  if ((type.kind == Kind::text && kept != keeps_count) || (type.is_time() && (kept & keeps_sum) != 0))
    refuse_type(name, type);
  if (find_named(schema.measures, name) == schema.measures.end()) {
    schema.measures.push_back({name, stored_type(type, Kind::real)});
  }
  find_named(schema.measures, name)->kept |= kept;
}

void add_pair(Schema& schema, std::span<const std::string> names, const auto& type_of) {
  for (Index first = 0; first < std::ssize(schema.measures); ++first) {
    if ((schema.measures[first].kept & keeps_products) == 0) continue;
    if (std::ranges::is_permutation(std::span(schema.measures).subspan(first, 2), names, {}, &Measure::name)) return;
  }
  for (int products = keeps_products; const std::string& name : names) {
    const Type type = stored_type(type_of(name), Kind::real);
    if (type.kind == Kind::text || type.is_time()) refuse_type(name, type);
    schema.measures.push_back({name, type, needs_of(AggregateFunction::var_pop) | std::exchange(products, 0)});
  }
}

/// Adds the coarser grain of a dimension that a roll-up names, such as "ts:month".
void add_coarser_grain(Schema& schema, const std::string& text, std::span<const std::string> present) {
  if (text.ends_with(')')) return;
  const Axis wanted = parse_dimension(text, present);
  auto place = find_named(schema.axes, wanted.name);
  if (place == schema.axes.end() || wanted.grain == Grain::none) return;
  const Axis finest = *place;
  if (!finest.type.is_time() || !nests_in(finest.grain, wanted.grain))
    throw InputError(
        message("A roll-up names '", text, "', which does not follow from the dimension '", finest.name, "'."));
  for (; place != schema.axes.end() && place->name == wanted.name && place->grain <= wanted.grain; ++place) {
    if (place->grain == wanted.grain) return;
  }
  schema.axes.insert(place, {finest.name, finest.type, wanted.grain});
  ++schema.dimensions;
}

Mask parse_rollup(Schema& schema, std::span<const std::string> texts, std::span<const std::string> present,
                  bool takes_measure) {
  const std::vector<std::string> dimensions = schema.declarations_of(schema.all_dimensions());
  Mask rollup = 0;
  for (const std::string& text : texts) {
    auto found = schema.axes.end();
    if (const MeasureSpec declared = parse_measure(text, present); declared.keeps_values()) {
      if (takes_measure && rollup >> schema.dimensions == 0) found = axis_for(schema.axes, declared);
    } else {
      const Axis wanted = parse_dimension(text, present);
      found = std::ranges::find_if(schema.axes, [&](const Axis& axis) {
        return &axis < schema.axes.data() + schema.dimensions && axis.name == wanted.name &&
               (wanted.grain == Grain::none || axis.grain == wanted.grain);
      });
    }
    if (found == schema.axes.end()) {
      throw InputError(message("A roll-up names '", text, "', which is not one of the dimensions ", listing(dimensions),
                               ".", suggestion(text, dimensions)));
    }
    rollup |= bit(found - schema.axes.begin());
  }
  return schema.with_coarser_grains(rollup);
}

void require_at_most(std::size_t count, std::size_t most, const char* what) {
  if (count > most) throw InputError(message("A cube can have ", most, " ", what, " at most, not ", count, "."));
}

}  // namespace

std::vector<Field> columns_of(const Options& options, std::span<const std::string> present) {
  if (options.dimensions.empty()) throw InputError("A cube needs at least one dimension.");
  require_at_most(options.dimensions.size(), max_axes, "dimensions");
  require_at_most(options.measures.size(), max_measures, "measures");
  if (options.rollups) require_at_most(options.rollups->size(), max_rollups, "roll-ups");
  require_at_most(options.cuboids.size(), max_rollups, "cuboids for queries");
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
    for (const std::string& column : declared.columns) add(column, declared.is_distinct);
  }
  return columns;
}

Schema declare(const Options& options, std::span<const std::string> present, std::span<const Type> types) {
  const auto type_of = [&](const std::string& name) { return types[find_column(name, present)]; };
  const std::vector<std::vector<std::string>> rollups = options.rollups.value_or(decltype(options.cuboids){});
  Schema schema;
  for (const std::string& text : options.dimensions) {
    const Axis axis = parse_dimension(text, present);
    add_dimension(schema, axis, type_of(axis.name));
  }
  for (const auto* lists : {&rollups, &options.cuboids}) {
    for (const std::string& text : *lists | std::views::join) add_coarser_grain(schema, text, present);
  }
  // Pairs come last, so that a column's name finds its own measure first.
  std::vector<MeasureSpec> pairs;
  for (const std::string& text : options.measures) {
    const MeasureSpec declared = parse_measure(text, present);
    if (declared.columns.size() == 2) pairs.push_back(declared);
    if (declared.columns.size() != 1) continue;
    (declared.keeps_values() ? add_values : add_measure)(schema, declared, type_of(declared.columns[0]));
  }
  for (const MeasureSpec& pair : pairs) add_pair(schema, pair.columns, type_of);
  require_at_most(schema.axes.size(), max_axes, "dimensions, distinct counts and quantiles together");
  require_at_most(schema.measures.size(), max_measures, "measures");
  schema.chooses_rollups = !options.rollups;
  for (const auto& texts : rollups) schema.rollups.push_back(parse_rollup(schema, texts, present, false));
  for (const auto& texts : options.cuboids) schema.cuboids.push_back(parse_rollup(schema, texts, present, true));
  return schema;
}

}  // namespace orefold::cube
