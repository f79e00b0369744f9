#pragma once

#include "data/baskets/item_coder.hpp"
#include "data/baskets/store.hpp"
#include "data/baskets/transactions.hpp"

namespace orefold {

/// Makes a BasketStore from Arrow batches. Baskets stay in memory while they take at most half of what is free.
class BasketReader {
 public:
  explicit BasketReader(Context& context);

  /// Adds a record batch that has one column of lists, each of which is a basket, or a column of transactions and one
  /// of items. A null item is skipped, and a null list is empty.
  void add(const ArrowSchema& schema, const ArrowArray& batch);

  /// Returns the store, whose vocabulary is that of all the context's ranks. `excluded` items will never be frequent.
  /// With `may_be_integers`, items are integers if all of them spell one plainly.
  std::shared_ptr<BasketStore> finish(std::span<const std::string> excluded, bool may_be_integers);

 private:
  void add_lists(const ArrowSchema& schema, const ArrowArray& lists, Index first, Index last);
  void add_rows(const KeyColumn& transactions, const KeyColumn& items, Index first, Index last);
  void append(std::span<const Index> starts, std::span<const Item> items);

  Context& context_;
  Budget& budget_;
  std::shared_ptr<BasketStore> store_ = std::make_shared<BasketStore>();
  Reservation memory_;
  ItemCoder coder_;
  TransactionGrouper transactions_;
  Index long_rows_ = 0;
  Index empty_baskets_ = 0;

  struct Seen {
    Index count = 0;
    Index last_basket = -1;
  };
  std::vector<Seen> seen_;  // It is indexed by the coder's numbers.
};

}  // namespace orefold
