#include "mining/itemsets/eclat.hpp"

#include <numeric>

#include "core/message.hpp"
#include "mining/itemsets/pairs.hpp"
#include "mining/itemsets/searcher.hpp"

namespace orefold::itemsets {
namespace {

Index entries_of(const Vocabulary& vocabulary, Item codes) {
  return std::accumulate(vocabulary.counts.begin(), vocabulary.counts.begin() + codes, Index{0});
}

/// Returns the frequent items of a basket, which are those below `codes`.
ItemSpan up_to(ItemSpan basket, Item codes) {
  while (!basket.empty() && basket.back() >= codes) basket = basket.first(basket.size() - 1);
  return basket;
}

BitmapNode bitmap_root(const MiningJob& job, const Entries& baskets, Item codes) {
  const Index words = bitmap_words(baskets.rows);
  BitmapNode root{codes, words, {job.budget(), codes, search_purpose}, {job.budget(), codes * words, search_purpose}};
  for (Item code = 0; code < codes; ++code) {
    root.items[code] = {&root.memory[code * words], static_cast<std::uint32_t>(job.vocabulary.counts[code]), code};
  }
  job.context().for_ranges(words, codes + 4 * job.entries / words, [&](Index first, Index last) {
    std::vector<Bits> rows_of(codes);
    for (Index word = first; word < last; ++word) {
      for (Index row = 64 * word; row < std::min(64 * word + 64, baskets.rows); ++row) {
        for (const Item code : up_to(baskets[row], codes)) rows_of[code] |= Bits{1} << row % 64;
      }
      for (Item code = 0; code < codes; ++code) root.memory[code * words + word] = std::exchange(rows_of[code], 0);
    }
  });
  return root;
}

ListNode list_root(const MiningJob& job, const Entries& baskets, Item codes) {
  const Index entries = entries_of(job.vocabulary, codes);
  const Index shares =
      std::clamp<Index>(entries / (16 * Index{codes} + 50'000), 1, 4 * job.context().threads() + (entries >> 24));
  const HostArray<Index> cursors(job.budget(), shares * codes, search_purpose);
  std::ranges::fill(cursors, 0);
  // Without guards, a basket's first item has no partner.
  const std::size_t skipped = job.constraints.kind == Kind::all ? 1 : 0;
  const auto for_entries = [&](const auto& use) {
    job.collector.run(shares, [&](Index share, int /*worker*/) {
      Index* own = &cursors[share * codes];
      for (Index row = baskets.rows * share / shares; row < baskets.rows * (share + 1) / shares; ++row) {
        const ItemSpan basket = up_to(baskets[row], codes);
        if (basket.size() < 2) continue;
        for (const Item code : basket.subspan(skipped)) use(own[code]++, row);
      }
    });
  };
  for_entries([](Index /*place*/, Index /*row*/) {});
  ListNode root{codes, {job.budget(), codes, search_purpose}, baskets};
  Index next = 0;
  for (Item code = 0; code < codes; ++code) {
    const Index first = next;
    for (Index share = 0; share < shares; ++share) next += std::exchange(cursors[share * codes + code], next);
    root.items[code] = {code, static_cast<std::uint32_t>(job.vocabulary.counts[code]), first, next};
  }
  root.occurrences = {job.budget(), next, search_purpose};
  for_entries(
      [out = root.occurrences.data()](Index place, Index row) { out[place] = static_cast<std::uint32_t>(row); });
  return root;
}

}  // namespace

Index eclat_bytes(const BasketStore& baskets, Index min_count) {
  const Vocabulary& vocabulary = *baskets.vocabulary;
  return (baskets.is_on_disk() ? baskets.bytes() : 0) + 4 * entries_of(vocabulary, vocabulary.frequent(min_count));
}

void eclat(const MiningJob& job, const BasketStore& store) {
  constexpr Item most_paired = 2048;
  if (store.size() > UINT32_MAX) throw LimitError(message("eclat takes at most ", UINT32_MAX, " baskets."));
  const Item codes = job.vocabulary.frequent(job.constraints.min_count);
  if (codes == 0) return;
  job.context().begin_stage("Searching", 0);
  HostArray<Index> starts;
  HostArray<Item> items;
  if (store.is_on_disk()) {
    store.starts.read(0, store.starts.size(), starts.reuse(job.budget(), store.starts.size(), search_purpose));
    store.items.read(0, store.items.size(),
                     items.reuse(job.budget(), store.items.size() + GatherState::overrun, search_purpose));
  }
  const Entries baskets = store.is_on_disk() ? Entries{starts.data(), items.data(), store.size()}
                                             : Entries{store.starts.data(), store.items.data(), store.size()};

  TaskQueue tasks;
  Level pairs;
  const bool on_gpu = job.place != host;
  if (suits_bitmaps(baskets.rows, codes, entries_of(job.vocabulary, codes)) && !(on_gpu && codes <= most_paired)) {
    tasks.offer(std::make_shared<SearchTask>(SearchPath{}, bitmap_root(job, baskets, codes)));
  } else {
    const Item paired = on_gpu ? triangle_rows(job.vocabulary, std::min(codes, most_paired)) : 0;
    pairs = frequent_pairs(job, paired);
    ListNode root = list_root(job, baskets, codes);
    root.pairs = &pairs;
    root.paired = paired;
    tasks.offer(std::make_shared<SearchTask>(SearchPath{}, std::move(root)));
  }
  job.collector.run(job.context().threads(), [&](Index /*task*/, int worker) {
    EclatSearcher searcher(job, tasks, worker);
    tasks.serve([&](SearchTask& task) { searcher.explore(task); }, [&] { job.collector.checkpoint(worker); });
  });
}

}  // namespace orefold::itemsets
