#pragma once

// What the CPU's steps do with a block's rows before they count or keep them.

#include <functional>

#include "mining/tree/passes.hpp"

namespace orefold::tree {

/// For the views of a pass.
inline constexpr auto on_host = [](const auto& list) { return list.empty() ? nullptr : list.data(); };

std::vector<std::int32_t> leaves_of(const RoutesView& routes, const Block& block);

using RowNumbers = std::span<const std::int32_t>;
using TargetUse = std::function<void(Index target, RowNumbers rows)>;

/// Groups the rows that have weight by their targets. Below zero is none.
void for_each_target(const ReadingView& reading, const Block& block, std::span<const std::int32_t> targets,
                     const TargetUse& use);

/// Writes `reading.value` of these rows in one column.
template <class T>
void read_column(const ReadingView& reading, const Block& block, Index column, RowNumbers rows, T* out);

}  // namespace orefold::tree
