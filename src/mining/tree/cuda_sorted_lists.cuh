#pragma once

// A GPU keeps two sets of sorted lists, and a split moves its node's stretch of every list to the other set.

#include "core/cuda.cuh"
#include "kernels/keyed/vectors.hpp"
#include "mining/tree/flat_tree.hpp"
#include "mining/tree/sorted_lists.hpp"

namespace orefold::tree {

using gpu::DeviceArrays;

/// One thread takes a tile, which is this many of a node's entries in one list.
inline constexpr Index tile_entries = 32;

/// Locates a node's entries and tiles.
struct DeviceNode {
  Index first;  ///< This is an offset into the first list of the node's set.
  Index rows;
  Index first_tile;
};

/// Describes one tile in one column.
struct Tile {
  Index node;
  Index column;
  Index number;          ///< It numbers the tile among those of all the nodes.
  Index first_of_node;   ///< This is the number of the node's first tile.
  const Entry* entries;  ///< These are all the node's entries in the column.
  Index rows;

  __device__ Index begin() const { return (number - first_of_node) * tile_entries; }
  __device__ Index end() const { return std::min(begin() + tile_entries, rows); }
};

/// Gives kernels a view of some nodes that are searched and split together. A task is one tile in one column.
struct DeviceBatch {
  NodeRowsView node_rows;
  EntryLayout layout;
  Entry* entries;
  const Entry* missing_keys;
  const DeviceNode* nodes;
  Index node_count;
  const std::int32_t* owners;  ///< It has each tile's node.
  Index tiles;

  OREFOLD_SHARED Index tasks() const { return tiles * node_rows.shape.columns; }

  __device__ Tile tile(Index column, Index number) const {
    const DeviceNode node = nodes[owners[number]];
    return {owners[number], column, number, node.first_tile, entries + node.first + column * node_rows.capacity,
            node.rows};
  }
  __device__ Tile tile(Index task) const { return tile(task / tiles, task % tiles); }

  __device__ bool lacks_value(Index column, Entry entry) const { return layout.key(entry) == missing_keys[column]; }
  __device__ double value(Index column, Entry entry) const { return node_rows.value(column, layout.row(entry)); }
  __device__ Weight weight(Entry entry) const {
    return node_rows.shape.is_weighted ? node_rows.weights()[layout.row(entry)] : 1;
  }
};

/// Says where a node's rows go. It has the `first` of each child, or -1 for a child that needs no lists.
struct Destination {
  Index left = -1;
  Index right = -1;
};

/// Owns both sets of sorted lists.
class DeviceSortedLists {
 public:
  /// Sorts every column. The root's stretch starts at 0.
  DeviceSortedLists(Budget& budget, keyed::Vectors& vectors, const NodeRowsView& node_rows, Index classes);

  /// Returns the start of the same stretch in the other set.
  Index opposite(Index first) const { return first < set_size() ? first + set_size() : first - set_size(); }

  DeviceBatch batch_of(const std::vector<DeviceNode>& nodes, DeviceArrays& device_arrays) const;

  /// Moves the entries to their children. Each of the batch's nodes has a FlatNode, which leads to 1 for left and 0 for
  /// right.
  void partition(const DeviceBatch& batch, const FlatTree& flat_tree,
                 const std::vector<Destination>& destinations) const;

  /// Returns the moments of the targets on each side of those splits, as [node][right, left].
  std::vector<TargetMoments> measure_sides(const DeviceBatch& batch, const FlatTree& flat_tree) const;

 private:
  Index set_size() const { return node_rows_.capacity * node_rows_.shape.columns; }

  Budget& budget_;
  keyed::Vectors& vectors_;
  NodeRowsView node_rows_;
  EntryLayout layout_;
  Buffer entries_;
  Buffer missing_keys_;
};

/// Turns `count` numbers into running sums, which may wrap, and puts a zero before them.
inline void sum_up(keyed::Vectors& vectors, Weight* numbers, Index count) {
  gpu::clear(numbers - 1, sizeof(Weight));
  vectors.scan({keyed::Column::of(numbers)}, count, numbers);
}

/// Returns the difference of two running sums, which may have wrapped.
__device__ inline Weight sum_between(const Weight* sums, Index first, Index last) {
  return static_cast<Weight>(static_cast<std::uint64_t>(sums[last]) - static_cast<std::uint64_t>(sums[first]));
}

}  // namespace orefold::tree
