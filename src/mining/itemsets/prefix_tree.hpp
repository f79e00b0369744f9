#pragma once

#include "kernels/bitmaps.hpp"
#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {

/// Holds candidates as a trie that all threads read. Nodes are numbered by depth, so the leaves are in the candidates'
/// order.
class PrefixTree {
 public:
  static constexpr std::int32_t no_node = -1;

  PrefixTree(Context& context, const Candidates& candidates);

  PrefixTreeView view() const { return {items_.data(), children_.data(), map_starts_.data(), maps_.data()}; }
  std::int32_t root_of(Item code) const { return roots_[code]; }
  std::int32_t first_leaf() const { return static_cast<std::int32_t>(children_.size() - 1); }
  Index most_children() const { return most_children_; }

 private:
  void map_children(Context& context);

  HostArray<Item> items_;
  HostArray<std::int32_t> children_;
  HostArray<std::int32_t> map_starts_;
  HostArray<ChildMap> maps_;
  std::vector<std::int32_t> roots_;
  Index most_children_ = 0;
};

}  // namespace orefold::itemsets
