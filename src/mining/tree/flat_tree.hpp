#pragma once

// The steps of a fit use a flat tree, which has only what takes a row to its leaf.

#include "core/archive.hpp"
#include "kernels/row_features.hpp"

namespace orefold::tree {

/// Holds one node of a FlatTree.
struct FlatNode {
  double threshold = 0;
  std::int32_t column = -1;       ///< It is -1 for a leaf, whose children are all the leaf itself.
  std::int32_t children[3] = {};  ///< These are the nodes for left, for right and for a missing number.
  std::int32_t first_code = 0;    ///< These two locate the categories that go left. A numeric split has none.
  std::int32_t code_count = 0;
};

/// Takes rows down a FlatTree on either device.
struct FlatTreeView {
  const FlatNode* nodes;
  const std::int32_t* codes;

  OREFOLD_SHARED std::int32_t next(const FlatNode& flat_node, double value) const {
    // The child is chosen by index, since a branch on the side would be unpredictable.
    if (flat_node.code_count == 0)
      return flat_node.children[int{!(value <= flat_node.threshold)} + int{is_missing(value)}];
    const std::int32_t* code = codes + flat_node.first_code;
    for (std::int32_t size = flat_node.code_count; size > 1; size -= size / 2) {
      const std::int32_t half = size / 2;
      code += code[half] <= value ? half : 0;
    }
    return flat_node.children[int{*code != value}];
  }

  template <class Row>
  OREFOLD_SHARED std::int32_t leaf_of(const Row& row) const {
    std::int32_t at = 0;
    while (nodes[at].column >= 0) at = next(nodes[at], row[nodes[at].column]);
    return at;
  }

  OREFOLD_SHARED std::int32_t leaf_of(const Block& block, Index row) const {
    if (is_sparse(block)) return leaf_of(features_of<SparseFeatures>(block, row));
    return block.type == Scalar::float32 ? leaf_of(features_of<float>(block, row))
                                         : leaf_of(features_of<double>(block, row));
  }
};

/// Holds a tree as arrays that a pass can carry. The root is node 0.
struct FlatTree {
  Structs<FlatNode> nodes;
  std::vector<std::int32_t> codes;

  /// Returns a view for one device. `place(list)` gives a list's address there.
  FlatTreeView view(auto&& place) const { return {place(nodes.items), place(codes)}; }

  static void fields(auto& self, auto&& visit) {
    visit("nodes", self.nodes);
    visit("codes", self.codes);
  }
};

}  // namespace orefold::tree
