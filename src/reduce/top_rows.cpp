#include "reduce/top_rows.hpp"

#include <algorithm>

#include "orefold/error.hpp"

namespace orefold {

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
  trim();
  std::sort(entries_.begin(), entries_.end());
  std::fill(std::ranges::copy(entries_, list.begin()).out, list.end(), no_entry());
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
