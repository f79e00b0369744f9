#pragma once

// The Python package asks one snapshot for members and for aggregates, so that appends in between change nothing.

#include "cube/snapshot.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// Does what `Cube::sql` does, but refuses a result of more than `max_bytes` before that memory is taken.
Result run_query(const SharedSnapshot& snapshot, std::string_view query, const sql::Hints& hints, const Config& config,
                 Index max_bytes);

std::string explain_query(const Snapshot& snapshot, std::string_view query, const sql::Hints& hints);

/// Returns a dimension's members in order, as the column "first". With a grain, "last" has the last time in each
/// period.
Result members_of(const Snapshot& snapshot, int axis, const Config& config);

}  // namespace orefold::cube
