#pragma once

#include <cstdint>

namespace orefold {

/// k-means takes the first two. The distance of `inner_product` is the negated product, so that the largest is nearest.
enum class Metric : std::uint8_t { euclidean, cosine, manhattan, chebyshev, minkowski, inner_product };

}  // namespace orefold
