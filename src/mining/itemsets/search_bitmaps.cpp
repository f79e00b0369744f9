#include "mining/itemsets/searcher.hpp"

namespace orefold::itemsets {

void EclatSearcher::explore_branch(const BitmapNode& node, Index branch) {
  const Bitmap& rows = node.items[branch];
  const Bitmaps guards = node.part(branch + 1, has_guards() ? node.items.size() : branch + 1);
  count_work((branch + guards.size) * node.words);
  // If a guard covers the rows, every itemset from here on lacks an item that all its baskets have.
  if (guards.size > 0 && kernels_.any_covers(rows.words, guards)) return;
  const ScopedItem choice(path_, rows.item);
  if (!has_guards() && (branch == 0 || length() == constraints_.max_length)) return report(rows.count);

  BitmapNode& child = frame().bitmaps;
  Bitmap* items = child.items.reuse(budget_, branch + guards.size, search_purpose);
  Bits* room = child.memory.reuse(budget_, branch * node.words, search_purpose);
  const Index frequent = kernels_.intersect(rows.words, node.part(0, branch), constraints_.min_count, room, items);
  child.words = node.words;
  child.branches = 0;
  for (const Bitmap& item : std::span(items, frequent)) {
    if (item.count == rows.count) {
      path_.implied.push_back(item.item);
    } else {
      items[child.branches++] = item;
    }
  }
  const bool is_extensible = child.branches > 0 || (constraints_.kind == Kind::maximal &&
                                                    kernels_.any_shares(rows.words, guards, constraints_.min_count));
  if (!report_if_wanted(rows.count, is_extensible) || child.branches == 0) return;
  std::copy_n(guards.all, guards.size, items + child.branches);
  child.items.resize(budget_, child.branches + guards.size, search_purpose);
  search(child, rows);
}

/// Searches below a node. `rows` are the node's own baskets, and have no words if they are all that its bitmaps have
/// room for.
void EclatSearcher::search(BitmapNode& node, const Bitmap& rows) {
  constexpr Index least_to_squeeze = 8;
  constexpr Index least_shared_work = 1 << 12;
  // The rarest item has the most others to add, and the fewest baskets to add them in.
  std::ranges::sort(std::span(node.items.data(), node.branches), std::greater{}, &Bitmap::count);
  if (look_ahead(node)) return;
  const bool repays_sharing =
      node.branches > 5 && node.branches * node.branches * (node.words + 16) > least_shared_work;
  if (repays_sharing && tasks_.wants_work()) {
    BitmapNode owned;
    if (rows.words != nullptr) squeeze(node, rows, owned);
    return tasks_.offer(std::make_shared<SearchTask>(path_, std::move(rows.words != nullptr ? owned : node)));
  }
  const bool is_sparse =
      rows.words != nullptr && node.branches >= least_to_squeeze && 2 * bitmap_words(rows.count) <= node.words;
  if (is_sparse) squeeze(node, rows, frame().squeezed);
  const BitmapNode& searched = is_sparse ? frame().squeezed : node;
  for (Index branch = 0; branch < searched.branches; ++branch) explore_branch(searched, branch);
}

/// Tries all the branches at once. If they are frequent together, no other itemset below can be maximal, and it returns
/// true. Where all itemsets are wanted, those that are frequent together show early that there are too many.
bool EclatSearcher::look_ahead(const BitmapNode& node) {
  constexpr Index min_branches = 20;
  if (constraints_.kind == Kind::closed || (constraints_.kind == Kind::all && node.branches < min_branches))
    return false;
  Bits* room = ahead_.reuse(budget_, node.words, search_purpose);
  // A failure comes soonest from the rarest, and the most succeed from the other end.
  const auto nth = [&](Index number) { return constraints_.kind == Kind::all ? number : node.branches - 1 - number; };
  Bitmap common = node.items[nth(0)];
  Index together = 1;
  for (; together < node.branches; ++together) {
    const Bitmaps next = node.part(nth(together), nth(together) + 1);
    if (kernels_.intersect(common.words, next, constraints_.min_count, room, &common) == 0) break;
  }
  if (constraints_.kind == Kind::all) job_.collector.expect(length(), std::ssize(path_.implied) + together);
  if (constraints_.kind == Kind::all || together < node.branches) return false;
  if (kernels_.any_shares(common.words, node.part(node.branches, node.items.size()), constraints_.min_count))
    return true;
  for (Index branch = 0; branch < node.branches; ++branch) path_.implied.push_back(node.items[branch].item);
  report(common.count);
  return true;
}

/// Copies a node without the baskets that it lacks, or the guards that are no longer frequent.
void EclatSearcher::squeeze(const BitmapNode& node, const Bitmap& rows, BitmapNode& into) {
  into.branches = node.branches;
  into.words = bitmap_words(rows.count);
  Bitmap* items = into.items.reuse(budget_, node.items.size(), search_purpose);
  Bits* room = into.memory.reuse(budget_, node.items.size() * into.words, search_purpose);
  Index kept = 0;
  for (Index item = 0; item < node.items.size(); ++item) {
    if (item >= node.branches && !kernels_.any_shares(rows.words, node.part(item, item + 1), constraints_.min_count))
      continue;
    Bits* words = room + kept * into.words;
    kernels_.squeeze(rows.words, node.items[item].words, node.words, words, into.words);
    items[kept++] = {words, node.items[item].count, node.items[item].item};
  }
  into.items.resize(budget_, kept, search_purpose);
}

}  // namespace orefold::itemsets
