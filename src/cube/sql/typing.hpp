#pragma once

// Turns operators and scalar functions into typed expressions, with the casts that their arguments need.

#include "cube/sql/expression.hpp"
#include "cube/sql/parser.hpp"

namespace orefold::cube::sql {

/// Fails with the nearest name, which says more than any fault of the arguments would.
void require_known_function(const Node& call);

/// For one node of any kind but a name or an unknown function, given its children as expressions.
Expr apply(Pool& pool, const Node& node, std::vector<Expr> arguments);

/// Fails unless it is true, false or NULL.
Expr as_condition(Pool& pool, Expr expression, const Where& where);

}  // namespace orefold::cube::sql
