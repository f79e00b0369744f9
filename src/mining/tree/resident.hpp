#pragma once

#include "mining/tree/growth.hpp"
#include "mining/tree/piles.hpp"

namespace orefold::tree {

// Both devices grow the whole subtree of a node that may split, from a full pile of its rows in their own memory. They
// need so many bytes more.

Index cpu_bytes(Index columns, int threads, Index rows);
void grow_on_cpu(Context& context, Growth& growth, const Categories& categories, Node& node, const PileView& pile);

/// A GPU judges every split, at a cost that grows with the classes. Beyond so many, the CPU's bounds do better.
inline constexpr Index most_gpu_classes = 32;

Index gpu_bytes(const Categories& categories, Index classes, Index rows);
void grow_on_gpu(Context& context, Place gpu, Growth& growth, const Categories& categories, Node& node,
                 const PileView& pile);

}  // namespace orefold::tree
