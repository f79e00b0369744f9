#pragma once

#include <functional>

#include "data/baskets/store.hpp"
#include "engine/shard.hpp"

namespace orefold::itemsets {

/// Uploads a shard's baskets to its GPU. They stay there if they fit, and otherwise come in parts with every pass.
class DeviceBaskets {
 public:
  explicit DeviceBaskets(Shard& shard) : shard_(shard), store_(*shard.attached().baskets) {}

  /// Calls `use(rows)` on parts that cover a block. The rows are in the GPU's memory.
  void for_parts(const Block& block, const std::function<void(const BasketRows&)>& use);

 private:
  struct Uploaded {
    Buffer starts;
    Buffer items;
  };

  Index start_of(Index row) const;
  Index bytes_of(Index first, Index count) const;
  Uploaded send(Index first, Index count) const;

  Shard& shard_;
  const BasketStore& store_;
};

}  // namespace orefold::itemsets
