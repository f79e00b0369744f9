#include <algorithm>

#include "mining/tree/cpu_rows.hpp"

namespace orefold::tree {
namespace {

void add_to_node(const QuantiserView& quantiser, const Block& block, RowNumbers rows, NodeRows& destination) {
  const Index first = destination.claim(std::ssize(rows));
  const NodeRowsView node_rows = destination.view();
  std::ranges::transform(rows, node_rows.labels() + first, [&](Index row) { return block.labels[row]; });
  if (node_rows.weights() != nullptr) {
    std::ranges::transform(rows, node_rows.weights() + first, [&](Index row) { return quantiser.weight(block, row); });
  }
  block.visit([&]<class T>(const T* /*values*/) {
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

std::unique_ptr<Step> cpu_step(const LeafPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& /*reduction*/) {
    auto* out = reinterpret_cast<std::int32_t*>(block.output);
    for (const Index leaf : leaves_of(pass.flat_tree.view(host_arrays), block)) {
      for (Index word = 0; word < pass.words; ++word) *out++ = pass.predictions[leaf * pass.words + word];
    }
  });
}

}  // namespace orefold::tree
