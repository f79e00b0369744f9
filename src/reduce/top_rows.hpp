#pragma once

#include <limits>
#include <string>
#include <vector>

#include "core/archive.hpp"

namespace orefold {

struct KeyedRow {
  double key;
  Index row;

  OREFOLD_SHARED bool operator<(const KeyedRow& other) const {
    return key < other.key || (key == other.key && row < other.row);
  }
};

/// The key of a row that must not be chosen.
inline constexpr double never = std::numeric_limits<double>::infinity();

/// Keeps the rows with the lowest keys; the lower row number wins a tie.
class TopRows {
 public:
  explicit TopRows(Index capacity) : capacity_(capacity) {}

  Index capacity() const { return capacity_; }

  /// Only what comes before this can still be kept.
  const KeyedRow& cutoff() const { return cutoff_; }

  void add(const KeyedRow& entry) {
    if (!(entry < cutoff_)) return;
    entries_.push_back(entry);
    if (std::ssize(entries_) > 2 * capacity_) trim();
  }

  /// Drops the surplus, which makes `cutoff` as tight as it can be.
  void trim();

  /// Lowest key first.
  std::vector<Index> rows() const;

  void merge(const TopRows& other);
  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);

 private:
  Index capacity_;
  KeyedRow cutoff_{never, 0};
  std::vector<KeyedRow> entries_;
};

}  // namespace orefold
