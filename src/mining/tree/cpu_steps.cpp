#include <algorithm>

#include "mining/tree/cpu_rows.hpp"
#include "mining/tree/entries/entry_passes.hpp"

namespace orefold::tree {
namespace {

void add_to_node(const QuantiserView& quantiser, const Block& block, RowNumbers rows, NodeRows& destination) {
  const Index first = destination.claim(std::ssize(rows));
  const NodeRowsView node_rows = destination.view();
  for (Index place = first; const Index row : rows)
    node_rows.describe(place++, block, row, quantiser.weight(block, row));
  block.visit([&]<class T>(const T* values) {
    if (node_rows.shape.is_by_rows) {
      for (Index place = first; const Index row : rows)
        std::copy_n(values + row * block.columns, block.columns, &node_rows.at<T>(0, place++));
      return;
    }
    for (Index column = 0; column < block.columns; ++column) {
      read_column(quantiser, block, column, rows, node_rows.values<T>(column) + first);
    }
  });
}

}  // namespace

std::unique_ptr<Step> cpu_step(const NodeRowsPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& reduction) {
    std::vector<std::int32_t> slots = leaves_of(pass.flat_tree.view(host_arrays), block);
    for (std::int32_t& slot : slots) slot = pass.slots[slot];
    const QuantiserView quantiser = pass.quantiser.view(host_arrays);
    for_each_target(quantiser, block, slots, [&](Index slot, RowNumbers rows) {
      add_to_node(quantiser, block, rows, reduction.get<NodeRowsGroup>()[slot]);
    });
  });
}

std::unique_ptr<Step> cpu_step(const MomentsPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const EntryCountPass& pass, Shard& shard) {
  return totalling_step(pass, shard);
}

std::unique_ptr<Step> cpu_step(const RowRecordPass& pass, Shard& /*shard*/) {
  return step_from([rows = pass.rows(host_arrays)](const Block& block, Reduction& reduction) {
    auto& group = reduction.get<RowRecordGroup>();
    for (Index row = 0; row < block.rows; ++row) rows(block, row, [&](Index words) { return group.claim(words); });
  });
}

}  // namespace orefold::tree
