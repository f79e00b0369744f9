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

template <class Predicate>
bool contains(const SyntaxNode& node, const Predicate& is_wanted) {
  return is_wanted(node) ||
         std::ranges::any_of(node.children, [&](const SyntaxNode& child) { return contains(child, is_wanted); });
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

/// Turns a parsed statement into a `Query`, by resolving its names and collecting its keys and aggregates.
class Binder {
 public:
  explicit Binder(const Schema& schema)
      : schema_(schema),
        dimensions_(schema.names_of(schema.all_dimensions())),
        counted_(schema.names_of(bit(std::ssize(schema.axes)) - bit(schema.dimensions))) {
    for (const Measure& measure : schema.measures) measures_.push_back(measure.name);
  }

  Query bind(const Statement& statement) {
    for (const auto& [node, alias] : statement.items) {
      add_output(expression(node), node.location);
      const std::optional<int> dimension = find_column(node, dimensions_);
      query_.names.push_back(alias.value_or(dimension ? dimensions_[*dimension] : std::string(node.location.text())));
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
    return std::move(query_);
  }

  Query bind(const SyntaxNode& condition) {
    query_.where = row_condition(condition);
    return std::move(query_);
  }

 private:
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
        node.location.fail(message("Several outputs are called '", node.text, "'. Give each its own name."));
    }
    return alias;
  }

  Expr name(const SyntaxNode& node) {
    const std::optional<int> dimension = find_column(node, dimensions_);
    const std::optional<int> alias = find_alias(node);
    const bool is_key = dimension && std::ranges::count(query_.keys, axis(*dimension, node.location)) > 0;
    if (dimension && (!alias || !prefers_aliases_ || is_key)) return axis(*dimension, node.location);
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
    if (node.children.size() != (node.has_filter ? 2 : 1)) node.location.fail(message(node.text, " takes 1 argument."));
    const SyntaxNode& argument = node.children.front();
    const bool counts_distinct = node.is_distinct && function == AggregateFunction::count;
    const bool is_extreme = function == AggregateFunction::min || function == AggregateFunction::max;
    if (node.is_distinct && !counts_distinct && !is_extreme)
      node.location.fail("Only count, min and max take DISTINCT.");
    Aggregate aggregate{.function = function,
                        .filter = node.has_filter ? row_condition(node.children.back()) : nullptr};
    const std::optional<int> measure = find_column(argument, measures_);
    const std::optional<int> counted = find_column(argument, counted_);
    const bool is_column = measure || counted || find_column(argument, dimensions_);
    Type type{Kind::integer};
    if (measure && !counts_distinct && (needs_of(function) & ~schema_.measures[*measure].kept) == 0) {
      aggregate.measure = *measure;
      type = sql_type(schema_.measures[*measure].type);
    } else if (counted && (counts_distinct || is_extreme)) {
      aggregate.distinct_of = axis(schema_.dimensions + *counted, argument.location);
    } else if (is_column &&
               (!find_column(argument, dimensions_) || (function != AggregateFunction::count && !is_extreme))) {
      node.location.fail(message("The cube does not keep this aggregate. Declare the measure '", node.text, "(",
                                 counts_distinct ? "distinct " : "", argument.text, ")' when building it."));
    } else if (argument.kind != SyntaxNode::Kind::star || function != AggregateFunction::count || counts_distinct) {
      over_dimensions(aggregate, node, counts_distinct || is_extreme);
    }
    if (aggregate.distinct_of != nullptr) type = aggregate.distinct_of->type;
    if (function == AggregateFunction::count || (function == AggregateFunction::sum && type.kind == Kind::boolean))
      type = {Kind::integer};
    if (function >= AggregateFunction::avg || (function == AggregateFunction::sum && type.is_single))
      type = {Kind::real};
    const int number = position_in(query_.aggregates, aggregate);
    if (query_.aggregates.size() > max_outputs)
      node.location.fail(message("A query can have ", max_outputs, " aggregates at most."));
    return query_.pool.make({.op = Op::aggregate, .type = type, .number = number, .location = node.location});
  }

  /// Says whether an expression needs a measure's value in each row, and nothing from other rows.
  bool computes_from_measure(const SyntaxNode& expression) const {
    const auto is_aggregate = [](const SyntaxNode& node) {
      return node.kind == SyntaxNode::Kind::call && function_named(node.text);
    };
    const auto is_only_measure = [&](const SyntaxNode& node) {
      return is_measure(node) && !find_column(node, dimensions_);
    };
    return contains(expression, is_only_measure) && !contains(expression, is_aggregate);
  }

  /// Refuses an aggregate of an expression, and says which derived column and measure would give its value.
  [[noreturn]] void ask_for_derived_column(const SyntaxNode& node) const {
    const SyntaxNode& argument = node.children.front();
    SyntaxNode column{SyntaxNode::Kind::name, "derived", node.location};
    for (int number = 2; is_measure(column) || find_column(column, dimensions_); ++number)
      column.text = message("derived", number);
    const bool counts_distinct = node.is_distinct && node.text == "count";
    node.location.fail(message("The cube does not keep this aggregate. When building it, derive '", column.text, "=",
                               argument.location.text(), "' and declare the measure '", node.text, "(",
                               counts_distinct ? "distinct " : "", column.text, ")'. Then query that measure.",
                               argument.text == "case" ? " A condition on dimensions can go in FILTER instead." : ""));
  }

  /// Binds an aggregate of an expression over dimensions. A plain count is of the rows where that is not NULL.
  void over_dimensions(Aggregate& aggregate, const SyntaxNode& node, bool needs_values) {
    if (computes_from_measure(node.children.front())) ask_for_derived_column(node);
    const Expr of = row_expression(node.children.front());
    if (needs_values) {
      require_grain(schema_, of, node.location);
      aggregate.distinct_of = of;
      return;
    }
    if (aggregate.function != AggregateFunction::count) ask_for_derived_column(node);
    const auto condition = [&](Op op, std::vector<Expr> arguments) {
      return query_.pool.make(
          {.op = op, .type = {Kind::boolean}, .arguments = std::move(arguments), .location = node.location});
    };
    const Expr is_present = condition(Op::logical_not, {condition(Op::is_null, {of})});
    require_grain(schema_, is_present, node.location);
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
      location.fail(message("A query can group by ", max_keys, " expressions at most."));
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
      location.fail(message("A query can have ", max_outputs, " columns at most."));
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
      node.location.fail("A constant sorts nothing. Give a position, or a name without 'single quotes'.");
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
  std::vector<std::string> dimensions_;
  std::vector<std::string> counted_;  // These are the axes that are not dimensions.
  std::vector<std::string> measures_;
  std::vector<std::string> aliases_;
  bool prefers_aliases_ = false;
  Query query_;
  std::vector<QueryLocation> output_locations_;
  std::map<Expr, Expr> regrouped_;
};

}  // namespace

Query bind_query(const Schema& schema, std::string_view text) {
  return Binder(schema).bind(parse_statement(text));
}

Query bind_condition(const Schema& schema, std::string_view text) {
  return Binder(schema).bind(parse_expression(text));
}

}  // namespace orefold::cube::sql
