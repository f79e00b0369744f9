#pragma once

#include <memory>
#include <string>

#include "core/archive.hpp"
#include "data/table.hpp"
#include "kernels/sparse_rows.hpp"

namespace orefold {

/// A view of plain rows that a pass compares with a dataset's rows. They are copied only if they have to travel.
struct Queries {
  Matrix rows;
  std::shared_ptr<const void> owner{};
  std::shared_ptr<const SparseRows> sparse{};  ///< If this is set, `rows` has only the shape.

  static Queries of(SparseRows rows);
  Queries slice(Index first, Index count) const;

  Index bytes() const { return rows.rows * rows.columns * size_of(rows.type); }
  Queries on_host() const;

  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);
};

}  // namespace orefold
