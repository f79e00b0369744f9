#include "engine/cuda_row_totals.cuh"
#include "mining/tree/cuda_sorted_lists.cuh"
#include "mining/tree/quantiser.hpp"

namespace orefold::tree {
namespace {

/// Returns the range of each column's sort keys.
std::vector<keyed::IntegerRange> key_extents(Budget& budget, const NodeRowsView& node_rows) {
  DeviceArrays device_arrays(budget);
  keyed::IntegerRange* extents = device_arrays(std::vector<keyed::IntegerRange>(node_rows.shape.columns));
  const Index step = divide_up(node_rows.capacity, 256);
  gpu::for_items<1>(step * node_rows.shape.columns, [=] __device__(Index item) {
    const Index column = item / step;
    keyed::IntegerRange own;
    for (Index row = item % step; row < node_rows.capacity; row += step) {
      const double value = node_rows.value(column, row);
      if (is_missing(value)) continue;
      const Index key = key_of(value);
      own = {std::min(own.least, key), std::max(own.most, key), own.varying | static_cast<Entry>(key)};
    }
    atomicMin(reinterpret_cast<long long*>(&extents[column].least), own.least);
    atomicMax(reinterpret_cast<long long*>(&extents[column].most), own.most);
    atomicOr(reinterpret_cast<unsigned long long*>(&extents[column].varying), own.varying);
  });
  return gpu::to_host(extents, node_rows.shape.columns);
}

/// Computes a column's sort keys, which are the bits in which its values differ.
struct SortKeys {
  NodeRowsView node_rows;
  Index column;
  Index least;
  int shift;
  Entry missing;

  SortKeys(const NodeRowsView& node_rows, Index column, const keyed::IntegerRange& extent)
      : node_rows(node_rows),
        column(column),
        least(extent.least),
        shift(std::min(std::countr_zero(extent.varying), 63)),
        missing(extent.least <= extent.most ? (extent.spread() >> shift) + 1 : 1) {}

  __device__ Entry of(Index row) const {
    const double value = node_rows.value(column, row);
    return is_missing(value) ? missing : (static_cast<Entry>(key_of(value)) - least) >> shift;
  }
};

/// Gives sorted entries their ranks as keys. Missing values get the number of rows.
void rank(keyed::Vectors& vectors, const SortKeys& keys, EntryLayout layout, Entry* entries, Weight* ranks) {
  const Index rows = keys.node_rows.capacity;
  gpu::for_items(rows, [=] __device__(Index at) {
    ranks[at] = at > 0 && keys.of(layout.row(entries[at])) != keys.of(layout.row(entries[at - 1])) ? 1 : 0;
  });
  vectors.scan({keyed::Column::of(ranks)}, rows, ranks);
  gpu::for_items(rows, [=] __device__(Index at) {
    const Entry key = keys.of(layout.row(entries[at])) == keys.missing ? rows : ranks[at];
    entries[at] += key - layout.key(entries[at]);
  });
}

/// Sorts one column, and returns the key of its missing values. A key that is too long for an entry is sorted in parts,
/// from the lowest.
Entry sort_column(keyed::Vectors& vectors, const SortKeys& keys, EntryLayout layout, Entry* out, Entry* spare) {
  const Index rows = keys.node_rows.capacity;
  const int bits = static_cast<int>(std::bit_width(keys.missing));
  for (int done = 0; done < bits; done += layout.key_bits) {
    gpu::for_items(rows, [=] __device__(Index at) {
      const Index row = done == 0 ? at : layout.row(out[at]);
      out[at] = layout.make(layout.key(keys.of(row) >> done), keys.node_rows.labels()[row], row);
    });
    keyed::Records sorted{out};
    keyed::Records other{spare};
    vectors.sort(sorted, other, rows, std::min(layout.key_bits, bits - done));
    if (sorted.words != out) gpu::for_items(rows, [=] __device__(Index at) { out[at] = spare[at]; });
  }
  if (bits <= layout.key_bits) return keys.missing;
  rank(vectors, keys, layout, out, reinterpret_cast<Weight*>(spare));
  return rows;
}

void find_owners(const DeviceNode* nodes, Index count, std::int32_t* owners, Index tiles) {
  gpu::for_items<1>(tiles, [=] __device__(Index tile) {
    Index node = 0;
    for (Index size = count; size > 1; size -= size / 2)
      node += nodes[node + size / 2].first_tile <= tile ? size / 2 : 0;
    owners[tile] = static_cast<std::int32_t>(node);
  });
}

/// Sets a bit for each row that goes left.
void mark_rows(const DeviceBatch& batch, const FlatTreeView& flat_tree, std::uint32_t* marks) {
  gpu::for_items(batch.tiles * tile_entries, [=] __device__(Index item) {
    const FlatNode& flat_node = flat_tree.nodes[batch.owners[item / tile_entries]];
    if (flat_node.column < 0) return;
    const Tile tile = batch.tile(flat_node.column, item / tile_entries);
    const Index at = tile.begin() + item % tile_entries;
    if (at >= tile.rows) return;
    const Index row = batch.layout.row(tile.entries[at]);
    if (flat_tree.next(flat_node, batch.node_rows.value(flat_node.column, row)) != 0)
      atomicOr(marks + row / 32, 1U << row % 32);
  });
}

/// Writes, for each task, a mask of the entries that go left and their number.
void mask_tiles(const DeviceBatch& batch, const std::uint32_t* marks, std::uint32_t* masks, Weight* counts) {
  gpu::for_items<1>(batch.tasks(), [=] __device__(Index task) {
    const Tile tile = batch.tile(task);
    const Entry* entries = tile.entries + tile.begin();
    const auto count = static_cast<int>(tile.end() - tile.begin());
    std::uint32_t mask = 0;
#pragma unroll 8
    for (int at = 0; at < count; ++at) {
      const Index row = batch.layout.row(entries[at]);
      mask |= (marks[row / 32] >> row % 32 & 1) << at;
    }
    masks[task] = mask;
    counts[task] = __popc(mask);
  });
}

void move_entries(const DeviceBatch& batch, const Destination* destinations, const std::uint32_t* masks,
                  const Weight* sums) {
  gpu::for_items(batch.tasks() * tile_entries, [=] __device__(Index item) {
    const Index task = item / tile_entries;
    const Index bit = item % tile_entries;
    const Tile tile = batch.tile(task);
    const Index at = tile.begin() + bit;
    const bool goes_left = (masks[task] >> bit & 1) != 0;
    const Index first = goes_left ? destinations[tile.node].left : destinations[tile.node].right;
    if (at >= tile.rows || first < 0) return;
    const Index first_task = task - tile.number + tile.first_of_node;
    const Index lefts = sum_between(sums, first_task, task) + __popc(masks[task] & ((1U << bit) - 1));
    batch.entries[first + tile.column * batch.node_rows.capacity + (goes_left ? lefts : at - lefts)] = tile.entries[at];
  });
}

/// Raises the maxima and adds to the sums of `add_moments`, where a slot is one side of a node.
void total_sides(const DeviceBatch& batch, const FlatTreeView& flat_tree, const TargetScale* scales,
                 const DeviceTotals& totals) {
  gpu::for_items<1>(batch.tiles, [=] __device__(Index number) {
    const FlatNode& flat_node = flat_tree.nodes[batch.owners[number]];
    if (flat_node.column < 0) return;
    const Tile tile = batch.tile(flat_node.column, number);
    TargetMoments sides[2];
    for (Index at = tile.begin(); at < tile.end(); ++at) {
      const Entry entry = tile.entries[at];
      const double target = batch.node_rows.targets()[batch.layout.row(entry)];
      const Index side = flat_tree.next(flat_node, batch.value(flat_node.column, entry));
      sides[side].range.include(target);
      sides[side].sums.add(scales[2 * tile.node + side], target, batch.weight(entry));
    }
    for (Index side = 0; side < 2; ++side) {
      if (sides[side].sums.rows > 0) add_moments(totals, 2 * tile.node + side, sides[side]);
    }
  });
}

}  // namespace

DeviceSortedLists::DeviceSortedLists(Budget& budget, keyed::Vectors& vectors, const NodeRowsView& node_rows,
                                     Index classes)
    : budget_(budget),
      vectors_(vectors),
      node_rows_(node_rows),
      layout_(node_rows.capacity, classes),
      entries_(budget.allocate(2 * set_size() * Index{sizeof(Entry)}, "the sorted rows of a node")) {
  std::vector<Entry> missing_keys;
  for (Index column = 0; const keyed::IntegerRange& extent : key_extents(budget, node_rows)) {
    Entry* out = entries_.data<Entry>() + column * node_rows.capacity;
    missing_keys.push_back(sort_column(vectors, {node_rows, column++, extent}, layout_, out, out + set_size()));
  }
  missing_keys_ = gpu::to_device(budget, missing_keys, "the sorted rows of a node");
}

DeviceBatch DeviceSortedLists::batch_of(const std::vector<DeviceNode>& nodes, DeviceArrays& device_arrays) const {
  const Index tiles = nodes.back().first_tile + divide_up(nodes.back().rows, tile_entries);
  const DeviceNode* there = device_arrays(nodes);
  auto* owners = device_arrays.allocate<std::int32_t>(tiles);
  find_owners(there, std::ssize(nodes), owners, tiles);
  return {node_rows_, layout_, entries_.data<Entry>(), missing_keys_.data<Entry>(), there, std::ssize(nodes),
          owners,     tiles};
}

void DeviceSortedLists::partition(const DeviceBatch& batch, const FlatTree& flat_tree,
                                  const std::vector<Destination>& destinations) const {
  DeviceArrays device_arrays(budget_);
  const Index words = divide_up(node_rows_.capacity, 32);
  auto* marks = device_arrays.allocate<std::uint32_t>(words);
  gpu::clear(marks, words * Index{sizeof *marks});
  mark_rows(batch, flat_tree.view(device_arrays), marks);
  auto* masks = device_arrays.allocate<std::uint32_t>(batch.tasks());
  auto* sums = device_arrays.allocate<Weight>(batch.tasks() + 1);
  mask_tiles(batch, marks, masks, sums + 1);
  sum_up(vectors_, sums + 1, batch.tasks());
  move_entries(batch, device_arrays(destinations), masks, sums);
}

std::vector<TargetMoments> DeviceSortedLists::measure_sides(const DeviceBatch& batch, const FlatTree& flat_tree) const {
  const Index slots = 2 * batch.node_count;
  std::vector<DeviceTotals::Word> sums;
  std::vector<long long> negated_maxima;
  const auto run = [&](const std::vector<TargetScale>& scales) {
    DeviceArrays device_arrays(budget_);
    const DeviceTotals totals{device_arrays(std::vector<DeviceTotals::Word>(TargetSums::count * slots)),
                              device_arrays(std::vector<long long>(2 * slots, Min<Index>::top))};
    total_sides(batch, flat_tree.view(device_arrays), device_arrays(scales), totals);
    sums = gpu::to_host(totals.sums, TargetSums::count * slots);
    negated_maxima = gpu::to_host(totals.negated_maxima, 2 * slots);
  };
  return moments_in_two_runs(
      slots, run, [&](Index slot) { return static_cast<Weight>(sums[slot]); },
      [&](Index slot) { return -Index{negated_maxima[slot]}; });
}

}  // namespace orefold::tree
