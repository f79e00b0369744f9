#include "data/baskets/transactions.hpp"

#include <cstring>
#include <numeric>

namespace orefold {
namespace {

struct RowHead {
  static constexpr std::int32_t same_transaction = -1;

  Item item;
  std::int32_t length;
};

}  // namespace

void Transactions::add(std::string_view transaction, Item item) {
  const bool is_same = current_ != nullptr && transaction == current_transaction_;
  if (!is_same) {
    // An Interner goes by the lowest bits and by the highest.
    current_ = &parts_[(std::hash<std::string_view>{}(transaction) >> 32) % parts_.size()];
    current_transaction_ = transaction;
  }
  const RowHead head{item, is_same ? RowHead::same_transaction : static_cast<std::int32_t>(transaction.size())};
  current_->rows.append(reinterpret_cast<const char*>(&head), sizeof head);
  if (!is_same) current_->rows += transaction;
}

void Transactions::keep_within_limit() {
  Index bytes = 0;
  for (const Part& part : parts_) bytes += static_cast<Index>(part.rows.capacity());
  memory_ = {};
  if (bytes > std::min(allowance_, budget_.available() / 2)) return spill();
  memory_ = budget_.reserve(bytes, "the rows of transactions");
}

void Transactions::spill() {
  if (!file_) file_.emplace();
  for (Part& part : parts_) {
    const Index bytes = std::ssize(part.rows);
    file_->write(file_bytes_, part.rows.data(), bytes);
    part.on_disk.emplace_back(std::exchange(file_bytes_, file_bytes_ + bytes), bytes);
    std::string().swap(part.rows);
  }
}

std::string Transactions::take_rows(Part& part) {
  Index bytes = std::ssize(part.rows);
  for (const auto& [offset, size] : part.on_disk) bytes += size;
  // The rows, their transactions and the baskets.
  budget_.require(5 * static_cast<double>(bytes), "a part of the transactions");
  std::string rows(bytes, '\0');
  char* next = rows.data();
  for (const auto& [offset, size] : part.on_disk) file_->read(offset, std::exchange(next, next + size), size);
  part.rows.copy(next, part.rows.size());
  part = {};
  return rows;
}

void Transactions::drain(const std::function<void(std::span<const Index>, std::span<const Item>)>& use) {
  for (Part& part : parts_) {
    const std::string rows = take_rows(part);
    Interner transactions;
    std::vector<std::pair<Index, Item>> entries;
    std::vector<Index> starts(2);  // Two places on, so that filling the baskets brings each to its own.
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
