#pragma once

// These functions match the patterns of LIKE. `escape` is one byte, or empty for none.

#include "cube/sql/tokens.hpp"
#include "cube/sql/work_counter.hpp"

namespace orefold::cube::sql {

/// Fails if the pattern ends in an escape that has nothing to escape.
void require_valid_pattern(std::string_view pattern, std::string_view escape, const QueryLocation& location);

/// Returns whether the text matches the pattern, which must be valid.
bool is_like(std::string_view text, std::string_view pattern, std::string_view escape, WorkCounter& work);

}  // namespace orefold::cube::sql
