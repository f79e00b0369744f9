#pragma once

#include <cstdint>
#include <vector>

#include "core/memory.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/points.hpp"

namespace orefold {

/// A k-d tree over one block of rows with few columns, which finds all their nearest centres at once.
/// It lives in memory that the caller provides, so that it can be kept from pass to pass.
template <class T>
class BoxTree {
 public:
  static constexpr Index max_rows = Index{1} << 18;

  /// In proportion to the number of leaves.
  static Index bytes_for(Index rows, Index columns);

  /// What `find_nearest` allocates.
  static Index search_bytes(Index rows, const Points& centres);

  BoxTree(std::byte* memory, Index rows, Index columns);

  void build(const T* rows, Index clusters);
  void find_nearest(const CpuKernels& kernels, Budget& budget, const Points& centres, Label* labels) const;

 private:
  struct Entry;
  struct Box;

  Box split(Entry* entries, int node, int first_leaf, int leaves);

  Index rows_;
  Index columns_;
  int leaf_count_;
  int unordered_leaves_ = 1;
  T* leaves_;                // [leaf][column][box_leaf_rows]. The last row is repeated to fill the last leaf.
  T* boxes_;                 // [node][low, high][column], in pre-order.
  std::int32_t* positions_;  // Where each of the leaves' rows stands in the block.
};

extern template class BoxTree<float>;
extern template class BoxTree<double>;

}  // namespace orefold
