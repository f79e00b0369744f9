#pragma once

// Apriori and Eclat both hand their itemsets to an ItemsetCollector.

#include <atomic>

#include "mining/itemsets/level.hpp"
#include "orefold/error.hpp"
#include "orefold/itemsets.hpp"

namespace orefold::itemsets {

/// Says which itemsets a search must find.
struct ItemsetConstraints {
  Index min_count;
  Index max_length;
  Kind kind;
};

/// Holds the mined itemsets in their documented order. Items are positions among the vocabulary's names.
struct FoundItemsets {
  std::shared_ptr<const Vocabulary> vocabulary;
  std::vector<Level> levels{};   ///< The shortest itemsets come first, and no level is empty.
  std::vector<Index> firsts{0};  ///< It has the number of each level's first itemset, and then the total.

  struct Entry {
    ItemSpan items;
    Index count;
  };

  Index size() const { return firsts.back(); }

  Entry operator[](Index number) const {
    Index level = 0;
    return at(number, level);
  }

  /// Returns an itemset. `level` says where to look first, and becomes the itemset's level.
  Entry at(Index number, Index& level) const {
    if (number < firsts[level] || number >= firsts[level + 1]) {
      level = std::ranges::upper_bound(firsts, number) - firsts.begin() - 1;
    }
    return {levels[level][number - firsts[level]], levels[level].counts[number - firsts[level]]};
  }
};

/// Reports that the result itself is too large, so that no other algorithm would do better.
class TooManyItemsets : public LimitError {
 public:
  using LimitError::LimitError;
};

/// Collects itemsets in any order and from any thread, and sorts them into the documented order.
class ItemsetCollector {
 public:
  /// Ends a thread's work once another has failed.
  struct Abandoned : std::exception {};

  ItemsetCollector(Context& context, std::shared_ptr<const Vocabulary> vocabulary,
                   const ItemsetConstraints& constraints);

  /// Adds the itemsets that have all the `sure` codes and any of the `optional` ones, up to the longest allowed.
  void add(int worker, ItemSpan sure, ItemSpan optional, Index count);

  /// Throws TooManyItemsets if what `add` makes of this many sure and optional items would not fit in memory.
  void expect(Index sure, Index optional) const;

  /// Calls `work(task, worker)` on the pool's threads. If one fails, the others end at their next `checkpoint`.
  void run(Index tasks, const ThreadPool::Task& work);
  void checkpoint(int worker);

  FoundItemsets finish();

 private:
  /// Holds one thread's itemsets of one length, as bit-packed records.
  struct RecordChunks {
    std::vector<HostArray<std::uint64_t>> chunks;
    std::uint64_t* next = nullptr;
    std::uint64_t* end = nullptr;
  };

  /// Holds one thread's records, and the itemset that it is expanding.
  struct alignas(64) WorkerBuffer {
    std::vector<RecordChunks> by_length;  // It is indexed by the itemsets' length.
    std::vector<Item> ranks;
    std::vector<Item> row;
    Index count = 0;
  };

  /// Returns the words in a record. Its key has the ranks of its items, with the first highest, and the count lies
  /// above the key.
  Index record_words(Index length) const { return divide_up(length * rank_bits_ + count_bits_, 64); }

  void expand(int worker, ItemSpan sure, ItemSpan optional, Index length, Index room);
  void extend(int worker, RecordChunks& records, Index length);
  void require(double itemsets, double items) const;
  HostArray<std::uint64_t> take_records(Index length);
  Level sorted_level(Index length);

  Context& context_;
  Budget& budget_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  Index max_length_;
  std::vector<Item> rank_of_;  // It has each frequent code's rank by name among those codes.
  std::vector<Item> name_of_;  // It has the name of each rank.
  int rank_bits_;
  int count_bits_;
  std::vector<WorkerBuffer> buffers_;
  std::atomic<Index> held_itemsets_{0};  // These three count only the chunks that are full.
  std::atomic<Index> held_items_{0};
  std::atomic<Index> held_bytes_{0};
  std::atomic<bool> is_abandoned_{false};
};

}  // namespace orefold::itemsets
