#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "core/line_allocator.hpp"
#include "kernels/cpu/kernels.hpp"
#include "reduce/rounding.hpp"

namespace orefold {

/// A vector of exact sums of finite doubles. They share a window of the limb grid (limbs.hpp) that starts empty and
/// widens as terms need it, so memory follows the data's range and no range is needed in advance.
class ExactVector {
 public:
  explicit ExactVector(Index size);

  /// Returns roughly what a vector of this size allocates.
  static Index usual_heap_bytes(Index size);

  void add(Index position, double term);
  /// Adds weight * value without rounding the product.
  void add_weighted(Index position, double value, double weight);
  /// Calls `add_weighted` for each value, at its position.
  void add_scattered(const std::int32_t* positions, std::span<const double> values, double weight);
  /// Adds the digits of a LongInteger whose unit is 2^exponent.
  void add_digits(Index position, std::span<const std::int64_t> digits, int exponent);
  /// Adds units * (the unit of the limb at `level`), with |units| < 2^62.
  void add_units(Index position, int level, std::int64_t units);

  /// Adds factor * values, each product rounded, to all sums but the last, and `last` to that.
  template <class T>
  void add_row(const CpuKernels& kernels, const T* values, double factor, double last) {
    const RowAddition<T> row{view(), values, factor, last};
    if (kernels.rows<T>().add_rows(&row, 1) == 1) return count_additions(1);
    for (Index position = 0; position + 1 < size_; ++position) add(position, factor * values[position]);
    add(size_ - 1, last);
  }

  /// Adds weight * values, without rounding the products, to all sums but the last, and the weight to that.
  template <class T>
  void add_weighted_row(const CpuKernels& kernels, const T* values, double weight, std::vector<double>& scratch) {
    add_row(kernels, values, weight, weight);
    if (std::abs(weight) == 1) return;
    scratch.resize(size_ - 1);
    for (Index column = 0; column + 1 < size_; ++column) scratch[column] = product_error(weight, values[column]);
    add_row(kernels, scratch.data(), 1, 0);
  }

  /// Calls `add_weighted_row` on the vector of each update's key.
  template <class T>
  static void add_rows(const CpuKernels& kernels, ExactVector* vectors, std::span<const RowUpdate<T>> updates);

  /// Adds the other's sums and sets them to zero. Unless it is very long, it keeps its memory for the next pass.
  void take_from(ExactVector& other);

  /// Rounds one sum. The result depends on the sum's value alone, not on how it came about.
  Rounded rounded(Index position) const;

  /// Rounds the exact total of every `step`th sum, from `first` to before `last`.
  Rounded rounded_total(Index first, Index last, Index step) const;

  bool is_zero(Index position) const;

  /// This is a quicker test, which may miss a zero that is left when terms cancel.
  bool has_no_digits(Index position) const {
    std::int64_t any = 0;
    for (int level = 0; level < count_; ++level) any |= limbs_[level * width_ + position];
    return any == 0;
  }

  Index word_count() const { return header_words + std::ssize(limbs_); }
  void append_to(std::vector<std::int64_t>& words) const;
  /// Reads what `append_to` wrote, and returns the rest. Throws a FormatError if it is not that.
  std::span<const std::int64_t> read_from(std::span<const std::int64_t> words);

 private:
  using Limbs = std::vector<std::int64_t, LineAllocator<std::int64_t>>;

  static constexpr Index header_words = 3;

  /// Two vectors this full can still be merged without overflow.
  static constexpr Index max_additions = Index{1} << 29;

  LimbsView view() { return {limbs_.data(), size_ - 1, width_, lowest_, count_}; }
  std::int64_t& limb(int level, Index position) { return limbs_[(level - lowest_) * width_ + position]; }
  void cover(int first, int last);
  void add_digit(Index position, int level, std::int64_t digit);
  void propagate_carries();

  void count_additions(Index additions) {
    additions_ += additions;
    if (additions_ > max_additions) propagate_carries();
  }

  Index size_;
  Index width_;  // This is the size, padded to whole SIMD vectors.
  int lowest_ = 0;
  int count_ = 0;
  Index additions_ = 0;  // No limb exceeds this many times 2^32.
  Limbs limbs_;          // The layout is [limb][width].
};

}  // namespace orefold
