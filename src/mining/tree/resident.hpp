#pragma once

#include "mining/tree/growing_tree.hpp"
#include "mining/tree/node_rows.hpp"

namespace orefold::tree {

// `grow_on_cpu` and `grow_on_gpu` grow the whole subtree of a node that may split, from all its rows in the device's
// own memory. `cpu_bytes` and `gpu_bytes` return the memory that they need besides those rows.

Index cpu_bytes(Index columns, int threads, Index rows);
void grow_on_cpu(Context& context, GrowingTree& tree, const Categories& categories, Node& node,
                 const NodeRowsView& node_rows);

/// A GPU evaluates every split, at a cost that grows with the classes. Beyond this many, the CPU's bounds do better.
inline constexpr Index max_gpu_classes = 32;

Index gpu_bytes(const Categories& categories, Index classes, Index rows);
void grow_on_gpu(Context& context, Place gpu, GrowingTree& tree, const Categories& categories, Node& node,
                 const NodeRowsView& node_rows);

}  // namespace orefold::tree
