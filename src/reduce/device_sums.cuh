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

/// A thread block's way into the sums: through a copy in shared memory if they are small, otherwise direct.
/// All of the block's threads construct it and call `flush`.
class BlockSums {
 public:
  __device__ BlockSums(const SumsView& sums, unsigned* shared) : sums_(sums), shared_(shared) {
    for (int word = threadIdx.x; word < sums_.shared_bytes() / 4; word += blockDim.x) shared_[word] = zero_word;
    __syncthreads();
  }

  template <class T>
  __device__ void add(Index element, T term) const {
    split_term(term, [&](int limb, std::int64_t units) {
      int word = limb - sums_.lowest;
      if (word < 0) {  // The term's bits below the window are all zero.
        units >>= limb_bits;
        word = 0;
      }
      if (sums_.copied_per_block) {
        carry_in(shared_, static_cast<int>(sums_.size), static_cast<int>(element), word, units);
      } else {
        carry_in(sums_.words, sums_.size, element, word, units);
      }
    });
  }

  /// Adds several floats with all their atomics in flight together, where `add` would wait for each in turn.
  /// The element of a term that is zero may be anything.
  template <int count>
  __device__ void add_together(const Index (&elements)[count], const float (&terms)[count]) const {
    if (sums_.copied_per_block) {
      add_together(shared_, static_cast<int>(sums_.size), elements, terms);
    } else {
      add_together(sums_.words, sums_.size, elements, terms);
    }
  }

  /// Adds weight * value without rounding the product.
  template <class T>
  __device__ void add_weighted(Index element, T value, double weight) const {
    if (fabs(weight) == 1) return add(element, weight > 0 ? value : -value);
    add(element, weight * value);
    add(element, product_error(weight, value));
  }

  __device__ void flush() const {
    __syncthreads();
    const auto size = static_cast<int>(sums_.size);
    for (int slot = threadIdx.x; slot < sums_.shared_bytes() / 4; slot += blockDim.x) {
      carry_in(sums_.words, size, slot % size, slot / size, std::int64_t{shared_[slot]} - zero_word);
    }
  }

 private:
  /// A float's last bit is never below the window, since ranges allow for all of its digits.
  template <class Offset, int count>
  __device__ void add_together(unsigned* words, Offset size, const Index (&elements)[count],
                               const float (&terms)[count]) const {
    int word[count];
    std::int64_t units[count];
#pragma unroll
    for (int term = 0; term < count; ++term) {
      const Units split = units_of(terms[term]);
      word[term] = split.limb - sums_.lowest;
      units[term] = split.count;
    }
    // Nearly every term ends within two words.
#pragma unroll
    for (int step = 0; step < 2; ++step) {
      unsigned before[count];
#pragma unroll
      for (int term = 0; term < count; ++term) {
        unsigned* target = words + (word[term] + step) * size + static_cast<Offset>(elements[term]);
        const auto low = static_cast<unsigned>(units[term]);
        before[term] = low != 0 ? atomicAdd(target, low) : 0;
      }
#pragma unroll
      for (int term = 0; term < count; ++term) units[term] = (units[term] + before[term]) >> limb_bits;
    }
    std::int64_t carries = 0;
#pragma unroll
    for (int term = 0; term < count; ++term) carries |= units[term];
    if (carries == 0) return;
#pragma unroll
    for (int term = 0; term < count; ++term)
      carry_in(words, size, static_cast<Offset>(elements[term]), word[term] + 2, units[term]);
  }

  template <class Offset>
  __device__ void carry_in(unsigned* words, Offset size, Offset element, int word, std::int64_t units) const {
    for (; units != 0 && word < sums_.count; ++word) {
      const auto low = static_cast<unsigned>(units);
      const unsigned before = atomicAdd(words + word * size + element, low);
      units = (units + before) >> limb_bits;
    }
  }

  SumsView sums_;
  unsigned* shared_;
};

}  // namespace orefold::gpu
