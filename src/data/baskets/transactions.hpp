#pragma once

#include <functional>
#include <optional>
#include <span>

#include "core/files.hpp"
#include "core/memory.hpp"
#include "data/baskets/vocabulary.hpp"

namespace orefold {

/// Brings together the rows of each transaction, wherever they lie. Rows go to one of many parts by their transaction,
/// and to disk if need be, so that only a part has to fit in memory.
class Transactions {
 public:
  explicit Transactions(const Budget& budget) : budget_(budget), allowance_(budget.limit() / 8) {}

  void add(std::string_view transaction, Item item);

  /// Call it every so many rows.
  void keep_within_limit();

  /// Calls `use(starts, items)` on the baskets of one part after another.
  void drain(const std::function<void(std::span<const Index>, std::span<const Item>)>& use);

 private:
  /// Rows, as an item and the length of their transaction, which follows unless it is that of the row before.
  struct Part {
    std::string rows;
    std::vector<std::pair<Index, Index>> on_disk;  // Offsets and sizes.
  };

  void spill();
  std::string take_rows(Part& part);

  Budget budget_;
  Index allowance_;
  Reservation memory_;
  std::vector<Part> parts_{256};
  Part* current_ = nullptr;
  std::string current_transaction_;
  std::optional<TemporaryFile> file_;
  Index file_bytes_ = 0;
};

}  // namespace orefold
