#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/files.hpp"
#include "core/memory.hpp"
#include "data/baskets/vocabulary.hpp"

namespace orefold {

/// Groups rows by their transaction, wherever they lie in the input. Rows are hash-partitioned by transaction and
/// spilled if need be, so that only one partition has to fit in memory.
class TransactionGrouper {
 public:
  explicit TransactionGrouper(const Budget& budget) : budget_(budget), allowance_(budget.limit() / 8) {}

  void add(std::string_view transaction, Item item);

  /// Spills the rows if they take too much memory. Call it at regular intervals.
  void keep_within_limit();

  /// Calls `use(starts, items)` on the baskets of one partition after another.
  void drain(const std::function<void(std::span<const Index>, std::span<const Item>)>& use);

 private:
  /// Holds one partition's rows. Each row is a RowHead and then its transaction, which is left out if it is that of the
  /// row before.
  struct Partition {
    std::string rows;
    std::vector<std::pair<Index, Index>> on_disk;  // Each pair is an offset and a size in the file.
  };

  void spill();
  std::string take_rows(Partition& partition);

  Budget budget_;
  Index allowance_;
  Reservation memory_;
  std::vector<Partition> partitions_{256};
  Partition* current_ = nullptr;
  std::string current_transaction_;
  std::optional<TemporaryFile> file_;
  Index file_bytes_ = 0;
};

}  // namespace orefold
