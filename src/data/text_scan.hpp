#pragma once

// These quick scans tell how a block of delimited text may be cut and parsed. A block starts with a row.

#include <cstdint>
#include <span>
#include <string_view>

#include "core/shared.hpp"
#include "orefold/matrix.hpp"

namespace orefold::text {

/// Returns the length in bytes of the complete rows. A quote opens a value only after one of the bytes `before_field`,
/// so without any, each line is a row.
Index whole_rows(std::string_view block, std::string_view before_field);

Index line_feeds(std::string_view block);

/// Returns whether some field may be like 007, +49 or a whole number of over 15 digits, which as a number would lose
/// something.
bool may_have_codes(std::string_view block, char delimiter, bool seeks_long_ones);

/// Returns whether some field may be like 0xFF, which pyarrow would take for an integer.
bool may_have_hexadecimals(std::string_view block, char delimiter);

/// What some strings need cleaning of.
struct Flaws {
  bool has_empty = false;
  bool has_padded = false;  ///< This is true if a string starts or ends with a space or a tab.
};

/// Looks for empty and padded strings in an Arrow array.
Flaws flaws_of(std::span<const std::int32_t> offsets, std::string_view letters);

}  // namespace orefold::text
