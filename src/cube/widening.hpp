#pragma once

// A column's type is widened when later rows bring values that it cannot hold, as 12.5 after whole numbers.

#include "cube/segment.hpp"

namespace orefold::cube {

/// Returns whether the column is no measure and has had nothing but NULLs, so that it can still take any type.
bool is_untyped(const Schema& schema, std::span<const SharedSegment> segments, const std::string& column);

/// Returns the schema in which the column also holds values of the type `given`. Throws an InputError if there is none.
Schema widened_schema(const Schema& schema, std::span<const SharedSegment> segments, const std::string& column,
                      const Type& given);

/// Returns the same rows in the wider schema. Throws an InputError if that would change a member, a minimum or a
/// maximum.
SharedSegment widened_segment(keyed::Workspace& workspace, const Schema& schema, const Schema& wider,
                              const Segment& segment);

}  // namespace orefold::cube
