#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "kernels/cpu/kernels.hpp"

namespace orefold {

/// An exact sum as the nearest double, and what that leaves out.
struct Rounded {
  double value = 0;
  double remainder = 0;
};

/// Good to far more than 53 bits before its one rounding, so a quotient that a double can hold comes out exactly.
double divide(const Rounded& dividend, const Rounded& divisor);

/// Exact sums of finite doubles, side by side. They share a window of the limb grid (limbs.hpp) that starts empty and
/// widens as terms need it, so memory follows the data's range and no range is needed in advance.
class ExactVector {
 public:
  explicit ExactVector(Index size);

  /// The length of the array that `add_all` takes.
  Index padded_size() const { return width_; }

  void add(Index position, double term);
  /// Adds units * (the unit of `limb`), with |units| < 2^62.
  void add_units(Index position, int limb, std::int64_t units);
  /// Adds one term to each sum. Overwrites `terms`.
  void add_all(const CpuKernels& kernels, double* terms);
  void merge(ExactVector&& other);

  /// Depends on the sum's value alone, not on how it came about.
  Rounded rounded(Index position) const;

  void append_to(std::vector<std::int64_t>& words) const;
  /// Reads what `append_to` wrote, and returns the rest. Throws a FormatError if it is not that.
  std::span<const std::int64_t> read_from(std::span<const std::int64_t> words);

 private:
  std::int64_t& limb(int level, Index position) { return limbs_[(level - lowest_) * width_ + position]; }
  void cover(int first, int last);
  void add_digit(Index position, int level, std::int64_t digit);
  void count_additions(Index additions);

  Index width_;
  int lowest_ = 0;
  int count_ = 0;
  Index additions_ = 0;              // No limb exceeds this many times 2^32.
  std::vector<std::int64_t> limbs_;  // [limb][width]
};

}  // namespace orefold
