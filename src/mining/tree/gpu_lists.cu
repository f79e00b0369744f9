#include "mining/tree/gpu_lists.cuh"
#include "mining/tree/reading.hpp"

namespace orefold::tree {
namespace {

/// For each column, of the keys of its values.
std::vector<keyed::Extent> key_extents(Budget& budget, const PileView& pile) {
  SentLists sent(budget);
  keyed::Extent* extents = sent(std::vector<keyed::Extent>(pile.shape.columns));
  const Index step = divide_up(pile.capacity, 256);
  gpu::for_items<1>(step * pile.shape.columns, [=] __device__(Index item) {
    const Index column = item / step;
    keyed::Extent own;
    for (Index row = item % step; row < pile.capacity; row += step) {
      const double value = pile.value(column, row);
      if (is_missing(value)) continue;
      const Index key = key_of(value);
      own = {std::min(own.least, key), std::max(own.most, key), own.varying | static_cast<Entry>(key)};
    }
    atomicMin(reinterpret_cast<long long*>(&extents[column].least), own.least);
    atomicMax(reinterpret_cast<long long*>(&extents[column].most), own.most);
    atomicOr(reinterpret_cast<unsigned long long*>(&extents[column].varying), own.varying);
  });
  return gpu::to_host(extents, pile.shape.columns);
}

/// The bits in which a column's values differ.
struct Keys {
  PileView pile;
  Index column;
  Index least;
  int shift;
  Entry missing;

  Keys(const PileView& pile, Index column, const keyed::Extent& extent)
      : pile(pile),
        column(column),
        least(extent.least),
        shift(std::min(std::countr_zero(extent.varying), 63)),
        missing(extent.least <= extent.most ? (extent.spread() >> shift) + 1 : 1) {}

  __device__ Entry of(Index row) const {
    const double value = pile.value(column, row);
    return is_missing(value) ? missing : (static_cast<Entry>(key_of(value)) - least) >> shift;
  }
};

/// Gives sorted entries their ranks as keys. Missing values get the number of rows.
void rank(keyed::Vectors& vectors, const Keys& keys, EntryLayout layout, Entry* entries, Weight* ranks) {
  const Index rows = keys.pile.capacity;
  gpu::for_items(rows, [=] __device__(Index at) {
    ranks[at] = at > 0 && keys.of(layout.row(entries[at])) != keys.of(layout.row(entries[at - 1])) ? 1 : 0;
  });
  vectors.scan({keyed::Column::of(ranks)}, rows, ranks);
  gpu::for_items(rows, [=] __device__(Index at) {
    const Entry key = keys.of(layout.row(entries[at])) == keys.missing ? rows : ranks[at];
    entries[at] += key - layout.key(entries[at]);
  });
}

/// A key that is too long for an entry is sorted in parts, from the lowest. Returns the key of the missing values.
Entry sort_column(keyed::Vectors& vectors, const Keys& keys, EntryLayout layout, Entry* out, Entry* spare) {
  const Index rows = keys.pile.capacity;
  const int bits = static_cast<int>(std::bit_width(keys.missing));
  for (int done = 0; done < bits; done += layout.key_bits) {
    gpu::for_items(rows, [=] __device__(Index at) {
      const Index row = done == 0 ? at : layout.row(out[at]);
      out[at] = layout.make(layout.key(keys.of(row) >> done), keys.pile.labels()[row], row);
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

void find_owners(const GpuNode* nodes, Index count, std::int32_t* owners, Index tiles) {
  gpu::for_items<1>(tiles, [=] __device__(Index tile) {
    Index node = 0;
    for (Index size = count; size > 1; size -= size / 2)
      node += nodes[node + size / 2].first_tile <= tile ? size / 2 : 0;
    owners[tile] = static_cast<std::int32_t>(node);
  });
}

/// Sets a bit for each row that goes left.
void mark_rows(const Round& round, const RoutesView& routes, std::uint32_t* marks) {
  gpu::for_items(round.tiles * tile_entries, [=] __device__(Index item) {
    const Fork& fork = routes.forks[round.owners[item / tile_entries]];
    if (fork.column < 0) return;
    const Tile tile = round.tile(fork.column, item / tile_entries);
    const Index at = tile.begin() + item % tile_entries;
    if (at >= tile.rows) return;
    const Index row = round.layout.row(tile.entries[at]);
    if (routes.next(fork, round.pile.value(fork.column, row)) != 0) atomicOr(marks + row / 32, 1U << row % 32);
  });
}

/// For each task, which entries go left, and how many.
void mask_tiles(const Round& round, const std::uint32_t* marks, std::uint32_t* masks, Weight* counts) {
  gpu::for_items<1>(round.tasks(), [=] __device__(Index task) {
    const Tile tile = round.tile(task);
    const Entry* entries = tile.entries + tile.begin();
    const auto count = static_cast<int>(tile.end() - tile.begin());
    std::uint32_t mask = 0;
#pragma unroll 8
    for (int at = 0; at < count; ++at) {
      const Index row = round.layout.row(entries[at]);
      mask |= (marks[row / 32] >> row % 32 & 1) << at;
    }
    masks[task] = mask;
    counts[task] = __popc(mask);
  });
}

void move_entries(const Round& round, const Destination* destinations, const std::uint32_t* masks, const Weight* sums) {
  gpu::for_items(round.tasks() * tile_entries, [=] __device__(Index item) {
    const Index task = item / tile_entries;
    const Index bit = item % tile_entries;
    const Tile tile = round.tile(task);
    const Index at = tile.begin() + bit;
    const bool goes_left = (masks[task] >> bit & 1) != 0;
    const Index first = goes_left ? destinations[tile.node].left : destinations[tile.node].right;
    if (at >= tile.rows || first < 0) return;
    const Index first_task = task - tile.number + tile.first_of_node;
    const Index lefts = sum_between(sums, first_task, task) + __popc(masks[task] & ((1U << bit) - 1));
    round.entries[first + tile.column * round.pile.capacity + (goes_left ? lefts : at - lefts)] = tile.entries[at];
  });
}

}  // namespace

GpuLists::GpuLists(Budget& budget, keyed::Vectors& vectors, const PileView& pile, Index classes)
    : budget_(budget),
      vectors_(vectors),
      pile_(pile),
      layout_(pile.capacity, classes),
      entries_(budget.allocate(2 * set_size() * Index{sizeof(Entry)}, "the sorted rows of a node")) {
  std::vector<Entry> missing_keys;
  for (Index column = 0; const keyed::Extent& extent : key_extents(budget, pile)) {
    Entry* out = entries_.data<Entry>() + column * pile.capacity;
    missing_keys.push_back(sort_column(vectors, {pile, column++, extent}, layout_, out, out + set_size()));
  }
  missing_keys_ = gpu::to_device(budget, missing_keys, "the sorted rows of a node");
}

Round GpuLists::round_of(const std::vector<GpuNode>& nodes, SentLists& sent) const {
  const Index tiles = nodes.back().first_tile + divide_up(nodes.back().rows, tile_entries);
  const GpuNode* there = sent(nodes);
  auto* owners = sent.allocate<std::int32_t>(tiles);
  find_owners(there, std::ssize(nodes), owners, tiles);
  return {pile_, layout_, entries_.data<Entry>(), missing_keys_.data<Entry>(), there, std::ssize(nodes), owners, tiles};
}

void GpuLists::part(const Round& round, const Routes& routes, const std::vector<Destination>& destinations) const {
  SentLists sent(budget_);
  const Index words = divide_up(pile_.capacity, 32);
  auto* marks = sent.allocate<std::uint32_t>(words);
  gpu::clear(marks, words * Index{sizeof *marks});
  mark_rows(round, routes.view(sent), marks);
  auto* masks = sent.allocate<std::uint32_t>(round.tasks());
  auto* sums = sent.allocate<Weight>(round.tasks() + 1);
  mask_tiles(round, marks, masks, sums + 1);
  sum_up(vectors_, sums + 1, round.tasks());
  move_entries(round, sent(destinations), masks, sums);
}

}  // namespace orefold::tree
