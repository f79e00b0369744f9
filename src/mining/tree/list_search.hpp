#pragma once

#include <deque>

#include "mining/tree/best_split.hpp"
#include "mining/tree/sorted_lists.hpp"

namespace orefold::tree {

/// Searches sorted lists for splits, on one thread. In place of its threshold, a candidate has the number of entries
/// below it.
class ListSearch {
 public:
  ListSearch(const SortedLists& lists, const Categories& categories) : lists_(lists), categories_(categories) {}

  /// Offers the splits of one column. `entries` are the node's entries in that column.
  void search(BestSplit& best_split, std::int32_t column, std::span<const Entry> entries);

 private:
  /// Holds the stretches of one depth of the recursion.
  struct Subdivision {
    std::vector<const Entry*> starts;
    Totals sums;
  };

  const Entry* end_of_value(const Entry* first, const Entry* last) const;
  void search_categories(std::span<const Entry> entries);
  void search_numbers(const Entry* first, const Entry* last, const Weight* before, std::size_t depth);
  Index divide_by_value(const Entry* first, const Entry* last, Subdivision& division) const;
  Index divide_by_length(const Entry* first, const Entry* last, Index length, Subdivision& division) const;

  const SortedLists& lists_;
  const Categories& categories_;
  std::deque<Subdivision> divisions_{1};
  std::vector<std::int32_t> codes_;
  Totals missing_;

  BestSplit* best_split_ = nullptr;
  std::int32_t column_ = 0;
  const Entry* start_ = nullptr;
};

}  // namespace orefold::tree
