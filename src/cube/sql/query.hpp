#pragma once

// A query with its names resolved against a cube's schema.

#include "cube/sql/expression.hpp"

namespace orefold::cube::sql {

struct Aggregate {
  Function function = Function::count;
  int measure = -1;       ///< With neither this nor `of`, it counts rows.
  Expr of = nullptr;      ///< An expression over axes, whose distinct values are counted or compared.
  Expr filter = nullptr;  ///< Null for none.

  bool operator==(const Aggregate&) const = default;
};

/// A grouped row has a slot for each key, then one for the mask of its grouping set, and then one for each aggregate.
struct Query {
  struct Order {
    int output;
    bool is_descending;
    bool nulls_first;
  };

  Pool pool;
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

/// The text must outlive the query. Throws an InputError that points at the fault.
Query bind_query(const Schema& schema, std::string_view text);

/// A query that has nothing but this WHERE.
Query bind_condition(const Schema& schema, std::string_view text);

/// Fails if the expression could tell apart two times that a dimension's grain has merged.
void require_grain(const Schema& schema, Expr expression, const Where& where);

}  // namespace orefold::cube::sql
