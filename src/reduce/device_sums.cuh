#pragma once

// Exact sums on a GPU. Each is one long integer in 32-bit words on the limb grid, because 32-bit atomics are native
// in shared memory. A thread that overflows a word carries into the next, so the total is right in any order.

#include "core/cuda.cuh"
#include "kernels/limbs.hpp"
#include "reduce/bit_range.hpp"
#include "reduce/exact_sums.hpp"

namespace orefold::gpu {

/// A word at this value is zero. Starting in the middle keeps a sum that hovers around zero from carrying each time.
inline constexpr unsigned zero_word = 0x80000000U;

struct SumsView {
  unsigned* words = nullptr;  ///< [word][element]
  Index size = 0;
  int lowest = 0;
  int count = 0;
  bool copied_per_block = false;

  /// The dynamic shared memory that a BlockSums needs.
  __host__ __device__ Index shared_bytes() const { return copied_per_block ? size * count * 4 : 0; }
};

/// Owns `keys * width` sums, with room for every partial sum that lies in `totals`.
class DeviceSums {
 public:
  DeviceSums(Budget& budget, Index keys, Index width, const BitRange& totals);

  const SumsView& view() const { return view_; }

  /// Waits for the GPU, then adds the sums to `sums`.
  void add_to(Context& context, ExactSums& sums) const;

 private:
  SumsView view_;
  Buffer words_;
};

/// Sums to add to. `Offset` is int where they are small, because 64-bit address arithmetic would double the cost.
template <class Offset>
struct Words {
  unsigned* words;
  Offset size;
  int lowest;
  int count;

  template <class T>
  __device__ void add(Offset element, T term) const {
    split_term(term, [&](int limb, std::int64_t units) {
      // A term's bits below the window are all zero.
      carry_in(element, max(limb - lowest, 0), limb < lowest ? units >> limb_bits : units);
    });
  }

  /// Adds weight * value without rounding the product.
  template <class T>
  __device__ void add_weighted(Offset element, T value, double weight) const {
    if (fabs(weight) == 1) return add(element, weight > 0 ? value : -value);
#pragma unroll 1
    for (int part = 0; part < 2; ++part) add(element, part == 0 ? weight * value : product_error(weight, value));
  }

  /// Adds the terms to the elements from starts[0] on, and subtracts them from those from starts[1] on, if given.
  /// All atomics of a word are in flight together, where `add` would wait for each.
  template <int sides, int terms>
  __device__ void add_together(const Offset (&starts)[sides], const float (&values)[terms]) const {
    constexpr int items = sides * terms;
    Offset offsets[items];
    std::int64_t units[items];
#pragma unroll
    for (int item = 0; item < items; ++item) {
      // A float's last bit and the word above are in the window. Zero adds nothing, but needs a valid address.
      const Units split = units_of(values[item % terms]);
      const bool is_zero = values[item % terms] == 0;
      offsets[item] = starts[item / terms] + (is_zero ? 0 : (split.limb - lowest) * size + item % terms);
      units[item] = item < terms ? split.count : -split.count;
    }
    std::int64_t carries = 0;
#pragma unroll
    for (int word = 0; word < 2; ++word) {
#pragma unroll
      for (int item = 0; item < items; ++item) {
        const unsigned before = atomicAdd(words + (offsets[item] + word * size), static_cast<unsigned>(units[item]));
        units[item] = (units[item] + before) >> limb_bits;
        if (word == 1) carries |= units[item];
      }
    }
    if (carries == 0) return;
#pragma unroll
    for (int item = 0; item < items; ++item) {
      carry_in(starts[item / terms] + item % terms, units_of(values[item % terms]).limb - lowest + 2, units[item]);
    }
  }

  __device__ void carry_in(Offset element, int word, std::int64_t units) const {
#pragma unroll 1
    for (; units != 0 && word < count; ++word) {
      units = (units + atomicAdd(words + (word * size + element), static_cast<unsigned>(units))) >> limb_bits;
    }
  }
};

/// A thread block's way into the sums: through a copy in shared memory if they are small, otherwise direct.
/// All of the block's threads construct it and call `flush`.
class BlockSums {
 public:
  __device__ BlockSums(const SumsView& sums, unsigned* shared) : sums_(sums), shared_(shared) {
    for (int word = threadIdx.x; word < sums_.shared_bytes() / 4; word += blockDim.x) shared_[word] = zero_word;
    __syncthreads();
  }

  /// Calls `use` with the Words to add to.
  template <class Use>
  __device__ void visit(Use use) const {
    if (sums_.copied_per_block) {
      use(Words<int>{shared_, static_cast<int>(sums_.size), sums_.lowest, sums_.count});
    } else {
      use(global());
    }
  }

  template <class T>
  __device__ void add(Index element, T term) const {
    visit([&](const auto& words) { words.add(element, term); });
  }

  template <class T>
  __device__ void add_weighted(Index element, T value, double weight) const {
    visit([&](const auto& words) { words.add_weighted(element, value, weight); });
  }

  __device__ void flush() const {
    __syncthreads();
    const auto size = static_cast<int>(sums_.size);
    for (int slot = threadIdx.x; slot < sums_.shared_bytes() / 4; slot += blockDim.x) {
      global().carry_in(slot % size, slot / size, std::int64_t{shared_[slot]} - zero_word);
    }
  }

 private:
  __device__ Words<Index> global() const { return {sums_.words, sums_.size, sums_.lowest, sums_.count}; }

  const SumsView sums_;
  unsigned* shared_;
};

}  // namespace orefold::gpu
