#pragma once

// One round of a search: a filter marks candidates in a range of references, and they are settled exactly.

#include "kernels/keyed_row.hpp"
#include "kernels/nearest/product.cuh"

namespace orefold::gpu::nearest {

inline constexpr int word_bits = 64;

/// What is known of each query, by its position.
struct Lists {
  KeyedRow* entries;  ///< [query][length], ascending by squared distance and then row, and filled up with `no_entry`.
  double* ceilings;   ///< Nothing farther than this is wanted.
  int length;
};

struct Round {
  Side queries;
  Side references;
  Index first_row;  ///< The number that lists give to row 0 of the references.
  Lists lists;
  Order subset;  ///< Of the queries' positions. The mask has a row for each.
  int first;     ///< Positions of references. `first` starts a word, and the mask starts with its panel.
  int last;
  Mask mask;
  int rank;  ///< The entry, counting from 1, to which a list's ceiling comes down afterwards.

  __host__ __device__ int words() const { return (last - first + word_bits - 1) / word_bits; }

  __device__ MaskWord* words_of(int member) const {
    return mask.words + Index{member} * mask.stride + first % reference_panel / word_bits;
  }
  __device__ KeyedRow* list_of(int position) const { return lists.entries + Index{position} * lists.length; }
};

/// Measures the marked pairs, and enters them in the lists. A query that has more than `most` is left as it is, and its
/// position is added to `crowded`.
void settle(const Round& round, int most, Shortlist::View crowded);

/// Marks candidates by direct differences in float32, whose error is a share of the distance itself. Both sides must
/// fit floats.
void mark_in_floats(const Round& round, double filter_scale);

/// Marks the pairs that belong in the lists, by their exact distances.
void mark_exactly(const Round& round);

}  // namespace orefold::gpu::nearest
