#pragma once

// Typed expressions are evaluated on the members of dictionaries and on result rows, and never on cells.

#include <map>
#include <set>

#include "cube/schema.hpp"
#include "cube/sql/tokens.hpp"
#include "cube/sql/work_counter.hpp"

namespace orefold::cube::sql {

/// Names the operation of an expression.
enum class Op : std::uint8_t {
  constant,
  axis,       ///< `number` is the axis.
  table,      ///< `number` is the leaf that has the entry of a MemberTable. Those leaves follow the axes'.
  aggregate,  ///< `number` is its position among the query's.
  slot,       ///< `number` is a position in a grouped row.
  grouping,   ///< Its arguments are keys. In a grouped row they are slots, and `number` is the slot of the set.
  negate,
  add,
  subtract,
  multiply,
  divide,
  integer_divide,
  remainder,
  absolute,
  round,  ///< It rounds to the scale `number`.
  equal,
  less,
  logical_and,
  logical_or,
  logical_not,
  is_null,
  in,  ///< The other arguments are constants, in order.
  like,
  case_when,  ///< It has pairs of a condition and a result, and then the result if none holds.
  coalesce,
  cast,
  truncate,   ///< `number` is a Grain.
  time_part,  ///< `number` is a TimePart.
};

/// This is a node of a bound and typed expression. An `ExpressionPool` owns it.
struct Expression {
  Op op = Op::constant;
  Type type{};
  std::vector<const Expression*> arguments{};
  int number = 0;
  Value value{};
  QueryLocation location{};

  Mask axes = 0;            ///< It reads these axes.
  bool is_grouped = false;  ///< It is true if it has a value only for a group of rows.
  bool reads_table = false;
  Index size = 1;  ///< This counts its nodes as a tree, with shared ones repeated.
  int depth = 1;

  bool is_constant() const { return op == Op::constant; }
};

using Expr = const Expression*;

/// Holds an expression over dimensions that the caller has evaluated. A query names the first "#0", and so on.
struct MemberTable {
  Mask axes = 0;
  bool is_condition = false;
  /// Each combination of the axes' members has one, in row-major order. A negative one is NULL.
  std::span<const Integer> entries;
};

/// Evaluates an expression. `leaves` are indexed by the `number` of an axis, a table or a slot.
Value evaluate(const Expression& expression, const Value* leaves, WorkCounter& work);

/// Owns and interns expressions, so that equal ones have one address.
class ExpressionPool {
 public:
  ExpressionPool();

  /// Interns an expression, and folds it if its arguments are constants. Refuses one that is too large.
  Expr make(Expression expression);

  Expr constant(const Type& type, Value value, const QueryLocation& location);

 private:
  std::map<std::string, Expression> expressions_;
  std::set<std::string, std::less<>> texts_;
  WorkCounter folding_;
};

}  // namespace orefold::cube::sql
