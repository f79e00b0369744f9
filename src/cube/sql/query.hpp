#pragma once

// The binder resolves a query's names against a cube's schema.

#include "cube/sql/expression.hpp"
#include "cube/sql/parser.hpp"

namespace orefold::cube::sql {

/// Describes one call of an aggregate function, with its FILTER.
struct Aggregate {
  AggregateFunction function = AggregateFunction::count;
  int measure = -1;            ///< With neither this nor `distinct_of`, the aggregate counts rows.
  Expr distinct_of = nullptr;  ///< The values of this expression over axes are counted or compared.
  Expr filter = nullptr;       ///< It is null if there is none.
  int partner = -1;            ///< This is the other measure of a pair, which is x.
  Expr fraction = nullptr;     ///< A quantile has this constant.

  bool operator==(const Aggregate&) const = default;
};

/// This is a bound query. A grouped row has a slot for each key, then one for the mask of its grouping set, and then
/// one for each aggregate. After those, each key has a slot for its code, which sorts as its value does.
struct Query {
  struct Order {
    int output;
    bool is_descending;
    bool nulls_first;
  };

  Index first_code_slot() const { return std::ssize(keys) + 1 + std::ssize(aggregates); }

  ExpressionPool pool;
  std::span<const MemberTable> tables;
  Expr where = nullptr;
  std::vector<Expr> keys;
  std::vector<Mask> sets;
  std::vector<Aggregate> aggregates;

  Expr having = nullptr;
  std::vector<Expr> outputs;  ///< Those beyond the names are only for sorting.
  std::vector<std::string> names;
  bool is_distinct = false;
  std::vector<Order> order;
  std::optional<Index> limit;
  Index offset = 0;
};

/// Holds what the Python package has worked out for a query.
struct Hints {
  std::vector<MemberTable> tables;
  /// This maps the text of an aggregate's argument to the measure that is that expression.
  std::map<std::string, std::string, std::less<>> measures;
  Parameters parameters;
  TableName table;
  bool has_periods = false;  ///< A dimension such as `ts:hour` also gives the column `ts_hour`.
};

/// Parses and binds a query. The text and the hints must outlive it. Throws an InputError that points at the fault.
Query bind_query(const Schema& schema, std::string_view text, const Hints& hints);

/// Returns a query that has nothing but this WHERE condition.
Query bind_condition(const Schema& schema, std::string_view text);

/// Returns whether a dimension's grain merges different times.
bool is_truncated(const Axis& axis);

/// Returns the grain that determines an operation on a time, if it looks only at the time's period.
std::optional<Grain> grain_seen_by(const Expression& operation);

/// Returns whether an expression, which may be null, has one value for all of an axis's times in a period of a grain.
bool is_determined_by(const Schema& schema, Expr expression, int axis, Grain grain);

/// Fails if the expression could tell apart two times that a dimension's grain has merged.
void require_grain(const Schema& schema, Expr expression, const QueryLocation& location);

/// Returns the same expression over the coarsest grains that determine it, which the most cuboids have.
Expr coarsened(const Schema& schema, ExpressionPool& pool, Expr expression);

}  // namespace orefold::cube::sql
