#include "mining/tree/cpu_rows.hpp"

#include <algorithm>
#include <bit>

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::tree {
namespace {

/// Finds each row's leaf. Several rows descend side by side, so that their loads overlap. A row that has come to its
/// leaf stays there, so no branch depends on any one row.
template <class T>
void descend(const FlatTreeView& flat_tree, const T* values, Index count, Index columns, std::int32_t* leaves) {
  constexpr Index abreast = 8;
  for (Index first = 0; first < count; first += abreast) {
    std::array<const T*, abreast> rows{};
    for (Index lane = 0; lane < abreast; ++lane) rows[lane] = values + std::min(first + lane, count - 1) * columns;
    std::array<std::int32_t, abreast> at{};
    for (std::int32_t all_columns = 0; all_columns >= 0;) {
      all_columns = -1;
#pragma GCC unroll 8
      for (Index lane = 0; lane < abreast; ++lane) {
        const FlatNode& flat_node = flat_tree.nodes[at[lane]];
        all_columns &= flat_node.column;
        at[lane] = flat_tree.next(flat_node, rows[lane][flat_node.column & ~(flat_node.column >> 31)]);
      }
    }
    std::copy_n(at.begin(), std::min(abreast, count - first), leaves + first);
  }
}

}  // namespace

std::vector<std::int32_t> leaves_of(const FlatTreeView& flat_tree, const Block& block) {
  std::vector<std::int32_t> leaves(block.rows);
  if (is_sparse(block)) {
    for (Index row = 0; row < block.rows; ++row) leaves[row] = flat_tree.leaf_of(block, row);
  } else {
    block.visit([&](const auto* values) { descend(flat_tree, values, block.rows, block.columns, leaves.data()); });
  }
  return leaves;
}

void for_each_target(const QuantiserView& quantiser, const Block& block, std::span<const std::int32_t> targets,
                     const TargetUse& use) {
  std::vector<keyed::Word> words(2 * block.rows);
  Index count = 0;
  keyed::Word bits = 0;
  for (Index row = 0; row < block.rows; ++row) {
    if (targets[row] < 0 || quantiser.weight(block, row) == 0) continue;
    words[count++] = row << 32 | targets[row];
    bits |= targets[row];
  }
  keyed::sort_on_cpu(nullptr, {words.data()}, {words.data() + count}, count, static_cast<int>(std::bit_width(bits)));
  std::vector<std::int32_t> rows(count);
  for (Index at = 0; at < count; ++at) rows[at] = static_cast<std::int32_t>(words[at] >> 32);
  for (auto first = rows.begin(); first != rows.end();) {
    const auto last =
        std::partition_point(first, rows.end(), [&](Index row) { return targets[row] == targets[*first]; });
    use(targets[*first], {first, last});
    first = last;
  }
}

template <class T>
void read_column(const QuantiserView& quantiser, const Block& block, Index column, RowNumbers rows, T* out) {
  block.visit([=, columns = block.columns](const auto* values) {
    std::ranges::transform(rows, out, [=](Index row) { return static_cast<T>(values[row * columns + column]); });
  });
  const std::span values(out, rows.size());
  if (quantiser.categories[column] == 0 && !quantiser.has_bins(column)) return;
  for (T& value : values) value = static_cast<T>(quantiser.value(value, column));
}

template void read_column(const QuantiserView&, const Block&, Index, RowNumbers, float*);
template void read_column(const QuantiserView&, const Block&, Index, RowNumbers, double*);

}  // namespace orefold::tree
