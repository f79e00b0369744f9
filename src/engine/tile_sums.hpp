#pragma once

// Computes the sums of expectation-maximisation. A tile of rows, whose bounds depend on the model's shape alone, is
// summed in floats and in one order. The tiles' sums are then added in a way that no thread or limit can change.

#include <span>

#include "reduce/reduction.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {

/// After a pass's own sums come this many for the log-likelihood, which is their total. A GPU's warps each have their
/// own.
inline constexpr int likelihood_parts = 8;

/// Returns a tile's length on the CPU, where each of a tile's sums costs an exact addition.
Index tile_rows_for(Index columns, Index sums);

Reduction tile_reduction(Index size);

/// Returns the length that a tile's sums must be padded to.
Index padded_tile_sums(Index size);

void add_tile(const CpuKernels& kernels, int worker, std::span<const double> padded_sums, Reduction& reduction);

/// Adds the totals of a GPU's step, which calls this once.
void add_totals(std::span<const double> sums, Reduction& reduction);

/// The rounded sums of a pass, and its log-likelihood.
struct TileTotals {
  std::vector<double> sums;
  double log_likelihood = 0;
};

TileTotals totals_of(const Reduction& reduction, Index size);

}  // namespace orefold
