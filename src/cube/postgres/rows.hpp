#pragma once

// Writes the rows of a result as messages of PostgreSQL's protocol, version 3.

#include <span>
#include <string>

#include "cube/time_zone.hpp"
#include "data/arrow_abi.hpp"

namespace orefold::cube::postgres {

/// Says how a client takes one column.
struct ColumnFormat {
  bool is_binary = false;
  std::uint32_t element_type = 0;  ///< The binary form of an array names the OID of its elements' type.
};

/// Returns one message for each row of a record batch. `tag` is 'D' for DataRow, or 'd' for a row of a binary COPY.
///
/// A column holds booleans, signed integers of 16 bits or more, OIDs, floats, decimals of 128 bits, dates in days,
/// times in microseconds, text, or lists of one of these. Text is sent as it is. Times with a zone are written in
/// `zone`.
std::string encode_rows(const ArrowSchema& schema, const ArrowArray& batch, std::span<const ColumnFormat> formats,
                        const TimeZone* zone, char tag);

}  // namespace orefold::cube::postgres
