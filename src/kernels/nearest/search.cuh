#pragma once

// This search finds the exact nearest references of each query on a GPU, for k-means and for neighbours.

#include "core/context.hpp"
#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {

/// The arguments of a search. Both sides have been sketched in the frame.
struct SearchJob {
  const SketchFrame& frame;
  SearchSide queries;
  SearchSide references;
  Index first_row;  ///< The lists give this number to row 0 of the references.
  NeighborLists lists;

  /// The ceilings are as tight as if this many references, distributed like these, had been searched. If it is zero,
  /// the lists must be empty and the ceilings infinite.
  Index known;
};

/// `run` needs at least this much memory for each query.
inline constexpr Index search_bytes_per_query = 48;

/// Merges into each list the references that lie under its ceiling, and lowers that to the list's last entry.
void run(Context& context, Budget& budget, const SearchJob& search);

/// Empties the lists at the chosen positions, and makes their ceilings infinite.
void reset(const NeighborLists& lists, const RowSelection& chosen);

/// Returns whether `find_exhaustively` would be quicker than sketching the queries for `run`.
bool is_exhaustive_faster(const SearchSide& queries, const SearchSide& references);

/// Gives each query, by position, its one nearest reference. It needs no sketches, and does not wait for the GPU.
void find_exhaustively(const SearchSide& queries, const SearchSide& references, KeyedRow* nearest);

}  // namespace orefold::gpu::nearest
