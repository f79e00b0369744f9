#pragma once

// A tree with several outputs has the classes of them all side by side, and each row counts for one of each output's.
// With targets, each output has a lower and an upper class, on scales of equal width. The cost of those weights differs
// from the sum of the outputs' own costs only by a factor and a constant, so both have the same best split.

#include "mining/tree/binned/binned_rows.hpp"

namespace orefold::tree {

/// Views the rows that a tree has drawn for one node.
struct DrawnRows {
  std::span<const SampledRow> rows;
  const double* targets;  ///< [row][output]
  Weight* uppers;         ///< [position][output] is the part of a row's weight that counts for the upper class.
  Index outputs;

  Index size() const { return std::ssize(rows); }
  double target(Index position, Index output) const { return targets[rows[position].row * outputs + output]; }
  Weight& upper(Index position, Index output) const { return uppers[position * outputs + output]; }
};

/// Describes a node of a tree that is not basic, and sets its rows' `uppers`. Their order changes nothing.
NodeSummary summarise(const Quantiser& quantiser, const DrawnRows& rows);

/// Gives each class that has rows an equal part of their weight, in `balanced`, which may be the rows themselves. With
/// several outputs, a row's factors are multiplied, and divided by the largest such product.
void balance_classes(const Quantiser& quantiser, const DrawnRows& rows, std::span<SampledRow> balanced);

}  // namespace orefold::tree
