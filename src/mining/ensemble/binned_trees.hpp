#pragma once

// Training routes rows by their bins, which gives the same leaves as routing their values by thresholds.

#include <algorithm>
#include <functional>

#include "core/archive.hpp"

namespace orefold::ensemble {

/// A column's bins are numbered from 0 to 255 at most, with that of the missing values last.
inline constexpr Index most_bins = 256;

/// A set of one column's bins.
struct BinSet {
  static constexpr Index word_count = most_bins / 64;

  std::uint64_t words[word_count] = {};

  OREFOLD_SHARED bool has(Index bin) const { return (words[bin >> 6] >> (bin & 63) & 1) != 0; }
  void add(Index bin) { words[bin >> 6] |= std::uint64_t{1} << (bin & 63); }
  void add(const BinSet& other) { std::ranges::transform(words, other.words, words, std::bit_or{}); }

  static BinSet up_to(Index last) {
    BinSet set;
    std::fill_n(set.words, last >> 6, ~std::uint64_t{0});
    set.words[last >> 6] = ~std::uint64_t{0} >> (63 - (last & 63));
    return set;
  }
};

struct BinnedNode {
  BinSet left_bins{};
  std::int32_t column = -1;  ///< It is -1 for a leaf.
  std::int32_t left = 0;     ///< It counts from the root. The right child follows the left one.
  double value = 0;
};

/// Returns the number of a row's leaf. `bin_of(column)` gives the row's bins.
template <class BinOf>
OREFOLD_SHARED std::int32_t leaf_of(const BinnedNode* root, const BinOf& bin_of) {
  std::int32_t at = 0;
  while (root[at].column >= 0) at = root[at].left + (root[at].left_bins.has(bin_of(root[at].column)) ? 0 : 1);
  return at;
}

/// Holds whole rounds of trees, in which tree t belongs to output t % outputs.
struct BinnedTrees {
  Structs<BinnedNode> nodes{};
  std::vector<Index> roots{};

  void add(std::span<const BinnedNode> tree) {
    roots.push_back(std::ssize(nodes.items));
    nodes.items.insert(nodes.items.end(), tree.begin(), tree.end());
  }

  static void fields(auto& self, auto&& visit) {
    visit("nodes", self.nodes);
    visit("roots", self.roots);
  }
};

}  // namespace orefold::ensemble
