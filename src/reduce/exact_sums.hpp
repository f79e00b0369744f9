#pragma once

#include <span>
#include <string>
#include <vector>

#include "core/archive.hpp"
#include "core/context.hpp"
#include "reduce/exact_vector.hpp"

namespace orefold {

/// A table of exact sums, with `width` for each key. A key that nothing was added to holds no limbs.
class ExactSums {
 public:
  ExactSums(Index keys, Index width) : width_(width), keys_(keys, ExactVector(width)) {}

  Index keys() const { return std::ssize(keys_); }
  Index width() const { return width_; }
  ExactVector& operator[](Index key) { return keys_[key]; }
  const ExactVector& operator[](Index key) const { return keys_[key]; }

  template <class T>
  void add_rows(const CpuKernels& kernels, std::span<const RowUpdate<T>> updates) {
    ExactVector::add_rows(kernels, keys_.data(), updates);
  }

  /// Writes the weighted mean of the rows that were added to `key`. Returns false, and writes nothing, if they weigh
  /// nothing.
  bool mean_row(Index key, std::span<double> mean) const;

  /// Empties sums of the same shape into these.
  void take_from(Context& context, ExactSums& other);

  /// Copies sums of the same shape, in parallel.
  void assign(Context& context, const ExactSums& other);

  /// Serialises the sums of the keys from `first` to before `last`.
  std::vector<std::int64_t> words_of(Index first, Index last) const;
  void set_from(std::span<const std::int64_t> words, Index first, Index last);
  void add_from(std::span<const std::int64_t> words, Index first, Index last);

  void save(Archive& archive, const std::string& name) const;
  void load(const Archive& archive, const std::string& name);

 private:
  Index width_;
  std::vector<ExactVector> keys_;
};

}  // namespace orefold
