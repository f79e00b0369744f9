#include "data/baskets/transactions.hpp"

#include <cstring>
#include <numeric>

namespace orefold {
namespace {

/// Starts a stored row. `length` is that of the transaction which follows, or `same_transaction`.
struct RowHead {
  static constexpr std::int32_t same_transaction = -1;

  Item item;
  std::int32_t length;
};

}  // namespace

void TransactionGrouper::add(std::string_view transaction, Item item) {
  const bool is_same = current_ != nullptr && transaction == current_transaction_;
  if (!is_same) {
    // The partition takes the hash's middle bits, because an Interner uses the lowest and the highest.
    current_ = &partitions_[(std::hash<std::string_view>{}(transaction) >> 32) % partitions_.size()];
    current_transaction_ = transaction;
  }
  const RowHead head{item, is_same ? RowHead::same_transaction : static_cast<std::int32_t>(transaction.size())};
  current_->rows.append(reinterpret_cast<const char*>(&head), sizeof head);
  if (!is_same) current_->rows += transaction;
}

void TransactionGrouper::keep_within_limit() {
  Index bytes = 0;
  for (const Partition& partition : partitions_) bytes += static_cast<Index>(partition.rows.capacity());
  memory_ = {};
  if (bytes > std::min(allowance_, budget_.available() / 2)) return spill();
  memory_ = budget_.reserve(bytes, "the rows of transactions");
}

void TransactionGrouper::spill() {
  if (!file_) file_.emplace();
  for (Partition& partition : partitions_) {
    const Index bytes = std::ssize(partition.rows);
    file_->write(file_bytes_, partition.rows.data(), bytes);
    partition.on_disk.emplace_back(std::exchange(file_bytes_, file_bytes_ + bytes), bytes);
    std::string().swap(partition.rows);
  }
}

std::string TransactionGrouper::take_rows(Partition& partition) {
  Index bytes = std::ssize(partition.rows);
  for (const auto& [offset, size] : partition.on_disk) bytes += size;
  // The memory is for the rows, their transactions and the baskets.
  budget_.require(5 * static_cast<double>(bytes), "a part of the transactions");
  std::string rows(bytes, '\0');
  char* next = rows.data();
  for (const auto& [offset, size] : partition.on_disk) file_->read(offset, std::exchange(next, next + size), size);
  partition.rows.copy(next, partition.rows.size());
  partition = {};
  return rows;
}

void TransactionGrouper::drain(const std::function<void(std::span<const Index>, std::span<const Item>)>& use) {
  for (Partition& partition : partitions_) {
    const std::string rows = take_rows(partition);
    Interner transactions;
    std::vector<std::pair<Index, Item>> entries;
    // The offsets are shifted by two, so that filling the baskets leaves each in its place.
    std::vector<Index> starts(2);
    Index basket = 0;
    for (const char* next = rows.data(); next < rows.data() + rows.size();) {
      RowHead head{};
      std::memcpy(&head, std::exchange(next, next + sizeof head), sizeof head);
      if (head.length != RowHead::same_transaction) {
        basket = transactions.number_of({next, static_cast<std::size_t>(head.length)});
        starts.resize(transactions.texts().size() + 2);
        next += head.length;
      }
      entries.emplace_back(basket, head.item);
      ++starts[basket + 2];
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    std::vector<Item> items(entries.size());
    for (const auto& [owner, item] : entries) items[starts[owner + 1]++] = item;
    use(std::span(starts).first(starts.size() - 1), items);
  }
}

}  // namespace orefold
