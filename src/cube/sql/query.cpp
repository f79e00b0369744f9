#include "cube/sql/query.hpp"

#include <algorithm>
#include <charconv>
#include <utility>

#include "core/message.hpp"
#include "cube/sql/typing.hpp"

namespace orefold::cube::sql {
namespace {

constexpr std::size_t max_keys = 63;
constexpr std::size_t max_outputs = 1000;

bool equal_in_any_case(std::string_view one, std::string_view other) {
  return one.size() == other.size() && lower_case(one) == lower_case(other);
}

bool is_literal(const SyntaxNode& node) {
  const bool is_sign = node.kind == SyntaxNode::Kind::operation && node.children.size() == 1 && node.text.size() == 1;
  return is_sign ? is_literal(node.children.front())
                 : node.kind == SyntaxNode::Kind::number || node.kind == SyntaxNode::Kind::text;
}

/// Finds the name as it is spelt, or else one that differs only in case.
std::optional<int> find_name(const SyntaxNode& node, std::span<const std::string> names) {
  if (node.kind != SyntaxNode::Kind::name) return std::nullopt;
  auto found = std::ranges::find(names, node.text);
  if (found == names.end())
    found = std::ranges::find_if(names, [&](const std::string& name) { return equal_in_any_case(name, node.text); });
  return found != names.end() ? std::optional(static_cast<int>(found - names.begin())) : std::nullopt;
}

template <class T>
int position_in(std::vector<T>& all, const T& one) {
  const auto position = std::ranges::find(all, one) - all.begin();
  if (position == std::ssize(all)) all.push_back(one);
  return static_cast<int>(position);
}

Type result_type(const Schema& schema, const Aggregate& aggregate, const QueryLocation& location) {
  using enum AggregateFunction;
  const AggregateFunction function = aggregate.function;
  if (function == count || function == regr_count) return {Kind::integer};
  const Type type =
      aggregate.measure >= 0 ? sql_type(schema.measures[aggregate.measure].type) : aggregate.distinct_of->type;
  if (function == sum && type.kind == Kind::boolean) return {Kind::integer};
  if ((function >= avg && !is_quantile(function)) ||
      ((function == sum || function == approx_quantile) && type.is_single))
    return {Kind::real};
  if (!interpolates(function, type)) return type;
  if (!type.is_number() && !type.is_time()) location.fail("quantile_cont takes numbers or times.");
  return type.kind == Kind::integer ? Type{Kind::real} : type.kind == Kind::date ? type.as_timestamp(6) : type;
}

/// Turns a parsed statement into a `Query`, by resolving its names and collecting its keys and aggregates.
class Binder {
 public:
  Binder(const Schema& schema, const Hints& hints)
      : schema_(schema),
        hints_(hints),
        dimensions_(schema.names_of(schema.all_dimensions())),
        counted_(schema.names_of(bit(std::ssize(schema.axes)) - bit(schema.dimensions))) {
    for (const Measure& measure : schema.measures) measures_.push_back(measure.name);
    for (int number = 0; hints.has_periods && number < schema.dimensions; ++number) {
      const Axis& own = schema.axes[number];
      const bool has_period = is_truncated(own) && !schema.is_coarser_grain(number);
      periods_.push_back(has_period ? message(own.name, "_", name_of(own.grain)) : "");
    }
    query_.tables = hints.tables;
  }

  Query bind(const Statement& statement) {
    for (const auto& [node, alias] : statement.items) {
      add_output(expression(node), node.location);
      const std::optional<int> dimension = find_column(node, dimensions_);
      const std::string_view written = node.kind == SyntaxNode::Kind::name ? node.text : node.location.text();
      query_.names.push_back(alias.value_or(dimension ? dimensions_[*dimension] : std::string(written)));
      aliases_.push_back(query_.names.back());
    }
    if (statement.where) query_.where = row_condition(*statement.where);
    bind_keys(statement);
    prefers_aliases_ = true;
    if (statement.having)
      query_.having = as_condition(query_.pool, expression(*statement.having), statement.having->location);
    for (const Statement::Order& order : statement.order) bind_order(order, statement.is_distinct);
    if (statement.sets.empty() && query_.keys.empty() && query_.aggregates.empty()) group_distinct(statement);

    if (statement.having) query_.having = grouped(query_.having, statement.having->location);
    for (std::size_t number = 0; Expr& output : query_.outputs) output = grouped(output, output_locations_[number++]);
    query_.is_distinct = statement.is_distinct;
    query_.limit = statement.limit;
    query_.offset = statement.offset;
    sort_text_by_codes();
    return finish();
  }

  Query bind(const SyntaxNode& condition) {
    query_.where = row_condition(condition);
    return finish();
  }

 private:
  Query finish() {
    const auto coarsen = [&](Expr& expression) { expression = coarsened(schema_, query_.pool, expression); };
    coarsen(query_.where);
    std::ranges::for_each(query_.keys, coarsen);
    for (Aggregate& aggregate : query_.aggregates) {
      coarsen(aggregate.distinct_of);
      coarsen(aggregate.filter);
    }
    return std::move(query_);
  }

  void sort_text_by_codes() {
    for (Query::Order& order : query_.order) {
      const Expr output = query_.outputs[order.output];
      if (output->op != Op::slot || output->type.kind != Kind::text || output->number >= std::ssize(query_.keys))
        continue;
      const auto slot = static_cast<int>(query_.first_code_slot() + output->number);
      order.output =
          position_in(query_.outputs, query_.pool.make({.op = Op::slot, .type = {Kind::integer}, .number = slot}));
    }
  }

  /// Returns the table that a name such as "#0" stands for, or null.
  Expr member_table(const SyntaxNode& node) {
    if (node.is_qualified || !node.text.starts_with('#')) return nullptr;
    std::size_t number = hints_.tables.size();
    std::from_chars(node.text.data() + 1, node.text.data() + node.text.size(), number);
    if (number >= hints_.tables.size()) return nullptr;
    return query_.pool.make({.op = Op::table,
                             .type = {hints_.tables[number].is_condition ? Kind::boolean : Kind::integer},
                             .number = static_cast<int>(schema_.axes.size() + number),
                             .location = node.location,
                             .axes = hints_.tables[number].axes});
  }

  Expr axis(int number, const QueryLocation& location) {
    return query_.pool.make(
        {.op = Op::axis, .type = sql_type(schema_.axes[number].type), .number = number, .location = location});
  }

  /// Where columns differ only in case, one that is spelt exactly hides the others, whatever their roles.
  std::optional<int> find_column(const SyntaxNode& node, std::span<const std::string> role) const {
    const auto has_it = [&](std::span<const std::string> names) { return std::ranges::count(names, node.text) > 0; };
    const bool is_spelt_exactly = has_it(dimensions_) || has_it(counted_) || has_it(measures_);
    return is_spelt_exactly && !has_it(role) ? std::nullopt : find_name(node, role);
  }

  bool is_measure(const SyntaxNode& node) const { return find_column(node, measures_) || find_column(node, counted_); }

  std::optional<int> find_alias(const SyntaxNode& node) const {
    return node.is_qualified ? std::nullopt : find_name(node, aliases_);
  }

  /// Returns `alias`, or fails if a different output fits the name as well.
  int unambiguous(int alias, const SyntaxNode& node) const {
    const bool is_spelt_exactly = aliases_[alias] == node.text;
    for (std::size_t other = alias + 1; other < aliases_.size(); ++other) {
      const bool fits = is_spelt_exactly ? aliases_[other] == node.text : equal_in_any_case(aliases_[other], node.text);
      if (fits && query_.outputs[other] != query_.outputs[alias])
        node.location.reject(message("Several outputs are called '", node.text, "'. Give each its own name."));
    }
    return alias;
  }

  /// Returns the dimension that a name stands for, or the starts of one's periods, or else null.
  Expr dimension_named(const SyntaxNode& node) {
    if (const std::optional<int> dimension = find_column(node, dimensions_)) return axis(*dimension, node.location);
    const std::optional<int> number = is_measure(node) || node.text.empty() ? std::nullopt : find_name(node, periods_);
    if (!number) return nullptr;
    const Expr time = axis(*number, node.location);
    return query_.pool.make({.op = Op::truncate,
                             .type = time->type.as_timestamp(6),
                             .arguments = {time},
                             .number = static_cast<int>(schema_.axes[*number].grain),
                             .location = node.location});
  }

  /// Binds TIMESTAMPTZ '...', which takes the zone of the cube's times.
  Expr instant(const SyntaxNode& cast) {
    const auto zoned = std::ranges::find_if(schema_.axes, [](const Axis& each) { return each.type.is_utc; });
    if (zoned == schema_.axes.end() || cast.children[0].kind != SyntaxNode::Kind::text)
      cast.location.fail("TIMESTAMPTZ takes text, and needs a dimension with a time zone.");
    return read_as(query_.pool, cast, expression(cast.children[0]), sql_type(zoned->type));
  }

  Expr name(const SyntaxNode& node) {
    if (const Expr table = member_table(node)) return table;
    const Expr dimension = dimension_named(node);
    const std::optional<int> alias = find_alias(node);
    const bool is_key = std::ranges::count(query_.keys, dimension) > 0;
    if (dimension != nullptr && (!alias || !prefers_aliases_ || is_key)) return dimension;
    if (alias && (prefers_aliases_ || !is_measure(node))) return query_.outputs[unambiguous(*alias, node)];
    if (is_measure(node)) {
      node.location.fail(message("'", node.text,
                                 "' is a measure, so the cube keeps only its aggregates. Put it alone in one, ",
                                 "with FILTER for a condition, or declare it as a dimension too."));
    }
    std::vector<std::string> known = dimensions_;
    for (const auto* more : {&measures_, &counted_, &aliases_}) known.insert(known.end(), more->begin(), more->end());
    const std::string hint = suggestion(node.text, known);
    const char* quotes = node.location.text().starts_with('"') ? " Text needs 'single quotes'." : "";
    node.location.fail(
        message("The cube has no column '", node.text, "'.",
                hint.empty() ? message(" Its dimensions are ", listing(dimensions_), ".", quotes) : hint));
  }

  Expr expression(const SyntaxNode& node) {
    if (node.kind == SyntaxNode::Kind::name) return name(node);
    if (node.kind == SyntaxNode::Kind::cast && node.text == "timestamptz") return instant(node);
    const bool is_call = node.kind == SyntaxNode::Kind::call;
    if (const auto function = is_call ? function_named(node.text) : std::nullopt) return aggregate(node, *function);
    if (is_call) require_known_function(node);
    std::vector<Expr> arguments;
    arguments.reserve(node.children.size());
    for (const SyntaxNode& child : node.children) arguments.push_back(expression(child));
    if (!is_call || (node.text != "grouping" && node.text != "grouping_id")) return apply(query_.pool, node, arguments);
    if (arguments.size() > max_keys || node.is_distinct || node.has_filter)
      node.location.fail("GROUPING takes a list of keys.");
    return query_.pool.make(
        {.op = Op::grouping, .type = {Kind::integer}, .arguments = arguments, .location = node.location});
  }

  /// Binds an expression over the dimensions of single rows.
  Expr row_expression(const SyntaxNode& node) {
    const bool preferred = std::exchange(prefers_aliases_, false);
    const Expr bound = expression(node);
    prefers_aliases_ = preferred;
    if (bound->is_grouped)
      node.location.fail("An aggregate cannot be used here. HAVING takes conditions on aggregates.");
    return bound;
  }

  Expr row_condition(const SyntaxNode& node) {
    const Expr condition = as_condition(query_.pool, row_expression(node), node.location);
    require_grain(schema_, condition, node.location);
    return condition;
  }

  Expr aggregate(const SyntaxNode& node, AggregateFunction function) {
    const std::size_t count = takes_pair(function) || function > AggregateFunction::median ? 2 : 1;
    if (node.children.size() != count + (node.has_filter ? 1 : 0))
      node.location.fail(message(node.text, " takes ", count, count > 1 ? " arguments." : " argument."));
    const bool is_extreme = function == AggregateFunction::min || function == AggregateFunction::max;
    if (node.is_distinct && function != AggregateFunction::count && !is_extreme)
      node.location.fail("Only count, min and max take DISTINCT.");
    Aggregate aggregate{.function = function,
                        .filter = node.has_filter ? row_condition(node.children.back()) : nullptr};
    if (is_quantile(function)) aggregate.fraction = fraction_of(node, function);
    takes_pair(function) ? bind_pair(aggregate, node) : bind_argument(aggregate, node);
    const Type type = result_type(schema_, aggregate, node.location);
    const int number = position_in(query_.aggregates, aggregate);
    if (query_.aggregates.size() > max_outputs)
      node.location.reject(message("A query can have ", max_outputs, " aggregates at most."));
    return query_.pool.make({.op = Op::aggregate, .type = type, .number = number, .location = node.location});
  }

  Expr fraction_of(const SyntaxNode& call, AggregateFunction function) {
    if (function == AggregateFunction::median)
      return query_.pool.constant({Kind::decimal, 1}, Value(Wide{5}), call.location);
    const Expr fraction = expression(call.children[1]);
    const Type& type = fraction->type;
    if (fraction->is_constant() && type.is_number() && !fraction->value.is_null && type.scale <= 18) {
      const double value = type.is_exact() ? to_real(fraction->value.exact, type.scale) : fraction->value.real;
      if (value >= 0 && value <= 1) return fraction;
    }
    call.children[1].location.fail("A quantile takes a constant from 0 to 1.");
  }

  void bind_pair(Aggregate& aggregate, const SyntaxNode& call) const {
    const auto is_named = [&](int measure, const SyntaxNode& node) {
      const std::optional<int> found = find_column(node, measures_);
      return found && measures_[*found] == measures_[measure];
    };
    for (int first = 0; first < std::ssize(measures_); ++first) {
      if ((schema_.measures[first].kept & keeps_products) == 0) continue;
      for (const auto& [y, x] : {std::pair(first, first + 1), std::pair(first + 1, first)}) {
        if (!is_named(y, call.children[0]) || !is_named(x, call.children[1])) continue;
        std::tie(aggregate.measure, aggregate.partner) = std::pair(y, x);
        return;
      }
    }
    fail_not_kept(call, message(call.children[0].location.text(), ", ", call.children[1].location.text()));
  }

  [[noreturn]] static void fail_not_kept(const SyntaxNode& call, const std::string& arguments) {
    call.location.fail(message("The cube does not keep this aggregate. Declare the measure '", call.text, "(",
                               call.is_distinct && call.text == "count" ? "distinct " : "", arguments,
                               ")' when building it."));
  }

  /// Returns the axis whose values give an aggregate of a column that is no dimension, or null.
  Expr kept_values(const SyntaxNode& column, AggregateFunction function) {
    const std::optional<int> named = find_column(column, counted_);
    std::optional<int> found;
    for (int number = schema_.dimensions; named && number < std::ssize(schema_.axes); ++number) {
      const Axis& own = schema_.axes[number];
      if (own.name != counted_[*named]) continue;
      if (own.values == KeptValues::buckets && function == AggregateFunction::approx_quantile)
        return axis(number, column.location);
      if (own.values == KeptValues::counts || (own.values == KeptValues::distinct && !is_quantile(function)))
        found = number;
    }
    return found ? axis(*found, column.location) : nullptr;
  }

  void bind_argument(Aggregate& aggregate, const SyntaxNode& call) try {
    const AggregateFunction function = aggregate.function;
    const auto hinted = hints_.measures.find(call.children[0].location.text());
    const SyntaxNode argument = hinted == hints_.measures.end()
                                    ? call.children[0]
                                    : SyntaxNode{SyntaxNode::Kind::name, hinted->second, call.children[0].location};
    const bool is_count = function == AggregateFunction::count;
    const bool is_extreme = function == AggregateFunction::min || function == AggregateFunction::max;
    const bool needs_values = (is_count && call.is_distinct) || is_quantile(function);
    if (argument.kind == SyntaxNode::Kind::star && is_count && !needs_values) return;
    const std::optional<int> measure = find_column(argument, measures_);
    if (measure && !needs_values && !schema_.is_paired(*measure) &&
        (needs_of(function) & ~schema_.measures[*measure].kept) == 0) {
      aggregate.measure = *measure;
      return;
    }
    if (needs_values || is_extreme) aggregate.distinct_of = kept_values(argument, function);
    if (aggregate.distinct_of != nullptr) return;
    if ((is_measure(argument) && !find_column(argument, dimensions_)) || !(needs_values || is_extreme || is_count)) {
      if (argument.kind == SyntaxNode::Kind::name && !is_measure(argument)) name(argument);  // It may be misspelt.
      fail_not_kept(call, std::string(argument.location.text()));
    }
    over_dimensions(aggregate, row_expression(argument), call.location, needs_values || is_extreme);
  } catch (UnsupportedQuery& error) {
    error.argument = call.children[0].location.text();
    throw;
  }

  /// Binds an aggregate of an expression over dimensions. A plain count is of the rows where that is not NULL.
  void over_dimensions(Aggregate& aggregate, Expr of, const QueryLocation& location, bool needs_values) {
    if (needs_values) {
      require_grain(schema_, of, location);
      aggregate.distinct_of = of;
      return;
    }
    const auto condition = [&](Op op, std::vector<Expr> arguments) {
      return query_.pool.make(
          {.op = op, .type = {Kind::boolean}, .arguments = std::move(arguments), .location = location});
    };
    const Expr is_present = condition(Op::logical_not, {condition(Op::is_null, {of})});
    require_grain(schema_, is_present, location);
    aggregate.filter =
        aggregate.filter != nullptr ? condition(Op::logical_and, {aggregate.filter, is_present}) : is_present;
  }

  /// Returns the output that a whole number stands for.
  std::optional<int> numbered_output(const SyntaxNode& node) const {
    if (node.kind != SyntaxNode::Kind::number || node.text.find_first_of(".e") != std::string::npos)
      return std::nullopt;
    int number = 0;
    std::from_chars(node.text.data(), node.text.data() + node.text.size(), number);
    if (number >= 1 && number <= std::ssize(query_.names)) return number - 1;
    node.location.fail(message("The select list has positions from 1 to ", query_.names.size(), "."));
  }

  Mask key(Expr term, const QueryLocation& location) {
    if (term->is_grouped) location.fail("GROUP BY cannot have an aggregate.");
    // A truncated dimension alone stands for the starts of its periods.
    if (term->op != Op::axis) require_grain(schema_, term, location);
    const int number = position_in(query_.keys, term);
    if (query_.keys.size() > max_keys)
      location.reject(message("A query can group by ", max_keys, " expressions at most."));
    return bit(number);
  }

  void group_by_outputs() {
    query_.sets = {0};
    for (std::size_t number = 0; number < query_.names.size(); ++number) {
      const Expr output = query_.outputs[number];
      if (!output->is_grouped && !output->is_constant()) query_.sets[0] |= key(output, output_locations_[number]);
    }
  }

  void bind_keys(const Statement& statement) {
    if (statement.groups_by_all) return group_by_outputs();
    std::vector<Mask> terms;
    for (const SyntaxNode& node : statement.group_terms) {
      const std::optional<int> output = numbered_output(node);
      terms.push_back(key(output ? query_.outputs[*output] : expression(node), node.location));
    }
    query_.sets.resize(std::max<std::size_t>(statement.sets.size(), 1));
    for (std::size_t set = 0; set < statement.sets.size(); ++set) {
      for (const int term : statement.sets[set]) query_.sets[set] |= terms[term];
    }
  }

  void group_distinct(const Statement& statement) {
    if (!statement.is_distinct) {
      output_locations_.front().fail("A cube holds aggregates and not rows. Add DISTINCT, GROUP BY or an aggregate.");
    }
    for (std::size_t number = 0; number < query_.names.size(); ++number) {
      query_.sets[0] |= key(query_.outputs[number], output_locations_[number]);
    }
  }

  void add_output(Expr output, const QueryLocation& location) {
    if (output_locations_.size() == max_outputs)
      location.reject(message("A query can have ", max_outputs, " columns at most."));
    query_.outputs.push_back(output);
    output_locations_.push_back(location);
  }

  void bind_order(const Statement::Order& order, bool is_distinct) {
    const SyntaxNode& node = order.expression;
    const auto sort_by = [&](Index output) {
      if (std::ranges::count(query_.order, output, &Query::Order::output) > 0) return;
      query_.order.push_back({static_cast<int>(output), order.is_descending, order.nulls_first});
    };
    if (node.kind == SyntaxNode::Kind::star) {
      for (Index output = 0; output < std::ssize(query_.names); ++output) sort_by(output);
      return;
    }
    if (const std::optional<int> output = numbered_output(node)) return sort_by(*output);
    if (const std::optional<int> output = find_alias(node)) return sort_by(unambiguous(*output, node));
    if (is_literal(node))
      node.location.reject("A constant sorts nothing. Give a position, or a name without 'single quotes'.");
    const Expr bound = expression(node);
    const Index output = std::ranges::find(query_.outputs, bound) - query_.outputs.begin();
    if (output == std::ssize(query_.outputs)) {
      if (is_distinct) node.location.fail("With DISTINCT, ORDER BY takes only what is selected.");
      add_output(bound, node.location);
    }
    sort_by(output);
  }

  /// Rewrites an expression over the slots of a grouped row.
  Expr grouped(Expr bound, const QueryLocation& location) {
    if (bound->is_constant()) return bound;
    if (const auto found = regrouped_.find(bound); found != regrouped_.end()) return found->second;
    const auto keys = static_cast<int>(query_.keys.size());
    const auto key = static_cast<int>(std::ranges::find(query_.keys, bound) - query_.keys.begin());
    if (key < keys || bound->op == Op::aggregate) return slot(key < keys ? key : keys + 1 + bound->number, bound);
    if (bound->op == Op::table) location.fail("This must be in GROUP BY, or inside an aggregate.");
    if (bound->op == Op::axis) {
      location.fail(message("'", schema_.axes[bound->number].name, "' must be in GROUP BY, or inside an aggregate."));
    }
    Expression copy{bound->op, bound->type, {}, bound->op == Op::grouping ? keys : bound->number, {}, bound->location};
    for (const Expr argument : bound->arguments) {
      const auto position = static_cast<int>(std::ranges::find(query_.keys, argument) - query_.keys.begin());
      if (bound->op == Op::grouping && position == keys)
        bound->location.fail("GROUPING takes only what is in GROUP BY.");
      copy.arguments.push_back(bound->op == Op::grouping ? slot(position, argument) : grouped(argument, location));
    }
    return regrouped_[bound] = query_.pool.make(std::move(copy));
  }

  Expr slot(int number, Expr like) {
    return query_.pool.make({.op = Op::slot, .type = like->type, .number = number, .location = like->location});
  }

  const Schema& schema_;
  const Hints& hints_;
  std::vector<std::string> dimensions_;
  std::vector<std::string> counted_;  // These are the axes that are not dimensions.
  std::vector<std::string> periods_;  // A dimension's entry is the column of its periods' starts, or is empty.
  std::vector<std::string> measures_;
  std::vector<std::string> aliases_;
  bool prefers_aliases_ = false;
  Query query_;
  std::vector<QueryLocation> output_locations_;
  std::map<Expr, Expr> regrouped_;
};

}  // namespace

Query bind_query(const Schema& schema, std::string_view text, const Hints& hints) {
  return Binder(schema, hints).bind(parse_statement(text, hints.table, hints.parameters));
}

Query bind_condition(const Schema& schema, std::string_view text) {
  return Binder(schema, {}).bind(parse_expression(text));
}

}  // namespace orefold::cube::sql
