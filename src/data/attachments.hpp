#pragma once

// What lies beside a source's rows, in arrays that the caller owns.

#include <memory>
#include <span>

#include "core/scalar.hpp"

namespace orefold {

class BasketStore;

/// The rows of a sparse matrix, on the host. Row r has the entries from starts[r] up to starts[r + 1].
struct Entries {
  const Index* starts = nullptr;
  const std::int32_t* columns = nullptr;
  Matrix values{};  ///< One column.
  Index width = 0;  ///< Zero unless the rows are sparse.
};

struct Attachments {
  std::span<const Label> labels{};  ///< Each row's class, or none.
  Place labels_place = host;
  std::span<const double> targets{};  ///< On the host, `target_count` for each row, or none.
  Index target_count = 0;
  Entries entries{};
  std::shared_ptr<const void> owner{};
  std::shared_ptr<const BasketStore> baskets{};  ///< If set, the rows stand for its baskets from `first_basket` on.
  Index first_basket = 0;

  Attachments slice(Index first, Index count) const {
    Attachments part = *this;
    if (labels.data() != nullptr) part.labels = labels.subspan(first, count);
    part.targets = targets.subspan(first * target_count, count * target_count);
    if (entries.width > 0) part.entries.starts += first;
    part.first_basket += first;
    return part;
  }
};

}  // namespace orefold
