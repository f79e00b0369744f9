#pragma once

#include "mining/itemsets/level.hpp"
#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {

/// The itemsets that are one longer than a level's, and all of whose subsets are in it. Each is one of its rows and the
/// last item of an earlier row with the same start. They are counted first, so that any part can be made in place.
class CandidateMaker {
 public:
  CandidateMaker(Context& context, const Level& level);

  /// The number of candidates that the rows before this one start.
  Index before(Index row) const { return firsts_[row]; }
  Index size() const { return before(level_.size()); }

  /// The end of the rows from `first` that start at most `most` candidates, or the fewest beyond none.
  Index rows_within(Index first, Index most) const;

  /// What making them and a tree of them takes, for each candidate on average.
  Index bytes_each() const;

  struct Part {
    Reservation memory;
    std::shared_ptr<Candidates> candidates;
    std::vector<Index> rows;  ///< For each prefix, its row of the level.
  };

  Part make(Index first, Index last) const;

 private:
  template <class Use>
  void for_rows(Index first, Index last, const Use& use) const;
  void extend(Index row, std::vector<Item>& start, std::vector<Item>& lasts) const;
  Index prefix_bytes() const { return 8 * level_.length + 32; }

  Context& context_;
  const Level& level_;
  LevelIndex groups_;
  HostArray<Item> lasts_;  // Of each row, complemented if it is the first of its group.
  HostArray<Index> firsts_;
  Index prefixes_ = 0;
};

}  // namespace orefold::itemsets
