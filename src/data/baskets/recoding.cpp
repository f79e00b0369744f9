#include "data/baskets/recoding.hpp"

#include <atomic>
#include <numeric>

#include "kernels/sort_distinct.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

/// Counts, for each code, the lower codes that share a basket with it. Each thread counts the most common codes
/// privately, and adds those counts to the totals at the end.
class PairTally {
 public:
  explicit PairTally(std::vector<Index>& totals) : totals_(totals), own_(std::min<std::size_t>(totals.size(), 4096)) {}
  PairTally(const PairTally&) = delete;
  PairTally& operator=(const PairTally&) = delete;
  ~PairTally() {
    for (std::size_t code = 0; code < own_.size(); ++code) std::atomic_ref(totals_[code]) += own_[code];
  }

  void add(std::span<const Item> basket) {
    for (Index lower = 1; lower < std::ssize(basket); ++lower) {
      if (basket[lower] < std::ssize(own_)) {
        own_[basket[lower]] += lower;
      } else {
        std::atomic_ref(totals_[basket[lower]]) += lower;
      }
    }
  }

 private:
  std::vector<Index>& totals_;
  std::vector<Index> own_;
};

std::string spelling_of(const ItemNames& names, Item name) {
  return names.are_text ? std::string(names.texts[name]) : std::to_string(names.integers[name]);
}

/// Returns the name in `whole` of each of the part's codes.
std::vector<Item> names_within(const ItemNames& whole, const Vocabulary& part) {
  std::vector<Item> names;
  names.reserve(part.name_of.size());
  for (const Item name : part.name_of) {
    names.push_back(whole.find(spelling_of(part.names, name)).value());
  }
  return names;
}

template <class T>
void keep_distinct(std::vector<T>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

ItemNames all_names(std::span<const Vocabulary> parts, bool may_be_integers) {
  ItemNames all;
  bool has_text = false;
  for (const Vocabulary& part : parts) {
    has_text = has_text || part.names.texts.size() > 0;
    all.integers.insert(all.integers.end(), part.names.integers.begin(), part.names.integers.end());
  }
  keep_distinct(all.integers);
  all.are_text = has_text || all.integers.empty();
  if (!has_text) return all;
  if (!all.integers.empty() && !may_be_integers) reject_mixed_items();
  std::vector<std::string> texts;
  for (const Vocabulary& part : parts) {
    for (const Item name : part.name_of) texts.push_back(spelling_of(part.names, name));
  }
  keep_distinct(texts);
  all.integers.clear();
  for (const std::string& text : texts) all.texts.push_back(text);
  return all;
}

}  // namespace

void assign_codes(Vocabulary& vocabulary, std::span<const Index> counts) {
  vocabulary.name_of.resize(counts.size());
  std::iota(vocabulary.name_of.begin(), vocabulary.name_of.end(), 0);
  std::ranges::sort(vocabulary.name_of, {}, [&](Item name) { return std::pair(-counts[name], name); });
  for (const Item name : vocabulary.name_of) vocabulary.counts.push_back(counts[name]);
}

void recode(Context& context, BasketStore& store, Vocabulary vocabulary, std::span<const Item> names) {
  std::vector<Item> code_of_name(vocabulary.name_of.size());
  for (Item code = 0; const Item name : vocabulary.name_of) code_of_name[name] = code++;
  std::vector<Item> code_of(names.size());
  std::ranges::transform(names, code_of.begin(), [&](Item name) { return code_of_name[name]; });
  vocabulary.pairs.assign(code_of_name.size(), 0);
  Budget& budget = context.budget(host);
  context.for_ranges(store.size(), 2 * store.bytes() / (store.size() + 1), [&](Index first, Index last) {
    EntryArrays::Scratch scratch;
    PairTally tally(vocabulary.pairs);
    store.arrays().visit(first, last - first, budget, scratch, [&](Index /*first*/, const Entries& baskets) {
      auto* items = const_cast<Item*>(baskets.indices);  // They lie in the store or in the scratch buffers.
      for (Index row = 0; row < baskets.rows; ++row) {
        sort_distinct(
            baskets[row], [codes = code_of.data()](Item number) { return codes[number]; }, items + baskets.first(row));
        tally.add(baskets[row]);
      }
      if (store.items.is_on_disk()) store.items.write(baskets.origin, baskets.count, items);
    });
  });
  store.vocabulary = std::make_shared<Vocabulary>(std::move(vocabulary));
}

void adopt(Context& context, BasketStore& store, Vocabulary whole) {
  const std::vector<Item> names = names_within(whole.names, *store.vocabulary);
  recode(context, store, std::move(whole), names);
}

Vocabulary united(std::span<const Vocabulary> parts, bool may_be_integers) {
  Vocabulary whole;
  whole.names = all_names(parts, may_be_integers);
  if (whole.names.size() > max_items) reject_too_many_items();
  std::vector<Index> counts(whole.names.size());
  for (const Vocabulary& part : parts) {
    for (Item code = 0; const Item name : names_within(whole.names, part)) counts[name] += part.counts[code++];
    whole.baskets += part.baskets;
    whole.empty_baskets += part.empty_baskets;
  }
  assign_codes(whole, counts);
  return whole;
}

void unite_with_ranks(Context& context, BasketStore& store, bool may_be_integers) {
  Ranks& ranks = context.ranks();
  if (ranks.size() == 1) return;
  Vocabulary so_far = *store.vocabulary;
  const auto save = [&] { return bytes_of_vocabulary(so_far); };
  const auto add_names = [&](const Bytes& later) {
    so_far = united(std::array{std::move(so_far), parse_vocabulary(later)}, may_be_integers);
  };
  adopt(context, store, parse_vocabulary(ranks.all_reduce(save, add_names)));
  so_far = *store.vocabulary;
  const auto add_pairs = [&](const Bytes& later) {
    std::ranges::transform(so_far.pairs, parse_vocabulary(later).pairs, so_far.pairs.begin(), std::plus{});
  };
  store.vocabulary = std::make_shared<Vocabulary>(parse_vocabulary(ranks.all_reduce(save, add_pairs)));
}

Bytes bytes_of_vocabulary(const Vocabulary& vocabulary) {
  Archive archive;
  archive.put("vocabulary", vocabulary);
  return archive.to_bytes();
}

Vocabulary parse_vocabulary(std::span<const std::byte> bytes) {
  return Archive::parse(bytes).get<Vocabulary>("vocabulary");
}

}  // namespace orefold
