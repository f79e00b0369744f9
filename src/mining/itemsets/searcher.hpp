#pragma once

#include <deque>

#include "mining/itemsets/forks.hpp"
#include "mining/itemsets/job.hpp"

namespace orefold::itemsets {

/// One thread of the depth-first search. No branch needs to know what another has found.
class Searcher {
 public:
  Searcher(const Job& job, Forks& forks, int worker);

  void explore(Fork& fork);

 private:
  /// The memory of one depth.
  struct Frame {
    BitmapNode bitmaps;
    BitmapNode squeezed;
    ListNode lists;
  };

  /// Adds an item to the path while it lives. What is implied meanwhile goes with it.
  class Choice {
   public:
    Choice(Path& path, Item code) : path_(path), implied_(path.implied.size()) { path.chosen.push_back(code); }
    Choice(const Choice&) = delete;
    Choice& operator=(const Choice&) = delete;
    ~Choice() {
      path_.chosen.pop_back();
      path_.implied.resize(implied_);
    }

   private:
    Path& path_;
    std::size_t implied_;
  };

  /// An item that is frequent in a branch of a ListNode.
  struct Partner {
    Item item;
    std::uint32_t count;
  };

  bool has_guards() const { return goal_.kind != Kind::all; }
  Frame& frame();
  void spend(Index work);
  Index length() const;
  void report(Index count);
  bool settle(Index count, bool is_extensible);

  // In search_bitmaps.cpp.
  void take(const BitmapNode& node, Index branch);
  void search(BitmapNode& node, const Bitmap& rows);
  bool look_ahead(const BitmapNode& node);
  void squeeze(const BitmapNode& node, const Bitmap& rows, BitmapNode& into);

  // In search_lists.cpp.
  void take(const ListNode& node, Index branch);
  void gather_entries(const ListNode& node, Item branch);
  void find_partners(const ListNode& node, Item branch);
  void count_partners(Item first, Item last);
  Index keep_partners();
  void search_as_bitmaps(const ListNode& node, Index baskets, Index branches);
  void search_as_lists(const ListNode& node, Index baskets, Index branches);

  const Job& job_;
  Goal goal_;
  Budget& budget_;
  const BitmapKernels& kernels_;
  Forks& forks_;
  int worker_;
  Index work_ = 0;  // Since the last checkpoint.
  Path path_;
  std::deque<Frame> frames_;
  HostArray<Bits> ahead_;

  // The items of a branch's baskets, end to end, and whose each is.
  HostArray<Item> entries_;
  HostArray<std::uint32_t> owners_;
  HostArray<std::uint32_t> of_item_;  // Counts, or numbers in the child plus one. All zeros between uses.
  std::vector<Partner> partners_;
};

inline constexpr std::string_view search_purpose = "the depth-first search";

}  // namespace orefold::itemsets
