#pragma once

#include <cstdint>

#include "orefold/detail/portable.hpp"

namespace orefold {

using Label = std::int32_t;

using detail::bits_as;
using detail::divide_up;
using detail::round_up;

/// Places a list on the host, for the `view` of a struct of lists. gpu::DeviceArrays does the same for a GPU.
inline constexpr auto host_arrays = [](const auto& list) { return list.empty() ? nullptr : list.data(); };

}  // namespace orefold
