#pragma once

#include <cstdint>

#include "orefold/detail/portable.hpp"

namespace orefold {

using Label = std::int32_t;

using detail::bits_as;
using detail::divide_up;
using detail::round_up;

}  // namespace orefold
