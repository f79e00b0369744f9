#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/archive.hpp"
#include "kernels/keyed_row.hpp"

namespace orefold {

/// A top-k list that keeps the rows with the lowest keys. The lower row number wins a tie.
class TopRows {
 public:
  explicit TopRows(Index capacity) : capacity_(capacity) {}

  Index capacity() const { return capacity_; }
  bool is_empty() const { return entries_.empty(); }

  /// Only an entry that comes before the cutoff can still be kept.
  const KeyedRow& cutoff() const { return cutoff_; }

  void add(const KeyedRow& entry) {
    if (!(entry < cutoff_)) return;
    if (entries_.size() == entries_.capacity()) make_room();
    entries_.push_back(entry);
    if (std::ssize(entries_) > 2 * capacity_) trim();
  }

  /// Drops the surplus, which makes `cutoff` as tight as it can be.
  void trim();

  /// Returns the rows, lowest key first.
  std::vector<Index> rows() const;

  /// Writes the rows with their keys, lowest first and padded with `no_entry`. It leaves this list empty.
  void write_sorted(std::span<KeyedRow> list);

  void merge(const TopRows& other);
  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);

 private:
  void make_room();

  Index capacity_;
  KeyedRow cutoff_{never, 0};
  std::vector<KeyedRow> entries_;
};

}  // namespace orefold
