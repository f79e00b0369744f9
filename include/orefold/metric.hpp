#pragma once

#include <cstdint>

namespace orefold {

/// k-means takes the first two. The distance of `inner_product` is the negated product, so that the largest is nearest.
/// The rows of `haversine` are points on the unit sphere, and from `jaccard` on, any value but 0 counts as true.
enum class Metric : std::uint8_t {
  euclidean,
  cosine,
  manhattan,
  chebyshev,
  minkowski,
  inner_product,
  sqeuclidean,
  haversine,
  canberra,
  hamming,
  jaccard,
  dice,
  rogerstanimoto,
  russellrao,
  sokalsneath,
};

}  // namespace orefold
