#pragma once

#include "mining/itemsets/level.hpp"
#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {

/// Generates Apriori's candidates: the itemsets that are one item longer than a level's, and all of whose subsets are
/// in it. Each joins a row of the level with the last item of an earlier row that has the same prefix. Candidates are
/// counted first, so that any part of them can be made in place.
class CandidateGenerator {
 public:
  CandidateGenerator(Context& context, const Level& level);

  /// Returns the number of candidates whose prefixes are the rows before this one.
  Index before(Index row) const { return firsts_[row]; }
  Index size() const { return before(level_.size()); }

  /// Returns the end of the rows from `first` that yield at most `most` candidates. It always includes one row that
  /// yields some, even if they are more.
  Index rows_within(Index first, Index most) const;

  /// Returns the average bytes per candidate that generating them and building their prefix tree take.
  Index bytes_each() const;

  /// Holds the candidates of one pass.
  struct Part {
    Reservation memory;
    std::shared_ptr<Candidates> candidates;
    std::vector<Index> rows;  ///< It has each prefix's row in the level.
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
  HostArray<Item> lasts_;  // It has each row's last item, complemented if the row is the first of its group.
  HostArray<Index> firsts_;
  Index prefixes_ = 0;
};

}  // namespace orefold::itemsets
