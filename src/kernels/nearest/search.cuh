#pragma once

// The exact nearest references of each query on a GPU, for k-means and for neighbours.

#include "core/context.hpp"
#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {

/// Both sides have been sketched in the frame.
struct Search {
  const Frame& frame;
  Side queries;
  Side references;
  Index first_row;  ///< The number that lists give to row 0 of the references.
  Lists lists;

  /// How many references, drawn like these, the ceilings are as good as having searched. If none, the lists must be
  /// empty and the ceilings infinite.
  Index known;
};

/// The least memory that `run` needs for each query.
inline constexpr Index search_bytes_per_query = 48;

/// Merges into each list the references that lie under its ceiling, and lowers that to the list's last entry.
void run(Context& context, Budget& budget, const Search& search);

/// Empties the lists at the chosen positions, and makes their ceilings infinite.
void reset(const Lists& lists, const Order& chosen);

/// Whether `find_exhaustively` would be quicker than sketching the queries for `run`.
bool suits_exhaustion(const Side& queries, const Side& references);

/// Gives each query, by position, its one nearest reference. It needs no sketches, and does not wait for the GPU.
void find_exhaustively(const Side& queries, const Side& references, KeyedRow* nearest);

}  // namespace orefold::gpu::nearest
