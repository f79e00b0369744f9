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
    const Index level = std::ranges::upper_bound(firsts, number) - firsts.begin() - 1;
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
  struct Abandoned {};

  Harvest(Context& context, std::shared_ptr<const Vocabulary> vocabulary, Index max_length);

  /// Adds the itemsets that have all the `sure` codes and any of the `optional` ones, up to the longest allowed.
  void add(int worker, Set sure, Set optional, Index count);

  /// Throws TooMany if such a family of itemsets could not be held.
  void expect(Index sure, Index optional) const;

  /// Calls `work(task, worker)` on the pool's threads. If one fails, the others end at their next `checkpoint`.
  void run(Index tasks, const ThreadPool::Task& work);
  void checkpoint(int worker);

  Found finish();

 private:
  /// One thread's itemsets of one length. Each is its count, in two halves, and then its items.
  struct Bin {
    std::vector<HostArray<Item>> chunks;
    Item* next = nullptr;
    Item* end = nullptr;
  };

  struct alignas(64) Picker {
    std::vector<Bin> bins;  // By length.
    std::vector<Item> sure;
    std::vector<Item> optional;
    std::vector<Item> row;
    Index count = 0;
  };

  void expand(int worker, Set sure, Set optional, Index length, Index room);
  void extend(int worker, Bin& bin, Index length);
  void require(double itemsets, double bytes) const;
  Level sorted_level(Index length);

  Context& context_;
  Budget& budget_;
  std::shared_ptr<const Vocabulary> vocabulary_;
  Index max_length_;
  std::vector<Picker> pickers_;
  std::atomic<Index> held_itemsets_{0};  // In the chunks that are full.
  std::atomic<Index> held_bytes_{0};
  std::atomic<bool> is_abandoned_{false};
};

}  // namespace orefold::itemsets
