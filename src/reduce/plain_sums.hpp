#pragma once

#include <span>
#include <vector>

#include "reduce/exact_vector.hpp"

namespace orefold {

/// One worker's sums of float32 rows in plain doubles, which stand in front of its ExactVectors. A double has 29 bits
/// to spare, so most additions round nothing. Each is checked, and before one would round, the key's sums move to the
/// limbs.
class PlainSums {
 public:
  /// Returns the bytes for each key, or 0 if so many sums would not stay in a core's cache.
  static Index key_bytes(Index keys, Index width);

  /// `vectors` has `keys` elements of `width` sums each. It and the kernels must outlive this.
  PlainSums(const CpuKernels& kernels, ExactVector* vectors, Index keys, Index width);

  void add_rows(std::span<const RowUpdate<float>> updates);

  /// Moves every sum to the vectors.
  void flush();

 private:
  void flush(Index key);

  const CpuKernels& kernels_;
  ExactVector* vectors_;
  Index columns_;
  Index stride_;
  Index credit_ = 256;  // Counts the work saved so far, in rows. Once it is spent, rows go straight to the limbs.
  std::vector<double, LineAllocator<double>> sums_;  // The layout is [key][stride].
};

}  // namespace orefold
