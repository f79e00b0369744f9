#include "reduce/plain_sums.hpp"

#include <algorithm>

namespace orefold {

Index PlainSums::key_bytes(Index keys, Index width) {
  constexpr Index most_bytes = Index{1} << 19;
  const Index bytes = round_up(width, limb_lanes) * Index{sizeof(double)};
  return keys <= most_bytes / std::max<Index>(bytes, 1) ? bytes : 0;
}

PlainSums::PlainSums(const CpuKernels& kernels, ExactVector* vectors, Index keys, Index width)
    : kernels_(kernels),
      vectors_(vectors),
      columns_(width - 1),
      stride_(round_up(width, limb_lanes)),
      sums_(keys * stride_) {}

void PlainSums::add_rows(std::span<const RowUpdate<float>> updates) {
  // The product of two floats is exact in a double.
  const auto weighs_a_float = [](const RowUpdate<float>& row) { return static_cast<float>(row.weight) == row.weight; };
  if (credit_ < 0 || !std::ranges::all_of(updates, weighs_a_float)) {
    return ExactVector::add_rows(kernels_, vectors_, updates);
  }
  constexpr Index cost_of_rounding = 4;
  while (true) {
    const Index added = kernels_.add_plainly({sums_.data(), columns_, stride_}, updates.data(), std::ssize(updates));
    credit_ += added;
    if (added == std::ssize(updates)) return;
    credit_ -= cost_of_rounding;
    flush(updates[added].key);
    ExactVector::add_rows(kernels_, vectors_, updates.subspan(added, 1));
    updates = updates.subspan(added + 1);
  }
}

void PlainSums::flush() {
  for (Index key = 0; key < std::ssize(sums_) / stride_; ++key) flush(key);
}

void PlainSums::flush(Index key) {
  const auto sums = std::span(sums_).subspan(key * stride_, columns_ + 1);
  if (std::ranges::all_of(sums, [](double sum) { return sum == 0; })) return;
  vectors_[key].add_row(kernels_, sums.data(), 1, sums.back());
  std::ranges::fill(sums, 0);
}

}  // namespace orefold
