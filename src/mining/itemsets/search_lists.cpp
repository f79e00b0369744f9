#include <bit>
#include <ranges>

#include "mining/itemsets/searcher.hpp"

namespace orefold::itemsets {
namespace {

/// Calls `use(item)` for the other items of each basket that has `branch`, and then `done()`. Those after it are taken
/// only `with_guards`.
template <class Use, class Done>
void for_partners(const ListNode& node, Item branch, bool with_guards, const Use& use, const Done& done) {
  constexpr Index lead = 8;
  const auto [code, count, first, last] = node.items[branch];
  const std::uint32_t* occurrences = node.occurrences.data();
  const BasketRows baskets = node.baskets;
  const auto bound = static_cast<Item>(node.items.size());
  for (Index next = first; next < last; ++next) {
    if (next + 2 * lead < last) {
      __builtin_prefetch(baskets.starts + occurrences[next + 2 * lead]);
      __builtin_prefetch(baskets.begin(occurrences[next + lead]));
      __builtin_prefetch(baskets.begin(occurrences[next + lead]) + 8);
    }
    const Item* item = baskets.begin(occurrences[next]);
    for (; *item != branch; ++item) use(*item);
    if (with_guards) {
      const Item* end = baskets.begin(occurrences[next] + Index{1});
      for (++item; item < end && *item < bound; ++item) use(*item);
    }
    done();
  }
}

}  // namespace

void Searcher::take(const ListNode& node, Index branch) {
  const ListNode::Column& own = node.items[branch];
  const Choice choice(path_, own.code);
  if (!has_guards() && (branch == 0 || length() == goal_.max_length)) return report(own.count);
  find_partners(node, static_cast<Item>(branch));
  Index branches = 0;
  Index entries = 0;
  std::size_t kept = 0;
  for (const Partner& partner : partners_) {
    if (partner.count == own.count) {
      if (partner.item > branch) return;  // A guard covers it.
      path_.implied.push_back(node.items[partner.item].code);
      continue;
    }
    branches += partner.item < branch ? 1 : 0;
    entries += partner.item < branch ? partner.count : 0;
    partners_[kept++] = partner;
  }
  partners_.resize(kept);
  if (!settle(own.count, kept > 0) || branches == 0) return;
  if (!has_guards() && (branches == 1 || length() + 1 == goal_.max_length)) {
    for (const Partner& partner : partners_) {
      const Choice last(path_, node.items[partner.item].code);
      report(partner.count);
    }
  } else if (suits_bitmaps(own.last - own.first, branches, entries)) {
    search_as_bitmaps(node, static_cast<Item>(branch), branches);
  } else {
    search_as_lists(node, static_cast<Item>(branch), branches);
  }
}

/// Lists them in the order of their numbers.
void Searcher::find_partners(const ListNode& node, Item branch) {
  if (counts_.size() < node.items.size()) {
    std::fill_n(counts_.reuse(budget_, node.items.size(), search_purpose), node.items.size(), 0);
    std::fill_n(numbers_.reuse(budget_, node.items.size(), search_purpose), node.items.size(), 0);
    std::fill_n(rows_of_.reuse(budget_, node.items.size(), search_purpose), node.items.size(), 0);
  }
  partners_.clear();
  const bool is_paired = branch < node.paired;
  if (is_paired) {
    const Level& pairs = *node.pairs;
    const auto rarer = [&](Index row) { return pairs[row][0]; };
    for (const Index row : std::ranges::equal_range(std::views::iota(Index{0}, pairs.size()), branch, {}, rarer)) {
      partners_.push_back({pairs[row][1], static_cast<std::uint32_t>(pairs.counts[row])});
    }
  }
  if (!is_paired || has_guards()) count_partners(node, branch, !is_paired);
}

void Searcher::count_partners(const ListNode& node, Item branch, bool counts_branches) {
  std::uint32_t* counts = counts_.data();
  const auto least = static_cast<std::uint32_t>(goal_.min_count);
  const Index known = std::ssize(partners_);
  Index seen = 0;
  const auto count = [&](Item item) {
    ++seen;
    if (++counts[item] == least && (counts_branches || item > branch)) [[unlikely]]
      partners_.push_back({item, 0});
  };
  for_partners(node, branch, has_guards(), count, [] {});
  const std::span found = std::span(partners_).subspan(known);
  for (Partner& partner : found) partner.count = counts[partner.item];
  std::ranges::sort(found, {}, &Partner::item);
  if (const Index range = has_guards() ? node.items.size() : branch; range <= 32 * seen) {
    std::fill_n(counts, range, 0);
  } else {
    for_partners(node, branch, has_guards(), [&](Item item) { counts[item] = 0; }, [] {});
  }
  spend(seen);
}

void Searcher::search_as_bitmaps(const ListNode& node, Item branch, Index branches) {
  const Index baskets = node.items[branch].last - node.items[branch].first;
  const Index size = std::ssize(partners_);
  BitmapNode& child = frame().bitmaps;
  child.branches = branches;
  child.words = bitmap_words(baskets);
  Bitmap* items = child.items.reuse(budget_, size, search_purpose);
  Bits* memory = child.memory.reuse(budget_, size * child.words, search_purpose);
  Bits* rows_of = rows_of_.data();
  for (Index number = 0; number < size; ++number) {
    const auto [item, count] = partners_[number];
    items[number] = {memory + number * child.words, count, node.items[item].code};
    rows_of[item] = 0;
  }
  Index word = 0;
  const auto flush = [&] {
    for (Index number = 0; number < size; ++number) {
      memory[number * child.words + word] = std::exchange(rows_of[partners_[number].item], 0);
    }
    ++word;
  };
  Bits bit = 1;
  const auto next_basket = [&] {
    bit = std::rotl(bit, 1);
    if (bit == 1) flush();
  };
  for_partners(node, branch, size > branches, [&](Item item) { rows_of[item] |= bit; }, next_basket);
  while (word < child.words) flush();
  spend(8 * baskets);
  search(child, {nullptr, static_cast<std::uint32_t>(baskets), 0});
}

void Searcher::fill_lists(const ListNode& node, Item branch, ListNode& child) {
  const Index size = std::ssize(partners_);
  ListNode::Column* columns = child.items.reuse(budget_, size, search_purpose);
  Index entries = 0;
  Index branch_entries = 0;
  for (Item number = 0; number < size; ++number) {
    const auto [item, count] = partners_[number];
    columns[number] = {node.items[item].code, count, entries, entries};
    numbers_[item] = number + 1;
    entries += count;
    if (number < child.branches) branch_entries = entries;
  }
  Index* starts = child.own_starts.reuse(budget_, entries / 2 + 2, search_purpose);
  Item* items = child.own_items.reuse(budget_, entries + 1, search_purpose);
  const Item* numbers = numbers_.data();
  Index rows = 0;
  Index start = 0;
  Index end = 0;
  const auto keep = [&](Item item) {
    items[end] = numbers[item] - 1;
    end += numbers[item] != 0 ? 1 : 0;
  };
  const auto next_basket = [&] {
    starts[rows] = start;
    const bool is_kept = end - start > 1;
    rows += is_kept ? 1 : 0;
    start = end = is_kept ? end : start;
  };
  for_partners(node, branch, size > child.branches, keep, next_basket);
  starts[rows] = start;
  child.baskets = {starts, items, rows};
  for (const Partner& partner : partners_) numbers_[partner.item] = 0;
  child.occurrences.reuse(budget_, branch_entries, search_purpose);
}

void Searcher::search_as_lists(const ListNode& node, Item branch, Index branches) {
  constexpr Index least_shared_entries = 1 << 11;
  ListNode& child = frame().lists;
  child.branches = branches;
  fill_lists(node, branch, child);
  for (Index row = 0; row < child.baskets.count; ++row) {
    // Without guards, a basket's first item has no partner.
    for (const Item item : child.baskets[row].subspan(has_guards() ? 0 : 1)) {
      if (item < branches) child.occurrences[child.items[item].last++] = static_cast<std::uint32_t>(row);
    }
  }
  spend(4 * child.baskets.entries());
  if (child.baskets.entries() >= least_shared_entries && forks_.are_wanted()) {
    return forks_.offer(std::make_shared<Fork>(path_, std::move(child)));
  }
  for (Index next = 0; next < branches; ++next) take(child, next);
}

}  // namespace orefold::itemsets
