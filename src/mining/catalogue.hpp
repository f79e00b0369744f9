#pragma once

#include <span>

#include "engine/pass.hpp"

namespace orefold {

/// The inverse of `Pass::to_bytes`, for every built-in pass. Throws a FormatError for anything else.
Pass parse_pass(std::span<const std::byte> bytes);

}  // namespace orefold
