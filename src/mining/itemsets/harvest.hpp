#pragma once

// Where both miners put what they find, in any order and from any thread.

#include <atomic>

#include "mining/itemsets/level.hpp"
#include "orefold/error.hpp"
#include "orefold/itemsets.hpp"

namespace orefold::itemsets {

struct Goal {
  Index min_count;
  Index max_length;
  Kind kind;
};

/// The result, in its documented order. Items are positions among the vocabulary's names.
struct Found {
  std::shared_ptr<const Vocabulary> vocabulary;
  std::vector<Level> levels{};   ///< From the shortest. None is empty.
  std::vector<Index> firsts{0};  ///< The number of each level's first itemset, and then of all.

  struct Entry {
    Set items;
    Index count;
  };

  Index size() const { return firsts.back(); }

  Entry operator[](Index number) const {
    Index level = 0;
    return at(number, level);
  }

  /// `level` is where to look first, and becomes the itemset's.
  Entry at(Index number, Index& level) const {
    if (number < firsts[level] || number >= firsts[level + 1]) {
      level = std::ranges::upper_bound(firsts, number) - firsts.begin() - 1;
    }
    return {levels[level][number - firsts[level]], levels[level].counts[number - firsts[level]]};
  }
};

/// The result itself is too large, so no other algorithm would do better.
class TooMany : public LimitError {
 public:
  using LimitError::LimitError;
};

class Harvest {
 public:
  /// Ends a thread's work once another has failed.
  struct Abandoned : std::exception {};

  Harvest(Context& context, std::shared_ptr<const Vocabulary> vocabulary, const Goal& goal);

  /// Adds the itemsets that have all the `sure` codes and any of the `optional` ones, up to the longest allowed.
  void add(int worker, Set sure, Set optional, Index count);

  /// Throws TooMany if such a family of itemsets could not be held.
  void expect(Index sure, Index optional) const;

  /// Calls `work(task, worker)` on the pool's threads. If one fails, the others end at their next `checkpoint`.
  void run(Index tasks, const ThreadPool::Task& work);
  void checkpoint(int worker);

  Found finish();

 private:
  /// One thread's itemsets of one length, as records.
  struct Bin {
    std::vector<HostArray<std::uint64_t>> chunks;
    std::uint64_t* next = nullptr;
    std::uint64_t* end = nullptr;
  };

  struct alignas(64) Picker {
    std::vector<Bin> bins;  // By length.
    std::vector<Item> ranks;
    std::vector<Item> row;
    Index count = 0;
  };

  /// A record's key has the ranks of its items, with the first highest. The count lies above it.
  Index record_words(Index length) const { return divide_up(length * rank_bits_ + count_bits_, 64); }

  void expand(int worker, Set sure, Set optional, Index length, Index room);
  void extend(int worker, Bin& bin, Index length);
  void require(double itemsets, double items) const;
  HostArray<std::uint64_t> take_records(Index length);
  Level sorted_level(Index length);

  Context& context_;
  Budget& budget_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  Index max_length_;
  std::vector<Item> rank_of_;  // For each frequent code, its place by name among them.
  std::vector<Item> name_of_;  // For each rank.
  int rank_bits_;
  int count_bits_;
  std::vector<Picker> pickers_;
  std::atomic<Index> held_itemsets_{0};  // These three are of the chunks that are full.
  std::atomic<Index> held_items_{0};
  std::atomic<Index> held_bytes_{0};
  std::atomic<bool> is_abandoned_{false};
};

}  // namespace orefold::itemsets
