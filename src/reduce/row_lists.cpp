#include "reduce/row_lists.hpp"

#include <algorithm>
#include <numeric>

#include "orefold/error.hpp"

namespace orefold {

void RowLists::start(Context& context, int workers) {
  budget_ = context.budget(host);
  parts_.resize(workers);
}

void RowLists::offer(int worker, Index list, std::span<const KeyedRow> entries) {
  constexpr Index least_chunk = 256;
  constexpr Index longest_chunk = Index{1} << 17;
  Part& part = parts_[worker];
  for (const KeyedRow& row : entries) {
    if (part.chunks.empty() || part.used == part.chunks.back().size()) {
      part.chunks.emplace_back(budget_.value(), std::clamp(2 * part.used, least_chunk, longest_chunk), name_);
      part.used = 0;
    }
    part.chunks.back()[part.used++] = {list, row};
  }
}

template <class Use>
void RowLists::for_entries(const Use& use) const {
  for (const Part& part : parts_) {
    for (const HostArray<Entry>& chunk : part.chunks)
      std::for_each_n(chunk.begin(), &chunk == &part.chunks.back() ? part.used : chunk.size(), use);
  }
}

RowLists::Sorted RowLists::take_sorted(Context& context, bool by_key) {
  Sorted sorted{std::vector<Index>(count_ + 1), {}};
  for_entries([&](const Entry& entry) { ++sorted.starts[entry.list]; });
  std::partial_sum(sorted.starts.begin(), sorted.starts.end(), sorted.starts.begin());
  sorted.rows = HostArray<KeyedRow>(context.budget(host), sorted.starts.back(), name_);
  for_entries([&](const Entry& entry) { sorted.rows[--sorted.starts[entry.list]] = entry.row; });
  parts_.clear();
  context.for_ranges(count_, 400 * (1 + sorted.rows.size() / (count_ + 1)), [&](Index first, Index last) {
    for (Index list = first; list < last; ++list) {
      const std::span own(sorted.rows.begin() + sorted.starts[list], sorted.rows.begin() + sorted.starts[list + 1]);
      by_key ? std::ranges::sort(own, std::less{}) : std::ranges::sort(own, {}, &KeyedRow::row);
    }
  });
  return sorted;
}

void RowLists::merge(Context& /*context*/, AnyGroup& other) {
  std::vector<Part> theirs = std::exchange(dynamic_cast<RowLists&>(other).parts_, {});
  std::ranges::move(theirs, std::back_inserter(parts_));
}

void RowLists::save(Archive& archive, const std::string& name) const {
  std::vector<Index> words;
  for_entries([&](const Entry& entry) {
    words.insert(words.end(), {entry.list, bits_as<Index>(entry.row.key), entry.row.row});
  });
  archive.put(name, words);
}

void RowLists::load(Context& context, const Archive& archive, const std::string& name) {
  const auto words = archive.get<std::vector<Index>>(name);
  start(context, 1);
  for (std::size_t at = 0; at + 3 <= words.size(); at += 3) {
    if (words[at] < 0 || words[at] >= count_) throw FormatError("The archive is damaged: it names no list.");
    const KeyedRow row{bits_as<double>(words[at + 1]), words[at + 2]};
    offer(0, words[at], {&row, 1});
  }
}

}  // namespace orefold
