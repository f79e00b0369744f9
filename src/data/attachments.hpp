#pragma once

// Describes what lies beside a source's rows, in arrays that the caller owns.

#include <memory>
#include <span>

#include "core/scalar.hpp"

namespace orefold {

class BasketStore;

/// A sparse matrix on the host, in compressed sparse row form. Row r has the entries from starts[r] up to starts[r +
/// 1].
struct SparseEntries {
  const Index* starts = nullptr;
  const std::int32_t* columns = nullptr;
  Matrix values{};  ///< The values form one column.
  Index width = 0;  ///< This is zero unless the rows are sparse.
};

/// The labels, targets, sparse entries or baskets that belong to a source's rows.
struct Attachments {
  std::span<const Label> labels{};  ///< Holds each row's class, or is empty.
  Place labels_place = host;
  std::span<const double> targets{};  ///< Holds `target_count` values for each row on the host, or is empty.
  Index target_count = 0;
  SparseEntries entries{};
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
