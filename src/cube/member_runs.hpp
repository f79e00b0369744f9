#pragma once

// A run is a range of a dictionary's members that something does not tell apart, such as the minutes of one hour.

#include "cube/dictionary.hpp"
#include "cube/sql/expression.hpp"

namespace orefold::cube {

/// This lists the first code of each run, in order. NULL has a run of its own.
using Runs = std::vector<Index>;

/// Returns the runs of times that lie in one period of a grain.
Runs runs_by_period(const Axis& axis, const Dictionary& members, Grain grain);

/// Returns runs in which these expressions over one axis keep their values, or nothing if each member may differ.
std::optional<Runs> runs_of(std::span<const sql::Expr> expressions, const Axis& axis, const Dictionary& members);

/// Returns each run's value once for each of its members, of which there are `size` in all.
std::vector<Integer> repeated_over(const Runs& runs, std::span<const Integer> values, Index size);

}  // namespace orefold::cube
