#pragma once

// A single evaluation of an expression can take minutes, so the caller must be able to cancel in the middle of one.

#include "core/context.hpp"
#include "cube/sql/work_counter.hpp"

namespace orefold::cube {

/// Returns a counter that polls the context. It serves one thread.
sql::WorkCounter polling_counter(Context& context);

/// Calls `body(first, last, counter)` in parallel, on ranges of `length` items that cover [0, count).
void for_cancellable_ranges(Context& context, Index count, Index length,
                            const std::function<void(Index, Index, sql::WorkCounter&)>& body);

}  // namespace orefold::cube
