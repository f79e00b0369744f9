#pragma once

// These are Apriori's passes. An itemset's codes descend here, so its rarest item comes first and rules out the most
// baskets.

#include <memory>
#include <vector>

#include "data/baskets/store.hpp"
#include "engine/shard.hpp"
#include "reduce/tallies.hpp"

namespace orefold::itemsets {

/// Maps a pair of a rarer and a more common item to the element that counts it, on either device.
///
/// Without `ranges`, the elements form a triangular matrix. That would be nearly empty for rare items, so for those
/// each element counts a whole range of partners, and later passes split only the ranges that were frequent.
struct PairCells {
  static constexpr int split_bits = 3;
  static constexpr Index none = -1;

  Item first;  ///< The rarer item is from `first` up to `last`.
  Item last;
  int shift;                ///< An element has 2^shift partners.
  const Index* row_starts;  ///< It has each rarer item's offset in `ranges`.
  /// Ranges ascend within a row. Each is its partners' bits above those that this pass tells apart.
  const Item* ranges;

  OREFOLD_SHARED static Index triangle(Index rows) { return rows * (rows - 1) / 2; }
  OREFOLD_SHARED Index start_of_row(Item rare) const { return triangle(rare) - triangle(first); }

  OREFOLD_SHARED Index in_ranges(Item rare, Item common) const {
    const Item wanted = common >> shift >> split_bits;
    Index low = row_starts[rare - first];
    Index size = row_starts[rare - first + 1] - low;
    if (size == 0) return none;
    for (; size > 1; size -= size / 2) low += ranges[low + size / 2] <= wanted ? size / 2 : 0;
    return ranges[low] == wanted ? low << split_bits | (common >> shift & ((1 << split_bits) - 1)) : none;
  }
};

/// Counts the baskets that have each pair of items. PairCells describes its fields.
struct PairPass {
  static constexpr auto name = "itemsets.pairs";
  static constexpr std::array layouts{FeatureLayout::ragged};

  Item first = 0;
  Item last = 0;
  int shift = 0;
  std::vector<Index> row_starts{};
  std::vector<Item> ranges{};

  bool is_triangle() const { return row_starts.empty(); }

  Index size() const {
    if (is_triangle()) return PairCells::triangle(last) - PairCells::triangle(first);
    return std::ssize(ranges) << PairCells::split_bits;
  }

  Reduction reduction(Index /*columns*/) const { return Reduction::of(Counts(size(), "the counts of pairs")); }
  static Index work_per_value() { return 1024; }

  static void fields(auto& self, auto&& visit) {
    visit("first", self.first);
    visit("last", self.last);
    visit("shift", self.shift);
    visit("row_starts", self.row_starts);
    visit("ranges", self.ranges);
  }
};

/// Holds candidate itemsets of one length, as prefixes and the last items that follow each, in lexicographic order.
struct Candidates {
  Index length = 0;
  std::vector<Item> prefixes;
  std::vector<std::int32_t> firsts;  ///< It has each prefix's offset in `lasts`, and then the size of `lasts`.
  std::vector<Item> lasts;

  Index prefix_count() const { return std::ssize(firsts) - 1; }
  const Item* prefix(Index number) const { return &prefixes[number * (length - 1)]; }

  /// Returns one more than the highest code in any candidate.
  Item bound() const { return *prefix(prefix_count() - 1) + 1; }
};

/// Counts the baskets that have each candidate. A dataset serves one search, whose passes never get shorter.
struct SupportPass {
  static constexpr auto name = "itemsets.support";
  static constexpr std::array layouts{FeatureLayout::ragged};

  std::shared_ptr<Candidates> candidates = std::make_shared<Candidates>();  ///< It is never null.
  bool is_whole_level = false;  ///< If this is set, an item that is in no candidate is in no longer candidate either.

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(Tallies(std::ssize(candidates->lasts), "the counts of candidates"));
  }
  static Index work_per_value() { return 4096; }

  static void fields(auto& self, auto&& visit) {
    visit("length", self.candidates->length);
    visit("prefixes", self.candidates->prefixes);
    visit("firsts", self.candidates->firsts);
    visit("lasts", self.candidates->lasts);
    visit("is_whole_level", self.is_whole_level);
  }
};

std::unique_ptr<Step> cpu_step(const PairPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const PairPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const SupportPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SupportPass& pass, Shard& shard);

}  // namespace orefold::itemsets
