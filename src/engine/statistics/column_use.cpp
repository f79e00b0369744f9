#include "engine/statistics/column_use.hpp"

#include "reduce/operation_group.hpp"

namespace orefold {

Reduction ColumnUsePass::reduction(Index /*columns*/) const {
  return Reduction::of(Counts(width, "entries of the columns"));
}

std::unique_ptr<Step> cpu_step(const ColumnUsePass& /*pass*/, Shard& /*shard*/) {
  return step_from([](const Block& block, Reduction& reduction) {
    const Entries& entries = block.entries;
    reduction.get<Counts>().update(block.worker, [&](auto& counts) {
      for (Index at = entries.first(0); at < entries.first(block.rows); ++at) ++counts[entries.indices[at]];
    });
  });
}

std::vector<Index> entries_by_column(Dataset& data) {
  return data.fold(ColumnUsePass{data.width()}).get<Counts>().results().to_vector();
}

}  // namespace orefold
