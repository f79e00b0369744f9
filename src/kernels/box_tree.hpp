#pragma once

#include <cstdint>
#include <span>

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

  /// Returns the size of a tree, which is proportional to the number of its leaves.
  static Index bytes_for(Index rows, Index columns);

  /// Returns the bytes that `label_slots` allocates.
  static Index search_bytes(Index rows, const Points& centres);

  BoxTree(std::byte* memory, Index rows, Index columns);

  void build(const T* rows, Index clusters);

  Index rows() const { return rows_; }

  /// Returns the number of slots in the leaves. They hold the block's rows in another order, and copies that fill the
  /// last leaf.
  Index slots() const { return Index{leaf_count_} * box_leaf_rows; }

  /// Returns the position of a slot's row in the block. The copies have positions past its end.
  Index position(Index slot) const { return positions_[slot]; }

  void copy_row(Index slot, T* row) const {
    for (Index column = 0; column < columns_; ++column) row[column] = value(slot, column);
  }

  /// Labels `labels.size()` slots, starting at `first`. They must be whole leaves.
  void label_slots(const CpuKernels& kernels, Budget& budget, const Points& centres, Index first,
                   std::span<Label> labels) const;
  void label_rows(const CpuKernels& kernels, Budget& budget, const Points& centres, Label* labels) const;

 private:
  struct Entry;
  struct Box;

  T& value(Index slot, Index column) const {
    return leaves_[(slot / box_leaf_rows * columns_ + column) * box_leaf_rows + slot % box_leaf_rows];
  }

  Box split(Entry* entries, int node, int first_leaf, int leaves);

  Index rows_;
  Index columns_;
  int leaf_count_;
  int unordered_leaves_ = 1;
  T* leaves_;  // [leaf][column][box_leaf_rows]
  T* boxes_;   // [node][low, high][column], in pre-order.
  std::int32_t* positions_;
};

extern template class BoxTree<float>;
extern template class BoxTree<double>;

}  // namespace orefold
