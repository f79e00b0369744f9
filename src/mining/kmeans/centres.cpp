#include "mining/kmeans/centres.hpp"

#include <limits>
#include <numeric>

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

Centres::Centres(SparseRows points) : Centres() {
  sparse_ = std::make_shared<const SparseRows>(std::move(points));
  const auto [smallest, largest] = magnitudes_of(sparse_->values);
  smallest_ = smallest;
  largest_ = largest;
}

bool Centres::start_with(const Centres& others) const {
  const auto extends = [](const auto& all, const auto& known) {
    return known.size() <= all.size() && std::equal(known.begin(), known.end(), all.begin());
  };
  if (!sparse_ || !others.sparse_) return extends(points_->values, others.points_->values);
  return extends(sparse_->starts, others.sparse_->starts) && extends(sparse_->indices, others.sparse_->indices) &&
         extends(sparse_->values, others.sparse_->values);
}

Centres Centres::from(Index first) const {
  if (first == 0) return *this;
  std::vector<Index> numbers(count() - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return sparse_ ? Centres(chosen_from(*sparse_, numbers)) : Centres(chosen_from(*points_, numbers));
}

void Centres::save(Archive& archive, const std::string& name) const {
  archive.put(name + ".is_sparse", sparse_ != nullptr);
  sparse_ ? archive.put(name, *sparse_) : archive.put(name, *points_);
}

void Centres::load(const Archive& archive, const std::string& name) {
  const bool is_sparse = archive.get<bool>(name + ".is_sparse");
  *this = is_sparse ? Centres(archive.get<SparseRows>(name)) : Centres(archive.get<Points>(name));
}

Points Centres::take() && {
  if (sparse_) return sparse_->dense();
  if (points_.use_count() > 1) return {points_->columns, huge_page_copy(points_->values)};
  return std::move(*points_);
}

}  // namespace orefold::kmeans
