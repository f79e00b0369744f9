#pragma once

// These functions prepare a block's rows before the CPU's steps count or keep them.

#include <functional>

#include "mining/tree/passes.hpp"

namespace orefold::tree {

std::vector<std::int32_t> leaves_of(const FlatTreeView& flat_tree, const Block& block);

using RowNumbers = std::span<const std::int32_t>;
using TargetUse = std::function<void(Index target, RowNumbers rows)>;

/// Calls `use` on the rows of each target. Rows without weight or with a negative target are skipped.
void for_each_target(const QuantiserView& quantiser, const Block& block, std::span<const std::int32_t> targets,
                     const TargetUse& use);

/// Writes `quantiser.value` of these rows in one column.
template <class T>
void read_column(const QuantiserView& quantiser, const Block& block, Index column, RowNumbers rows, T* out);

}  // namespace orefold::tree
