#include "reduce/exact_sums.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/limbs.hpp"

namespace orefold {

void ExactSums::add_weighted(Index key, Index position, double value, double weight) {
  keys_[key].add(position, weight * value);
  if (weight != 1) keys_[key].add(position, product_error(weight, value));
}

template <class T>
void ExactSums::add_rows(const CpuKernels& kernels, std::span<const RowUpdate<T>> updates) {
  std::vector<double> errors;
  for (const auto& [key, values, weight] : updates) {
    keys_[key].add_row(kernels, values, weight, weight);
    if (std::abs(weight) == 1) continue;
    errors.resize(width_ - 1);
    for (Index column = 0; column + 1 < width_; ++column) errors[column] = product_error(weight, values[column]);
    keys_[key].add_row(kernels, errors.data(), 1, 0);
  }
}

template void ExactSums::add_rows(const CpuKernels&, std::span<const RowUpdate<float>>);
template void ExactSums::add_rows(const CpuKernels&, std::span<const RowUpdate<double>>);

bool ExactSums::mean_row(Index key, std::span<double> mean) const {
  const Rounded weight = keys_[key].rounded(width_ - 1);
  if (weight.value == 0) return false;
  for (Index column = 0; column + 1 < width_; ++column) mean[column] = divide(keys_[key].rounded(column), weight);
  return true;
}

void ExactSums::merge(Context& context, std::span<ExactSums* const> others) {
  const Index work_per_key = std::ssize(others) * (300 + 30 * width_);
  context.for_ranges(keys(), work_per_key, [&](Index first, Index last) {
    for (ExactSums* other : others) {
      for (Index key = first; key < last; ++key) keys_[key].take_from(other->keys_[key]);
    }
  });
}

void ExactSums::assign(Context& context, const ExactSums& other) {
  context.for_ranges(keys(), 1000 + 30 * width_, [&](Index first, Index last) {
    std::copy(other.keys_.begin() + first, other.keys_.begin() + last, keys_.begin() + first);
  });
}

void ExactSums::save(Archive& archive, const std::string& name) const {
  std::vector<std::int64_t> words;
  for (const ExactVector& sums : keys_) sums.append_to(words);
  archive.put(name, words);
}

void ExactSums::load(const Archive& archive, const std::string& name) {
  const auto words = archive.get<std::vector<std::int64_t>>(name);
  std::span<const std::int64_t> rest = words;
  for (ExactVector& sums : keys_) rest = sums.read_from(rest);
}

}  // namespace orefold
