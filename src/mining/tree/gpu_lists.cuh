#pragma once

// Sorted lists on a GPU. There are two sets, and a split moves its node's stretch of every list to the other.

#include "core/cuda.cuh"
#include "kernels/keyed/vectors.hpp"
#include "mining/tree/routes.hpp"
#include "mining/tree/sorted_lists.hpp"

namespace orefold::tree {

/// Keeps arrays on the GPU for as long as it lives.
class SentLists {
 public:
  explicit SentLists(Budget& budget) : budget_(budget) {}

  template <class T>
  T* operator()(const std::vector<T>& list) {
    return list.empty() ? nullptr : lists_.emplace_back(gpu::to_device(budget_, list, purpose)).template data<T>();
  }

  template <class T>
  T* allocate(Index count) {
    return lists_.emplace_back(budget_.allocate(count * Index{sizeof(T)}, purpose)).template data<T>();
  }

 private:
  static constexpr auto purpose = "the tree's work";

  Budget& budget_;
  std::vector<Buffer> lists_;
};

/// So many of a node's entries in one list are a thread's share.
inline constexpr Index tile_entries = 32;

struct GpuNode {
  Index first;  ///< In the first list of its set.
  Index rows;
  Index first_tile;
};

/// A tile in one column.
struct Tile {
  Index node;
  Index column;
  Index number;          ///< Among those of all the nodes.
  Index first_of_node;   ///< The number of the node's first tile.
  const Entry* entries;  ///< The node's.
  Index rows;

  __device__ Index begin() const { return (number - first_of_node) * tile_entries; }
  __device__ Index end() const { return std::min(begin() + tile_entries, rows); }
};

/// Some nodes that are searched and split together, as kernels see them.
struct Round {
  PileView pile;
  EntryLayout layout;
  Entry* entries;
  const Entry* missing_keys;
  const GpuNode* nodes;
  Index node_count;
  const std::int32_t* owners;  ///< Each tile's node.
  Index tiles;

  OREFOLD_SHARED Index tasks() const { return tiles * pile.shape.columns; }

  __device__ Tile tile(Index column, Index number) const {
    const GpuNode node = nodes[owners[number]];
    return {owners[number], column, number, node.first_tile, entries + node.first + column * pile.capacity, node.rows};
  }
  __device__ Tile tile(Index task) const { return tile(task / tiles, task % tiles); }

  __device__ bool lacks_value(Index column, Entry entry) const { return layout.key(entry) == missing_keys[column]; }
  __device__ double value(Index column, Entry entry) const { return pile.value(column, layout.row(entry)); }
  __device__ Weight weight(Entry entry) const { return pile.shape.is_weighted ? pile.weights()[layout.row(entry)] : 1; }
};

/// Where a node's rows go: the `first` of each child, or -1 for one that needs no lists.
struct Destination {
  Index left = -1;
  Index right = -1;
};

class GpuLists {
 public:
  /// The root's stretch starts at 0.
  GpuLists(Budget& budget, keyed::Vectors& vectors, const PileView& pile, Index classes);

  /// The same stretch of the other set.
  Index opposite(Index first) const { return first < set_size() ? first + set_size() : first - set_size(); }

  Round round_of(const std::vector<GpuNode>& nodes, SentLists& sent) const;

  /// Each of the round's nodes has a fork, whose `left` is 1 and `right` is 0.
  void part(const Round& round, const Routes& routes, const std::vector<Destination>& destinations) const;

 private:
  Index set_size() const { return pile_.capacity * pile_.shape.columns; }

  Budget& budget_;
  keyed::Vectors& vectors_;
  PileView pile_;
  EntryLayout layout_;
  Buffer entries_;
  Buffer missing_keys_;
};

/// Turns `count` numbers into running sums, which may wrap, and puts a zero before them.
inline void sum_up(keyed::Vectors& vectors, Weight* numbers, Index count) {
  gpu::clear(numbers - 1, sizeof(Weight));
  vectors.scan({keyed::Column::of(numbers)}, count, numbers);
}

/// Between two running sums.
__device__ inline Weight sum_between(const Weight* sums, Index first, Index last) {
  return static_cast<Weight>(static_cast<std::uint64_t>(sums[last]) - static_cast<std::uint64_t>(sums[first]));
}

}  // namespace orefold::tree
