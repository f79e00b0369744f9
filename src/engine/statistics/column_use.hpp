#pragma once

#include "engine/dataset.hpp"

namespace orefold {

/// Returns how many of the sparse rows have an entry in each column.
std::vector<Index> entries_by_column(Dataset& data);

/// The pass that counts each column's entries.
struct ColumnUsePass {
  static constexpr auto name = "column_use";
  static constexpr std::array layouts{FeatureLayout::sparse};

  Index width = 0;

  Reduction reduction(Index columns) const;
  static Index work_per_value() { return 64; }
  static void fields(auto& self, auto&& visit) { visit("width", self.width); }
};

std::unique_ptr<Step> cpu_step(const ColumnUsePass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ColumnUsePass& pass, Shard& shard);

}  // namespace orefold
