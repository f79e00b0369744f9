#include "mining/itemsets/pairs.hpp"

#include <bit>
#include <numeric>

#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {
namespace {

constexpr Index small_triangle = 1 << 20;

/// Reads the counts of a PairPass. It refines the pass, or collects the frequent pairs once each element is a single
/// partner.
class PairCollector {
 public:
  PairCollector(const MiningJob& job, const PairPass& pass, const Counts& counts)
      : job_(job), pass_(pass), counts_(counts) {}

  /// Calls `use(partners, count)` for each frequent element of a row. Its partners are those bits of a code that the
  /// pass tells apart.
  template <class Use>
  void for_frequent(Item rare, const Use& use) const {
    const auto offer = [&](Index cell, Item partners) {
      if (const Index count = counts_.state(cell); count >= job_.constraints.min_count) use(partners, count);
    };
    if (pass_.is_triangle()) {
      const Index start = PairCells::triangle(rare) - PairCells::triangle(pass_.first);
      for (Item common = 0; common < rare; ++common) offer(start + common, common);
      return;
    }
    constexpr int bits = PairCells::split_bits;
    for (Index range = pass_.row_starts[rare - pass_.first]; range < pass_.row_starts[rare - pass_.first + 1];
         ++range) {
      for (Item part = 0; part < 1 << bits; ++part) offer(range << bits | part, pass_.ranges[range] << bits | part);
    }
  }

  /// Returns where each row's frequent elements would start in a list of them, and then their number.
  std::vector<Index> starts() const {
    std::vector<Index> starts(pass_.last - pass_.first + 1);
    for_rows([&](Item rare) { for_frequent(rare, [&](Item, Index) { ++starts[rare - pass_.first]; }); });
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    return starts;
  }

  void append_to(Level& pairs) const {
    const std::vector<Index> places = starts();
    const Index before = pairs.size();
    pairs.resize(job_.budget(), before + places.back());
    for_rows([&](Item rare) {
      Index row = before + places[rare - pass_.first];
      for_frequent(rare, [&](Item common, Index count) {
        pairs.items[2 * row] = rare;
        pairs.items[2 * row + 1] = common;
        pairs.counts[row++] = count;
      });
    });
  }

  /// Returns the pass that splits the frequent elements.
  PairPass refined() const {
    PairPass next{pass_.first, pass_.last, pass_.shift - PairCells::split_bits, starts()};
    next.ranges.resize(next.row_starts.back());
    for_rows([&](Item rare) {
      Index range = next.row_starts[rare - pass_.first];
      for_frequent(rare, [&](Item partners, Index /*count*/) { next.ranges[range++] = partners; });
    });
    return next;
  }

 private:
  template <class Work>
  void for_rows(const Work& work) const {
    const Index rows = pass_.last - pass_.first;
    job_.context().for_ranges(rows, 16 + 16 * pass_.size() / rows, [&](Index first, Index last) {
      for (Index row = first; row < last; ++row) work(static_cast<Item>(pass_.first + row));
    });
  }

  const MiningJob& job_;
  const PairPass& pass_;
  const Counts& counts_;
};

/// Returns the end of the rows from `first` that one pass takes. A row needs at most `cells_of(rare)` elements.
template <class Cells>
Item slice_end(const MiningJob& job, Item first, Item last, Index most_cells, const Cells& cells_of) {
  Index cells = 0;
  double updates = 0;
  for (Item rare = first; rare < last; ++rare) {
    cells += cells_of(rare);
    updates += static_cast<double>(job.vocabulary.pairs[rare]);
  }
  const double each = updates / static_cast<double>(cells + 1);
  Index room = std::min(job.counts_per_pass(cells, 2, each), most_cells) - cells_of(first);
  Item end = first + 1;
  for (; end < last && cells_of(end) <= room; ++end) room -= cells_of(end);
  return end;
}

/// Returns a pass in which each row has one range of all its partners, or no range if none of them can be frequent.
PairPass first_split(const MiningJob& job, Item first, Item last) {
  const auto splits = static_cast<int>(divide_up(std::bit_width<unsigned>(last), PairCells::split_bits));
  PairPass pass{first, last, (splits - 1) * PairCells::split_bits, {0}};
  for (Item rare = first; rare < last; ++rare) {
    if (job.vocabulary.pairs[rare] >= job.constraints.min_count) pass.ranges.push_back(0);
    pass.row_starts.push_back(std::ssize(pass.ranges));
  }
  return pass;
}

void count_slice(const MiningJob& job, PairPass pass, Level& pairs) {
  while (pass.size() > 0) {
    const Reduction counted = job.data.fold(pass);
    const PairCollector collector(job, pass, counted.get<Counts>());
    if (pass.shift == 0) return collector.append_to(pairs);
    pass = collector.refined();
  }
}

}  // namespace

Item triangle_rows(const Vocabulary& vocabulary, Item most) {
  Item rows = 0;
  Index updates = 0;
  for (Item rare = 0; rare < most; ++rare) {
    updates += vocabulary.pairs[rare];
    if (PairCells::triangle(rare + 1) <= std::max(updates, small_triangle)) rows = rare + 1;
  }
  return rows;
}

Level frequent_pairs(const MiningJob& job, Item codes) {
  Level pairs{2};
  const Item dense = triangle_rows(job.vocabulary, codes);
  for (Item first = 1, last = 0; first < dense; first = last) {
    last = slice_end(job, first, dense, INT64_MAX, [](Item rare) { return Index{rare}; });
    count_slice(job, {first, last}, pairs);
  }
  // No more ranges of a row can be frequent than its pairs allow.
  const auto most_cells_of = [&](Item rare) {
    const Index ranges = job.vocabulary.pairs[rare] / job.constraints.min_count;
    return std::min<Index>(ranges, (rare >> PairCells::split_bits) + 1) << PairCells::split_bits;
  };
  for (Item first = dense, last = 0; first < codes; first = last) {
    last = slice_end(job, first, codes, std::max(2 * job.entries, small_triangle), most_cells_of);
    count_slice(job, first_split(job, first, last), pairs);
  }
  return pairs;
}

}  // namespace orefold::itemsets
