#pragma once

#include "core/context.hpp"
#include "mining/ensemble/growing_tree.hpp"

namespace orefold::ensemble {

/// Names a node that each rank has counted among its own rows, and any sibling that follows by subtraction.
struct CountedNode {
  std::int32_t node;
  Cells own;
  Cells total;  ///< This receives the sums of all the ranks.
  std::int32_t sibling;
  Cells of_parent;  ///< This becomes the sibling's histogram.
};

/// Sets the splits of the nodes and their siblings, on every rank. Each rank adds up and searches only its share of the
/// tiles, so only that share of its totals is valid.
void search_on_ranks(Context& context, const HistogramLayout& layout, GrowingTree& tree,
                     std::span<const CountedNode> nodes);

}  // namespace orefold::ensemble
