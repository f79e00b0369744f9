#include "mining/kmeans/centres.hpp"

#include <limits>

#include "core/memory.hpp"
#include "kernels/magnitude_check.hpp"

namespace orefold::kmeans {

Centres::Centres(Points points) : points_(std::make_shared<Points>(std::move(points))) {
  using Floats = std::numeric_limits<float>;
  constexpr std::uint64_t bits_beyond_floats = (1U << (std::numeric_limits<double>::digits - Floats::digits)) - 1;
  std::uint64_t any_bits = 0;
  for (const double value : points_->values) any_bits |= bits_as<std::uint64_t>(value);
  const auto [smallest, largest] = magnitudes_of(points_->values);
  smallest_ = smallest;
  largest_ = largest;
  fit_floats_ = (any_bits & bits_beyond_floats) == 0 && smallest_ >= Floats::min() && largest_ <= Floats::max();
}

Points Centres::take() && {
  if (points_.use_count() > 1) return {points_->columns, huge_page_copy(points_->values)};
  return std::move(*points_);
}

}  // namespace orefold::kmeans
