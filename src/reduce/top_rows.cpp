#include "reduce/top_rows.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "orefold/error.hpp"

namespace orefold {

namespace {

/// Puts at least the lowest `wanted` first, in order. A bucket sort by key leaves few to compare.
std::vector<KeyedRow> lowest_first(std::vector<KeyedRow> entries, Index wanted) {
  constexpr Index least_bucketed = 64;
  const Index buckets = std::ssize(entries);
  double least = 0;
  double scale = 0;
  if (buckets >= least_bucketed) {
    const auto [lowest, highest] = std::ranges::minmax(entries, {}, &KeyedRow::key);
    least = lowest.key;
    scale = static_cast<double>(buckets - 1) / (highest.key - least);
  }
  if (!(scale > 0 && scale < never)) {
    std::sort(entries.begin(), entries.end());
    return entries;
  }
  const auto bucket_of = [=](const KeyedRow& entry) { return static_cast<Index>((entry.key - least) * scale); };
  std::vector<Index> ends(buckets + 1);
  for (const KeyedRow& entry : entries) ++ends[bucket_of(entry) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  std::vector<KeyedRow> bucketed(entries.size());
  for (const KeyedRow& entry : entries) bucketed[ends[bucket_of(entry)]++] = entry;
  for (Index bucket = 0, first = 0; first < std::min(wanted, buckets); first = ends[bucket++]) {
    if (ends[bucket] - first > 1) std::sort(bucketed.begin() + first, bucketed.begin() + ends[bucket]);
  }
  return bucketed;
}

}  // namespace

void TopRows::make_room() {
  // Each move of a long list touches fresh pages, so there are few.
  entries_.reserve(std::min(2 * capacity_ + 1, 32 + 32 * std::ssize(entries_)));
}

void TopRows::trim() {
  if (std::ssize(entries_) <= capacity_) return;
  std::nth_element(entries_.begin(), entries_.begin() + capacity_, entries_.end());
  cutoff_ = entries_[capacity_];
  entries_.resize(capacity_);
}

std::vector<Index> TopRows::rows() const {
  std::vector<KeyedRow> sorted(std::min(capacity_, std::ssize(entries_)));
  std::partial_sort_copy(entries_.begin(), entries_.end(), sorted.begin(), sorted.end());
  std::vector<Index> rows(sorted.size());
  std::ranges::transform(sorted, rows.begin(), &KeyedRow::row);
  return rows;
}

void TopRows::write_sorted(std::span<KeyedRow> list) {
  const Index count = std::min(capacity_, std::ssize(entries_));
  const std::vector<KeyedRow> sorted = lowest_first(std::exchange(entries_, {}), count);
  std::fill(std::copy_n(sorted.begin(), count, list.begin()), list.end(), no_entry());
}

void TopRows::merge(const TopRows& other) {
  for (const KeyedRow& entry : other.entries_) add(entry);
}

void TopRows::save(Archive& archive, const std::string& name) const {
  std::vector<double> keys;
  std::vector<Index> rows;
  for (const KeyedRow& entry : entries_) {
    keys.push_back(entry.key);
    rows.push_back(entry.row);
  }
  archive.put(name + ".keys", keys);
  archive.put(name + ".rows", rows);
}

void TopRows::load(const Archive& archive, const std::string& name) {
  const auto keys = archive.get<std::vector<double>>(name + ".keys");
  const auto rows = archive.get<std::vector<Index>>(name + ".rows");
  if (keys.size() != rows.size()) throw FormatError("The archive is damaged: keys and rows differ in number.");
  for (std::size_t index = 0; index < keys.size(); ++index) add({keys[index], rows[index]});
}

}  // namespace orefold
