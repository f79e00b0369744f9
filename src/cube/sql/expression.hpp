#pragma once

// Typed expressions. They are evaluated on the members of dictionaries and on result rows, and never on cells.

#include <map>
#include <set>

#include "cube/schema.hpp"
#include "cube/sql/tokens.hpp"
#include "cube/sql/work_counter.hpp"

namespace orefold::cube::sql {

enum class Op : std::uint8_t {
  constant,
  axis,       ///< `number` is the axis.
  aggregate,  ///< `number` is its position among the query's.
  slot,       ///< `number` is a position in a grouped row.
  grouping,   ///< Its arguments are keys. In a grouped row they are slots, and `number` is the slot of the set.
  negate,
  add,
  subtract,
  multiply,
  divide,
  whole_divide,
  remainder,
  absolute,
  round,  ///< To the scale `number`.
  equal,
  less,
  all,
  any,
  opposite,
  is_null,
  in,  ///< The other arguments are constants, in order.
  like,
  choose,  ///< Pairs of a condition and a result, and then the result if none holds.
  coalesce,
  cast,
  truncate,   ///< `number` is a Grain.
  time_part,  ///< `number` is a TimePart.
};

struct Expression {
  Op op = Op::constant;
  Type type{};
  std::vector<const Expression*> arguments{};
  int number = 0;
  Value value{};
  Where where{};

  Mask axes = 0;            ///< Those that it reads.
  bool is_grouped = false;  ///< Whether it has a value only for a group of rows.
  Index size = 1;           ///< As a tree.
  int depth = 1;

  bool is_constant() const { return op == Op::constant; }
};

using Expr = const Expression*;

/// `leaves` are indexed by the `number` of an axis or a slot.
Value evaluate(const Expression& expression, const Value* leaves, WorkCounter& work);

/// Owns expressions. Equal ones have one address.
class Pool {
 public:
  Pool();

  /// Evaluates it at once if its arguments are constants. Refuses one that is too large.
  Expr make(Expression expression);

  Expr constant(const Type& type, Value value, const Where& where);

 private:
  std::map<std::string, Expression> expressions_;
  std::set<std::string, std::less<>> texts_;
  WorkCounter folding_;
};

}  // namespace orefold::cube::sql
