#pragma once

// Turns operators and scalar functions into typed expressions, with the casts that their arguments need.

#include "cube/sql/expression.hpp"
#include "cube/sql/parser.hpp"

namespace orefold::cube::sql {

/// Fails for an unknown function and suggests the nearest name, which helps more than any fault of the arguments would.
void require_known_function(const SyntaxNode& call);

/// Types one node, given its children as expressions. The node must not be a name or an unknown function.
Expr apply(ExpressionPool& pool, const SyntaxNode& node, std::vector<Expr> arguments);

/// Reads a constant text as a value of the kind that `like` has. `node` is what makes it so.
Expr read_as(ExpressionPool& pool, const SyntaxNode& node, Expr literal, const Type& like);

/// Returns the expression as a boolean. Fails unless its type is boolean or NULL.
Expr as_condition(ExpressionPool& pool, Expr expression, const QueryLocation& location);

}  // namespace orefold::cube::sql
