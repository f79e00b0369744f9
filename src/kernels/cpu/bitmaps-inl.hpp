#pragma once

#include "kernels/bitmaps.hpp"
#include "kernels/cpu/simd-inl.hpp"

namespace orefold::OREFOLD_TARGET {

/// Returns the size of an intersection. If `stores` is set, it also writes the intersection to `out`.
template <bool stores>
OREFOLD_INLINE Index common_rows(const Bits* one, const Bits* other, Index words, Bits* out) {
  Index count = 0;
  if (words < 8) {
    for (Index word = 0; word < words; ++word) {
      const Bits both = one[word] & other[word];
      if constexpr (stores) out[word] = both;
      count += __builtin_popcountll(both);
    }
    return count;
  }
  Longs counts{};
  for (Index word = 0; word < words; word += lanes / 2) {
    const Longs both = load<Longs>(one + word) & load<Longs>(other + word);
    if constexpr (stores) store(out + word, both);
    counts += count_bits(both);
  }
  for (int lane = 0; lane < lanes / 2; ++lane) count += counts[lane];
  return count;
}

inline Index intersect(const Bits* rows, const Bitmaps& others, Index least, Bits* room, Bitmap* out) {
  const auto [all, size, words] = others;
  Index kept = 0;
  for (Index other = 0; other < size; ++other) {
    Bits* both = room + kept * words;
    const Index count = common_rows<true>(rows, all[other].words, words, both);
    out[kept] = {both, static_cast<std::uint32_t>(count), all[other].item};
    kept += count >= least ? 1 : 0;
  }
  return kept;
}

inline bool any_shares(const Bits* rows, const Bitmaps& others, Index least) {
  for (Index other = 0; other < others.size; ++other) {
    if (common_rows<false>(rows, others.all[other].words, others.words, nullptr) >= least) return true;
  }
  return false;
}

inline bool any_covers(const Bits* rows, const Bitmaps& others) {
  Index start = 0;
  while (start + 1 < others.words && rows[start] == 0) ++start;
  for (Index other = 0; other < others.size; ++other) {
    const Bits* cover = others.all[other].words;
    Index word = start;
    while (word < others.words && (rows[word] & ~cover[word]) == 0) ++word;
    if (word == others.words) return true;
  }
  return false;
}

inline void squeeze(const Bits* rows, const Bits* bitmap, Index words, Bits* out, Index out_words) {
  Bits partial = 0;
  Index written = 0;  // It counts bits.
  for (Index word = 0; word < words && written < 64 * out_words; ++word) {
    const Bits kept = extract_bits(bitmap[word], rows[word]);
    const Index used = written & 63;
    const Index count = __builtin_popcountll(rows[word]);
    partial |= kept << used;
    out[written >> 6] = partial;
    partial = used + count >= 64 ? kept >> 1 >> (63 - used) : partial;
    written += count;
  }
  for (Index word = written >> 6; word < out_words; ++word, partial = 0) out[word] = partial;
}

/// Writes every child, and keeps it only if a row has it, because no branch could predict that. All loads come before
/// the stores whose addresses they decide, as some processors would otherwise wait for those.
template <class Try>
OREFOLD_INLINE ActiveNode* keep_reached(ActiveNode* out, const Try& attempt) {
  ActiveNode tried[PrefixTreeView::overrun];
  OREFOLD_UNROLL
  for (int next = 0; next < PrefixTreeView::overrun; ++next) tried[next] = attempt(next);
  OREFOLD_UNROLL
  for (const ActiveNode& child : tried) {
    *out = child;
    out += child.rows != 0 ? 1 : 0;
  }
  return out;
}

OREFOLD_INLINE ActiveNode* scan_children(const PrefixTreeView& tree, const Bits* rows_of, const ActiveNode& node,
                                         ActiveNode* out) {
  const std::int32_t last = tree.children[node.node + 1];
  for (std::int32_t first = tree.children[node.node]; first < last; first += PrefixTreeView::overrun) {
    out = keep_reached(out, [&](int next) {
      const Bits both = node.rows & rows_of[tree.items[first + next]] & -static_cast<Bits>(first + next < last);
      return ActiveNode{both, first + next, node.parent, 0};
    });
  }
  return out;
}

/// Finds children by looking up each row's items in the node's maps. A child is written once for each of its rows.
OREFOLD_INLINE ActiveNode* look_up_children(const PrefixTreeView& tree, const BasketGroup& group,
                                            const ActiveNode& node, ActiveNode* out) {
  const ChildMap* maps = tree.maps + tree.map_starts[node.node];
  const std::int32_t last = tree.map_starts[node.node + 1] - tree.map_starts[node.node] - 1;
  for (Bits left = node.rows; left != 0; left &= left - 1) {
    const int row = __builtin_ctzll(left);
    for (const std::int32_t* items = group.items + group.starts[row]; *items >> 5 < last;
         items += PrefixTreeView::overrun) {
      out = keep_reached(out, [&](int next) {
        const ChildMap map = maps[minimum(items[next] >> 5, last)];
        const std::uint32_t bit = 1U << (items[next] & 31);
        const std::int32_t child = map.first + __builtin_popcount(map.items & (bit - 1));
        return ActiveNode{Bits{(map.items & bit) != 0} << row, child, node.parent, 0};
      });
    }
  }
  return out;
}

/// Returns whether the node's rows have fewer items to try than the node has children. About half of those items come
/// before the node's own.
OREFOLD_INLINE bool has_fewer_items(const PrefixTreeView& tree, const BasketGroup& group, const ActiveNode& node) {
  if (tree.map_starts[node.node] == tree.map_starts[node.node + 1]) return false;
  Index spare = Index{2} * (tree.children[node.node + 1] - tree.children[node.node]);
  for (Bits left = node.rows; left != 0 && spare > 0; left &= left - 1) {
    spare -= group.starts[__builtin_ctzll(left) + 1] - group.starts[__builtin_ctzll(left)] + 16;
  }
  return spare > 0;
}

inline Index step_down(const PrefixTreeView& whole_tree, const BasketGroup& whole_group, Descent& descent) {
  constexpr Index lead = 6;
  const PrefixTreeView tree = whole_tree;
  const BasketGroup group = whole_group;
  const ActiveNode* parents = descent.parents;
  const Index size = minimum(descent.size, Descent::usual_size);
  ActiveNode* out = descent.children;
  Index parent = 0;
  for (; parent < size && out - descent.children < Descent::usual_size; ++parent) {
    if (parent + 2 * lead < size) {
      __builtin_prefetch(tree.children + parents[parent + 2 * lead].node);
      __builtin_prefetch(tree.map_starts + parents[parent + 2 * lead].node);
      const std::int32_t* starts = tree.map_starts + parents[parent + lead].node;
      const void* scanned = tree.items + tree.children[parents[parent + lead].node];
      __builtin_prefetch(starts[0] == starts[1] ? scanned : tree.maps + starts[0]);
    }
    const ActiveNode node{parents[parent].rows, parents[parent].node, static_cast<std::uint16_t>(parent), 0};
    out = has_fewer_items(tree, group, node) ? look_up_children(tree, group, node, out)
                                             : scan_children(tree, group.rows_of, node, out);
  }
  descent.size = parent;
  for (ActiveNode* leaf = descent.children; descent.ends_in_leaves && leaf < out; ++leaf) {
    leaf->count = static_cast<std::uint16_t>(__builtin_popcountll(leaf->rows));
  }
  return out - descent.children;
}

/// Returns the position of an item that the row is known to have.
OREFOLD_INLINE Index position_in(const std::int32_t* row, Ints item) {
  for (Index first = 0;; first += GatherState::overrun) {
    unsigned found = 0;
    OREFOLD_UNROLL
    for (int part = 0; part < GatherState::overrun; part += lanes) {
      found |= equal_lanes(load<Ints>(row + first + part), item) << part;
    }
    if (found != 0) return first + __builtin_ctz(found);
  }
}

/// Rows are found, measured and copied a group at a time, so that their cache misses overlap.
inline void gather_partners(GatherState& state) {
  constexpr Index group = 32;
  GatherState job = state;
  const auto bound = broadcast<Ints>(job.bound > 0 ? job.bound : INT32_MAX);
  while (job.next < job.last) {
    const Index count = job.last - job.next < group ? job.last - job.next : group;
    const std::uint32_t* occurrences = job.occurrences + job.next;
    const std::int32_t* rows[group];
    Index ends[group + 1];
    for (Index member = 0; member < count; ++member) {
      const Index* start = job.starts + occurrences[member];
      rows[member] = job.items + start[0];
      ends[member + 1] = start[1] - start[0];
      __builtin_prefetch(rows[member]);
      __builtin_prefetch(rows[member] + GatherState::overrun - 1);
      if (job.next + group + member < job.last) __builtin_prefetch(job.starts + occurrences[group + member]);
    }
    ends[0] = job.size;
    for (Index member = 0; member < count; ++member) {
      const Index length = job.bound > 0 ? ends[member + 1] : position_in(rows[member], broadcast<Ints>(job.item));
      ends[member + 1] = ends[member] + length;
    }
    if (ends[count] + GatherState::overrun > job.room) break;
    for (Index member = 0; member < count; ++member) {
      const auto owner = broadcast<Ints>(static_cast<std::int32_t>(job.next + member));
      Index first = 0;
      do {
        OREFOLD_UNROLL
        for (int part = 0; part < GatherState::overrun; part += lanes) {
          store(job.partners + job.size + first + part, minimum(load<Ints>(rows[member] + first + part), bound));
          store(job.owners + job.size + first + part, owner);
        }
        first += GatherState::overrun;
      } while (job.size + first < ends[member + 1]);
      job.size = ends[member + 1];
    }
    job.next += count;
  }
  state = job;
}

}  // namespace orefold::OREFOLD_TARGET
