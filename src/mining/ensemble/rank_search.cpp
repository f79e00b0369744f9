#include "mining/ensemble/rank_search.hpp"

namespace orefold::ensemble {
namespace {

/// Locates one rank's share of a histogram.
struct Share {
  Index first_tile;
  Index end_tile;
  Index first_cell;
  Index cells;

  static Share of(const HistogramLayout& layout, Index rank, Index ranks) {
    const Index first = layout.tiles() * rank / ranks;
    const Index end = layout.tiles() * (rank + 1) / ranks;
    return {first, end, layout.tile_starts[first], layout.tile_starts[end] - layout.tile_starts[first]};
  }
};

Index planes_of(const Cells& cells) {
  return cells.is_packed() ? 1 : Cells::planes;
}

/// For each node, a message has the number of planes, and then each plane's share. Most have one, as a rank has few of
/// a node's rows.
Bytes message_of(std::span<const CountedNode> nodes, const Share& share) {
  Index words = 0;
  for (const CountedNode& counted : nodes) words += 1 + planes_of(counted.own) * share.cells;
  Bytes message;
  message.reserve(words * sizeof(Index));
  const auto append = [&](const Index* first, Index count) {
    const auto bytes = std::as_bytes(std::span(first, count));
    message.insert(message.end(), bytes.begin(), bytes.end());
  };
  for (const CountedNode& counted : nodes) {
    const Index planes = planes_of(counted.own);
    append(&planes, 1);
    for (Index plane = 0; plane < planes; ++plane)
      append(counted.own.words + plane * counted.own.plane_stride + share.first_cell, share.cells);
  }
  return message;
}

/// Returns each node's cells from every rank. They point into the messages, and that of this rank is empty.
std::vector<std::vector<Cells>> parts_in(std::vector<Bytes>& messages, std::span<const CountedNode> nodes,
                                         const Share& share) {
  std::vector<std::vector<Cells>> parts;
  for (const CountedNode& counted : nodes) parts.push_back({counted.own.from(share.first_cell)});
  for (Bytes& message : messages) {
    auto* next = reinterpret_cast<Index*>(message.data());
    for (std::size_t at = 0; at < nodes.size() && !message.empty(); ++at) {
      parts[at].push_back({next + 1, *next == 1 ? 0 : share.cells});
      next += 1 + *next * share.cells;
    }
  }
  return parts;
}

}  // namespace

void search_on_ranks(Context& context, const HistogramLayout& layout, GrowingTree& tree,
                     std::span<const CountedNode> nodes) {
  Ranks& ranks = context.ranks();
  std::vector<Bytes> messages(ranks.size());
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if (rank != ranks.rank()) messages[rank] = message_of(nodes, Share::of(layout, rank, ranks.size()));
  }
  messages = ranks.all_to_all(std::move(messages));
  const Share share = Share::of(layout, ranks.rank(), ranks.size());
  const std::vector<std::vector<Cells>> parts = parts_in(messages, nodes, share);

  const InstructionSet set = context.instruction_set();
  const auto search = [&](std::int32_t node, const Cells& cells) {
    return best_split(set, layout, tree.rules(), tree[node], cells, share.first_tile, share.end_tile);
  };
  std::vector<Split> splits(2 * nodes.size());
  context.run(share.cells > 0 ? std::ssize(nodes) : 0, [&](Index at, int /*worker*/) {
    const Cells total = nodes[at].total.from(share.first_cell);
    total.clear(share.cells);
    for (const Cells& part : parts[at]) add_cells(set, total, part, share.cells);
    if (tree.may_split(nodes[at].node)) splits[2 * at] = search(nodes[at].node, total);
    if (nodes[at].sibling < 0) return;
    const Cells rest = nodes[at].of_parent.from(share.first_cell);
    add_cells(set, rest, total, share.cells, -1);
    splits[2 * at + 1] = search(nodes[at].sibling, rest);
  });

  const auto own = std::as_bytes(std::span(splits));
  for (const Bytes& found : ranks.all_gather(Bytes(own.begin(), own.end()))) {
    const auto* next = reinterpret_cast<const Split*>(found.data());
    for (const CountedNode& counted : nodes) {
      tree[counted.node].split.offer(next[0]);
      if (counted.sibling >= 0) tree[counted.sibling].split.offer(next[1]);
      next += 2;
    }
  }
}

}  // namespace orefold::ensemble
