#pragma once

// In each round of a search, a filter marks candidates in a range of references, and exact distances refine them.

#include "kernels/keyed_row.hpp"
#include "kernels/nearest/product.cuh"

namespace orefold::gpu::nearest {

inline constexpr int word_bits = 64;

/// Each query's nearest references so far and its ceiling, indexed by the query's position.
struct NeighborLists {
  /// The entries are [query][length], ascending by squared distance and then row, and padded with `no_entry`.
  KeyedRow* entries;
  double* ceilings;  ///< Nothing farther than this is wanted.
  int length;
};

/// The arguments of one round's kernels.
struct SearchRound {
  SearchSide queries;
  SearchSide references;
  Index first_row;  ///< The lists give this number to row 0 of the references.
  NeighborLists lists;
  RowSelection subset;  ///< Selects positions of queries. The mask has a row for each.
  /// These two are positions of references. `first` starts a word, and the mask starts with its panel.
  int first;
  int last;
  CandidateMask mask;
  int rank;  ///< Afterwards, a list's ceiling comes down to the entry of this rank, counting from 1.

  __host__ __device__ int words() const { return (last - first + word_bits - 1) / word_bits; }

  __device__ MaskWord* words_of(int member) const {
    return mask.words + Index{member} * mask.stride + first % reference_panel / word_bits;
  }
  __device__ KeyedRow* list_of(int position) const { return lists.entries + Index{position} * lists.length; }
};

/// Measures the marked pairs, and merges them into the lists. A query that has more than `most` is left as it is, and
/// its position is added to `crowded`.
void refine(const SearchRound& round, int most, IndexList::View crowded);

/// Marks candidates by direct differences in float32, whose error is a share of the distance itself. Both sides must
/// fit floats.
void mark_in_floats(const SearchRound& round, double filter_scale);

/// Marks the pairs that belong in the lists, by their exact distances.
void mark_exactly(const SearchRound& round);

}  // namespace orefold::gpu::nearest
