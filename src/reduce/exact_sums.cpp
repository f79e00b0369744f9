#include "reduce/exact_sums.hpp"

#include <algorithm>

namespace orefold {

template <class T>
void ExactSums::add_rows(const CpuKernels& kernels, std::span<const RowUpdate<T>> updates) {
  std::vector<double> scratch;
  for (const auto& [key, values, weight] : updates) keys_[key].add_weighted_row(kernels, values, weight, scratch);
}

template void ExactSums::add_rows(const CpuKernels&, std::span<const RowUpdate<float>>);
template void ExactSums::add_rows(const CpuKernels&, std::span<const RowUpdate<double>>);

bool ExactSums::mean_row(Index key, std::span<double> mean) const {
  const Rounded weight = keys_[key].rounded(width_ - 1);
  if (weight.value == 0) return false;
  for (Index column = 0; column + 1 < width_; ++column) mean[column] = divide(keys_[key].rounded(column), weight);
  return true;
}

void ExactSums::take_from(Context& context, ExactSums& other) {
  context.for_ranges(keys(), 300 + 30 * width_, [&](Index first, Index last) {
    for (Index key = first; key < last; ++key) keys_[key].take_from(other.keys_[key]);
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
