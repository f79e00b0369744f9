// Baskets walk the prefix tree 64 at a time, as the bits of a word. A branch ends where none of them is left.

#include <bit>

#include "kernels/cpu/kernels.hpp"
#include "kernels/keyed/cpu_blocks.hpp"
#include "mining/itemsets/prefix_tree.hpp"

namespace orefold::itemsets {
namespace {

using keyed::for_each_read;

/// Caches, for each basket, a mask of the positions of the items that may still be in a candidate. The top bit stands
/// for all positions from there on.
struct Trimming {
  static constexpr int last_position = 63;

  Buffer kept;
};

/// Calls `use(position, item)` on the items that are kept and are below `bound`.
template <class Use>
void for_kept(std::span<const Item> basket, Bits kept, Item bound, const Use& use) {
  constexpr Bits tail = Bits{1} << Trimming::last_position;
  for (Bits left = kept & ~tail; left != 0; left &= left - 1) {
    const int position = std::countr_zero(left);
    if (basket[position] >= bound) return;
    use(position, basket[position]);
  }
  if ((kept & tail) == 0) return;
  for (const Item item : basket.subspan(Trimming::last_position)) {
    if (item >= bound) return;
    use(Trimming::last_position, item);
  }
}

/// Counts candidates on one thread, by walking the prefix tree with groups of baskets.
class TreeWalker {
 public:
  TreeWalker(Shard& shard, const PrefixTree& tree, const Candidates& candidates, bool trims)
      : kernels_(*cpu_kernels(shard.context().instruction_set()).bitmaps),
        tree_(tree),
        length_(candidates.length),
        bound_(candidates.bound()),
        trims_(trims),
        memory_(shard.budget().reserve(bytes(tree, candidates), "walking a tree of candidates")),
        rows_of_(bound_),
        used_(trims ? bound_ : 0),
        present_(bound_ + 1),
        roots_(bound_ + 1),
        reached_((length_ - 1) * room(tree)) {}

  static Index bytes(const PrefixTree& tree, const Candidates& candidates) {
    return Index{36} * candidates.bound() + candidates.length * room(tree) * Index{sizeof(ActiveNode)};
  }

  /// Counts the candidates in these baskets. `kept` is null, or has a mask for each basket. If `is_fresh` is set, those
  /// masks have no value yet.
  void count(const Entries& rows, Bits* kept, bool is_fresh, Updates<CountBy>& counts) {
    for (Index row = 0; row < rows.rows;) {
      Index members = 0;
      for (; row < rows.rows && members < std::ssize(group_); ++row) {
        const Index size = rows.size(row);
        const Bits whole = size < length_ ? 0 : ~Bits{0} >> std::max<Index>(64 - size, 0);
        if (is_fresh) kept[row] = whole;
        group_[members] = {row, kept != nullptr ? kept[row] : whole};
        members += group_[members].kept != 0 ? 1 : 0;
      }
      count_group(rows, members, kept, counts);
    }
  }

 private:
  struct Member {
    Index row;
    Bits kept;
  };

  static Index room(const PrefixTree& tree) {
    return Descent::usual_size + 2 * tree.most_children() + PrefixTreeView::overrun;
  }

  /// Copies the items that are kept.
  void list_items(const Entries& rows, Index members) {
    Index room = 0;
    for (Index member = 0; member < members; ++member) {
      __builtin_prefetch(rows.begin(group_[member].row));
      room += rows.size(group_[member].row) + PrefixTreeView::overrun;
    }
    if (room > std::ssize(items_)) items_.resize(room);
    Item* next = items_.data();
    for (Index member = 0; member < members; ++member) {
      for_kept(rows[group_[member].row], group_[member].kept, bound_,
               [&](int /*position*/, Item item) { *next++ = item; });
      next = std::fill_n(next, PrefixTreeView::overrun, INT32_MAX);
      starts_[member + 1] = next - items_.data();
    }
  }

  void count_group(const Entries& rows, Index members, Bits* kept, Updates<CountBy>& counts) {
    list_items(rows, members);
    Item* present = present_.data();
    for (Index member = 0; member < members; ++member) {
      for (const Item* item = &items_[starts_[member]]; *item != INT32_MAX; ++item) {
        *present = *item;
        present += rows_of_[*item] == 0 ? 1 : 0;
        rows_of_[*item] |= Bits{1} << member;
      }
    }
    const std::span<const Item> items(present_.data(), present);
    ActiveNode* root = roots_.data();
    for (const Item item : items) {
      *root = {rows_of_[item], tree_.root_of(item), 0, 0};
      root += root->node != PrefixTree::no_node ? 1 : 0;
    }
    walk({roots_.data(), root}, 1, counts);
    if (trims_) trim(rows, members, kept);
    for (const Item item : items) rows_of_[item] = 0;
    for (const Item item : trims_ ? items : items.first(0)) used_[item] = 0;
  }

  /// Counts the leaves below some nodes. With trimming, each node is left with the rows that reached a leaf.
  void walk(std::span<ActiveNode> nodes, Index depth, Updates<CountBy>& counts) {
    const BasketGroup group{rows_of_.data(), starts_.data(), items_.data()};
    const bool ends = depth + 1 == length_;
    for (std::span<ActiveNode> left = nodes; !left.empty();) {
      Descent descent{left.data(), std::ssize(left), &reached_[(depth - 1) * room(tree_)], ends};
      const std::span children(descent.children, kernels_.step_down(tree_.view(), group, descent));
      if (ends) {
        const auto leaf_at = [&, first = tree_.first_leaf()](Index number) { return children[number].node - first; };
        for_each_read(0, std::ssize(children), leaf_at,
                      [&](Index number, Index leaf) { counts[leaf].update(children[number].count); });
      } else {
        walk(children, depth + 1, counts);
      }
      if (trims_) pass_up(children, left.first(descent.size));
      left = left.subspan(descent.size);
    }
    if (trims_ && depth == 1) pass_up(nodes, {});
  }

  void pass_up(std::span<const ActiveNode> children, std::span<ActiveNode> parents) {
    const auto item_at = [&, items = tree_.view().items](Index number) { return items[children[number].node]; };
    for_each_read(0, std::ssize(children), item_at,
                  [&, used = used_.data()](Index number, Index item) { used[item] |= children[number].rows; });
    if (parents.empty()) return;
    for (ActiveNode& parent : parents) parent.rows = 0;
    const auto parent_at = [&](Index number) { return children[number].parent; };
    for_each_read(0, std::ssize(children), parent_at,
                  [&](Index number, Index parent) { parents[parent].rows |= children[number].rows; });
  }

  void trim(const Entries& rows, Index members, Bits* kept) const {
    for (Index member = 0; member < members; ++member) {
      Bits useful = 0;
      Index count = 0;
      for_kept(rows[group_[member].row], group_[member].kept, bound_, [&](int position, Item item) {
        const Bits is_used = used_[item] >> member & 1;
        useful |= is_used << position;
        count += static_cast<Index>(is_used);
      });
      kept[group_[member].row] = count > length_ ? useful : 0;
    }
  }

  const BitmapKernels& kernels_;
  const PrefixTree& tree_;
  Index length_;
  Item bound_;
  bool trims_;
  Reservation memory_;
  std::array<Member, 64> group_{};
  std::array<Index, 65> starts_{};
  std::vector<Item> items_;
  std::vector<Bits> rows_of_;  // It marks, for each item, the group's baskets that have it.
  std::vector<Bits> used_;     // It marks the baskets in which the item is part of a candidate.
  std::vector<Item> present_;
  std::vector<ActiveNode> roots_;
  std::vector<ActiveNode> reached_;  // Each depth has its own part of this.
};

class CpuSupport final : public Step {
 public:
  CpuSupport(const SupportPass& pass, Shard& shard)
      : candidates_(*pass.candidates),
        shard_(shard),
        tree_(shard.context(), candidates_),
        trimming_(shard.take_cache<Trimming>()),
        walkers_(shard.context().threads()) {
    const Index bytes = shard.rows() * Index{sizeof(Bits)};
    is_fresh_ = !trimming_ && pass.is_whole_level && bytes <= shard.budget().available() / 8;
    if (is_fresh_) trimming_ = std::make_shared<Trimming>(Trimming{shard.budget().allocate(bytes, "trimmed baskets")});
    trims_ = trimming_ && pass.is_whole_level;
  }

  /// A block is a whole number of groups, and is short enough to wait for even if every group walks the whole tree.
  Needs needs() const override {
    const Index balanced = shard_.rows() / 64 / 16 / shard_.context().threads();
    const Index groups = std::min({balanced, (Index{1} << 23) / std::ssize(candidates_.lasts), Index{128}});
    return {64 * std::max<Index>(groups, 1), TreeWalker::bytes(tree_, candidates_)};
  }

  void process(const Block& block, Reduction& reduction) override {
    std::unique_ptr<TreeWalker>& walker = walkers_[block.worker];
    if (!walker) walker = std::make_unique<TreeWalker>(shard_, tree_, candidates_, trims_);
    Bits* kept = trimming_ ? trimming_->kept.data<Bits>() + block.offset : nullptr;
    reduction.get<Tallies>().update(
        block.worker, [&](Updates<CountBy>& counts) { walker->count(block.entries, kept, is_fresh_, counts); });
  }

  void finish(Reduction& /*reduction*/) override {
    if (trimming_) shard_.keep_cache(std::move(trimming_));
  }

 private:
  const Candidates& candidates_;
  Shard& shard_;
  PrefixTree tree_;
  std::shared_ptr<Trimming> trimming_;
  bool is_fresh_;
  bool trims_;
  std::vector<std::unique_ptr<TreeWalker>> walkers_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const SupportPass& pass, Shard& shard) {
  return std::make_unique<CpuSupport>(pass, shard);
}

}  // namespace orefold::itemsets
