#pragma once

#include <cstdint>

namespace orefold {

enum class Metric : std::uint8_t { euclidean, cosine };

}  // namespace orefold
