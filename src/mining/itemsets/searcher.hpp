#pragma once

#include <deque>

#include "mining/itemsets/job.hpp"
#include "mining/itemsets/task_queue.hpp"

namespace orefold::itemsets {

/// Runs Eclat's depth-first search on one thread. No branch needs to know what another has found.
class EclatSearcher {
 public:
  EclatSearcher(const MiningJob& job, TaskQueue& tasks, int worker);

  void explore(SearchTask& task);

 private:
  /// Holds the memory of one depth of the search.
  struct Frame {
    BitmapNode bitmaps;
    BitmapNode squeezed;
    ListNode lists;
  };

  /// Adds an item to the path for its own lifetime. Items that are implied meanwhile are removed with it.
  class ScopedItem {
   public:
    ScopedItem(SearchPath& path, Item code) : path_(path), implied_(path.implied.size()) {
      path.chosen.push_back(code);
    }
    ScopedItem(const ScopedItem&) = delete;
    ScopedItem& operator=(const ScopedItem&) = delete;
    ~ScopedItem() {
      path_.chosen.pop_back();
      path_.implied.resize(implied_);
    }

   private:
    SearchPath& path_;
    std::size_t implied_;
  };

  /// Holds an item that is frequent in a branch of a ListNode.
  struct Partner {
    Item item;
    std::uint32_t count;
  };

  bool has_guards() const { return constraints_.kind != Kind::all; }
  Frame& frame();
  void count_work(Index work);
  Index length() const;
  void report(Index count);
  bool report_if_wanted(Index count, bool is_extensible);

  // These are defined in search_bitmaps.cpp.
  void explore_branch(const BitmapNode& node, Index branch);
  void search(BitmapNode& node, const Bitmap& rows);
  bool look_ahead(const BitmapNode& node);
  void squeeze(const BitmapNode& node, const Bitmap& rows, BitmapNode& into);

  // These are defined in search_lists.cpp.
  void explore_branch(const ListNode& node, Index branch);
  void gather_entries(const ListNode& node, Item branch);
  void find_partners(const ListNode& node, Item branch);
  void count_partners(Item first, Item last);
  Index keep_partners();
  void search_as_bitmaps(const ListNode& node, Index baskets, Index branches);
  void search_as_lists(const ListNode& node, Index baskets, Index branches);

  const MiningJob& job_;
  ItemsetConstraints constraints_;
  Budget& budget_;
  const BitmapKernels& kernels_;
  TaskQueue& tasks_;
  int worker_;
  Index work_ = 0;  // It counts the work since the last checkpoint.
  SearchPath path_;
  std::deque<Frame> frames_;
  HostArray<Bits> ahead_;

  // These hold the items of a branch's baskets, end to end, and the basket of each item.
  HostArray<Item> entries_;
  HostArray<std::uint32_t> owners_;
  // It has each item's count, or its number in the child plus one. It is all zeros between uses.
  HostArray<std::uint32_t> of_item_;
  std::vector<Partner> partners_;
};

inline constexpr std::string_view search_purpose = "the depth-first search";

}  // namespace orefold::itemsets
