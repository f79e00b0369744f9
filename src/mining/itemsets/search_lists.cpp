// A branch's baskets are first copied end to end, so that no later loop has to guess where one ends.

#include <ranges>

#include "kernels/keyed/cpu_blocks.hpp"
#include "mining/itemsets/searcher.hpp"

namespace orefold::itemsets {

using keyed::for_each_read;

void EclatSearcher::explore_branch(const ListNode& node, Index branch) {
  const ListNode::ItemOccurrences& own = node.items[branch];
  const ScopedItem choice(path_, own.code);
  if (!has_guards() && (branch == 0 || length() == constraints_.max_length)) return report(own.count);
  gather_entries(node, static_cast<Item>(branch));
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
  if (!report_if_wanted(own.count, kept > 0) || branches == 0) return;
  if (!has_guards() && (branches == 1 || length() + 1 == constraints_.max_length)) {
    for (const Partner& partner : partners_) {
      const ScopedItem last(path_, node.items[partner.item].code);
      report(partner.count);
    }
    return;
  }
  const Index baskets = keep_partners();
  if (suits_bitmaps(std::max<Index>(baskets, 1), branches, std::min(entries, entries_.size()))) {
    search_as_bitmaps(node, baskets, branches);
  } else {
    search_as_lists(node, baskets, branches);
  }
}

/// Copies the items of a branch's baskets to `entries_`. Items that the node lacks become the number after its last.
void EclatSearcher::gather_entries(const ListNode& node, Item branch) {
  const ListNode::ItemOccurrences& own = node.items[branch];
  const auto bound = static_cast<Item>(has_guards() ? node.items.size() : 0);
  GatherState job{node.baskets.starts,
                  node.baskets.indices,
                  node.occurrences.data() + own.first,
                  0,
                  own.last - own.first,
                  branch,
                  bound,
                  nullptr,
                  nullptr,
                  0,
                  0};
  entries_.resize(budget_, 0, search_purpose);
  owners_.resize(budget_, 0, search_purpose);
  for (Index room = 8 * job.last + 256; job.next < job.last; room += room / 2) {
    entries_.resize(budget_, room, search_purpose);
    owners_.resize(budget_, room, search_purpose);
    job.partners = entries_.data();
    job.owners = owners_.data();
    job.room = room;
    kernels_.gather_partners(job);
  }
  entries_.resize(budget_, job.size, search_purpose);
  count_work(4 * job.size);
}

/// Lists the items that are frequent in a branch, in the order of their numbers.
void EclatSearcher::find_partners(const ListNode& node, Item branch) {
  if (const Index size = node.items.size() + 1; of_item_.size() < size) {
    std::fill_n(of_item_.reuse(budget_, size, search_purpose), size, 0);
  }
  partners_.clear();
  const Item last = has_guards() ? static_cast<Item>(node.items.size() + 1) : branch;
  if (branch < node.paired) {
    const Level& pairs = *node.pairs;
    const auto rarer = [&](Index row) { return pairs[row][0]; };
    for (const Index row : std::ranges::equal_range(std::views::iota(Index{0}, pairs.size()), branch, {}, rarer)) {
      partners_.push_back({pairs[row][1], static_cast<std::uint32_t>(pairs.counts[row])});
    }
    if (has_guards()) count_partners(branch, last);
  } else {
    count_partners(0, last);
  }
  if (!has_guards()) return;
  std::erase_if(partners_, [&](const Partner& partner) { return partner.item == branch || partner.item == last - 1; });
}

/// Adds the frequent entries from `first` on to the partners. All entries are below `last`.
void EclatSearcher::count_partners(Item first, Item last) {
  std::uint32_t* counts = of_item_.data();
  const auto least = static_cast<std::uint32_t>(constraints_.min_count);
  const auto entry = [entries = entries_.data()](Index place) { return entries[place]; };
  for_each_read(0, entries_.size(), entry, [=](Index /*place*/, Index item) { ++counts[item]; });
  const auto collect = [&](Index item) {
    if (counts[item] >= least && item >= first) [[unlikely]]
      partners_.push_back({static_cast<Item>(item), counts[item]});
  };
  if (last <= 4 * entries_.size()) {
    for (Item item = first; item < last; ++item) collect(item);
    std::fill_n(counts, last, 0);
    return;
  }
  const Index known = std::ssize(partners_);
  for_each_read(0, entries_.size(), entry, [&](Index /*place*/, Index item) {
    collect(item);
    counts[item] = 0;
  });
  std::ranges::sort(partners_ | std::views::drop(known), {}, &Partner::item);
}

/// Leaves only the partners among the entries, and renumbers them and their baskets. Returns the number of baskets.
Index EclatSearcher::keep_partners() {
  std::uint32_t* numbers = of_item_.data();
  Item* entries = entries_.data();
  std::uint32_t* owners = owners_.data();
  for (std::uint32_t number = 0; const Partner& partner : partners_) numbers[partner.item] = ++number;
  Index size = 0;
  const auto number_of = [=](Index place) { return numbers[entries[place]]; };
  for_each_read(0, entries_.size(), number_of, [&](Index place, Index number) {
    entries[size] = static_cast<Item>(number - 1);
    owners[size] = owners[place];
    size += number != 0 ? 1 : 0;
  });
  for (const Partner& partner : partners_) numbers[partner.item] = 0;

  // A basket with one partner adds to no longer itemset. It is kept if there are guards, as one might otherwise seem to
  // cover all the baskets.
  constexpr std::uint32_t nobody = UINT32_MAX;
  owners[size] = nobody;
  const Index keeps_all = has_guards() ? 1 : 0;
  const auto ends_basket = [=](Index place) { return owners[place] != owners[place + 1]; };
  Index kept = 0;
  Index baskets = 0;
  Index follows = 0;
  for_each_read(0, size, ends_basket, [&](Index place, Index ends) {
    const Index is_kept = keeps_all | follows | (ends ^ 1);
    entries[kept] = entries[place];
    owners[kept] = static_cast<std::uint32_t>(baskets);
    kept += is_kept;
    baskets += is_kept & ends;
    follows = ends ^ 1;
  });
  entries_.resize(budget_, kept, search_purpose);
  return baskets;
}

void EclatSearcher::search_as_bitmaps(const ListNode& node, Index baskets, Index branches) {
  const Index size = std::ssize(partners_);
  const Index words = bitmap_words(baskets);
  BitmapNode& child = frame().bitmaps;
  child.branches = branches;
  child.words = words;
  Bitmap* items = child.items.reuse(budget_, size, search_purpose);
  Bits* memory = child.memory.reuse(budget_, size * words, search_purpose);
  std::fill_n(memory, size * words, 0);
  for (Index number = 0; number < size; ++number) {
    items[number] = {memory + number * words, partners_[number].count, node.items[partners_[number].item].code};
  }
  const auto bit_of = [&](Index place) { return 64 * words * entries_[place] + owners_[place]; };
  for_each_read(0, entries_.size(), bit_of,
                [=](Index /*place*/, Index bit) { memory[bit >> 6] |= Bits{1} << (bit & 63); });
  search(child, {nullptr, static_cast<std::uint32_t>(baskets), 0});
}

void EclatSearcher::search_as_lists(const ListNode& node, Index baskets, Index branches) {
  constexpr Index least_shared_entries = 1 << 11;
  const Index size = entries_.size();
  ListNode& child = frame().lists;
  child.branches = branches;
  ListNode::ItemOccurrences* columns = child.items.reuse(budget_, std::ssize(partners_), search_purpose);
  Index room = 0;
  for (Index number = 0; const auto [item, count] : partners_) {
    columns[number++] = {node.items[item].code, count, room, room};
    room += count;
  }
  Index* starts = child.own_starts.reuse(budget_, baskets + 1, search_purpose);
  Item* items = child.own_items.reuse(budget_, size + GatherState::overrun, search_purpose);
  std::uint32_t* occurrences = child.occurrences.reuse(budget_, room, search_purpose);
  std::copy_n(entries_.data(), size, items);
  child.baskets = {starts, items, baskets};
  starts[0] = 0;
  const auto both = [&](Index place) { return Index{items[place]} << 32 | owners_[place]; };
  for_each_read(0, size, both, [=](Index place, Index item_and_owner) {
    const auto owner = static_cast<std::uint32_t>(item_and_owner);
    starts[owner + Index{1}] = place + 1;
    occurrences[columns[item_and_owner >> 32].last++] = owner;
  });
  if (size >= least_shared_entries && tasks_.wants_work()) {
    return tasks_.offer(std::make_shared<SearchTask>(path_, std::move(child)));
  }
  for (Index next = 0; next < branches; ++next) explore_branch(child, next);
}

}  // namespace orefold::itemsets
