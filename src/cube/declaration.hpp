#pragma once

// Turns the dimensions, measures and roll-ups that a user declares into a schema.

#include "cube/schema.hpp"

namespace orefold::cube {

/// Returns the columns that the options read, each once and without a type, given those that the data has. Throws an
/// InputError for a bad one.
std::vector<Field> columns_of(const Options& options, std::span<const std::string> present);

/// Makes a schema from the options. `types` has an entry for each `present` column, of which it uses those that it
/// reads.
Schema declare(const Options& options, std::span<const std::string> present, std::span<const Type> types);

}  // namespace orefold::cube
