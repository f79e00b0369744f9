#pragma once

// On a GPU, each exact sum is one long integer in 32-bit words on the limb grid, because 32-bit atomics are native in
// shared memory. A thread that overflows a word carries into the next, so the total is right in any order.

#include "core/cuda.cuh"
#include "kernels/limbs.hpp"
#include "reduce/bit_range.hpp"
#include "reduce/exact_sums.hpp"

namespace orefold::gpu {

/// A word at this value is zero. Starting in the middle keeps a sum that hovers around zero from carrying each time.
inline constexpr unsigned zero_word = 0x80000000U;

/// A kernel's view of DeviceSums. Each of the `size` sums has `count` words, from limb `lowest` up.
struct SumsView {
  unsigned* words = nullptr;  ///< The layout is [word][element].
  Index size = 0;
  int lowest = 0;
  int count = 0;
  bool copied_per_block = false;

  /// Returns the dynamic shared memory that a BlockSums needs.
  __host__ __device__ Index shared_bytes() const { return copied_per_block ? size * count * 4 : 0; }

  __device__ Rounded rounded(Index element) const {
    return rounded_sum(lowest, count, [&](int word) { return std::int64_t{words[word * size + element]} - zero_word; });
  }
};

/// `keys * width` exact sums in GPU memory, wide enough for every partial sum that lies in `totals`.
class DeviceSums {
 public:
  DeviceSums(Context& context, Place gpu, std::string name, Index keys, Index width, const BitRange& totals);

  const SumsView& view() const { return view_; }

  /// Waits for the GPU, then adds the sums to `sums`.
  void add_to(Context& context, ExactSums& sums) const { add_to(context, sums, sums.width()); }

  /// Adds them to only the first `width` sums of each key.
  void add_to(Context& context, ExactSums& sums, Index width) const;

 private:
  SumsView view_;
  Buffer words_;
};

/// The words of some exact sums, with the atomic additions to them. `Offset` is int where they are small, because
/// 64-bit address arithmetic would double the cost.
template <class Offset>
struct SumWords {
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

  /// Adds a float without a loop. Its last bit must be in the window, and then so is the word above.
  __device__ void add_float(Offset element, float term) const {
    const LimbUnits units = units_of(term);
    add_to_two_words(element, max(units.limb - lowest, 0), units.count);
  }

  /// Adds a float's exact square without a loop. It reaches into three words, so the window must have a spare one.
  __device__ void add_square(Offset element, float root) const {
    const auto bits = bits_as<unsigned>(root) & 0x7FFFFFFFU;
    const unsigned exponent = max(bits >> 23, 1U);
    const unsigned significand = bits - ((exponent - 1) << 23);
    const unsigned position = 2 * exponent + (-300 - lowest_exponent);
    const int word = max(static_cast<int>(position / limb_bits) - lowest, 0);
    const std::uint64_t square = std::uint64_t{significand} * significand;
    const auto bottom = static_cast<unsigned>(square);
    const auto top = static_cast<unsigned>(square >> 32);
    const unsigned low = __funnelshift_l(0, bottom, position);
    const std::uint64_t rest =
        std::uint64_t{__funnelshift_l(top, 0, position)} << 32 | __funnelshift_l(bottom, top, position);
    const std::uint64_t carry = (std::uint64_t{atomicAdd(words + (word * size + element), low)} + low) >> limb_bits;
    add_to_two_words(element, word + 1, static_cast<std::int64_t>(rest + carry));
  }

  /// Adds weight * value without rounding the product.
  template <class T>
  __device__ void add_weighted(Offset element, T value, double weight) const {
    if (fabs(weight) == 1) return add(element, weight > 0 ? value : -value);
#pragma unroll 1
    for (int part = 0; part < 2; ++part) add(element, part == 0 ? weight * value : product_error(weight, value));
  }

  /// Adds value i to element starts[0] + first + i * step, and subtracts it from that of starts[1] if given.
  /// All atomics of a word are in flight together, where `add` would wait for each.
  template <int step, int sides, int terms>
  __device__ void add_together(const Offset (&starts)[sides], int first, const float (&values)[terms]) const {
    constexpr int items = sides * terms;
    unsigned* targets[items];
    std::int64_t units[items];
#pragma unroll
    for (int item = 0; item < items; ++item) {
      // A float's last bit and the word above are in the window. Zero adds nothing, but needs a valid address.
      const float value = values[item % terms];
      const LimbUnits split = units_of(value);
      const int column = value == 0 ? first : first + item % terms * step;
      targets[item] = words + (max(split.limb - lowest, 0) * size + column + starts[item / terms]);
      units[item] = item < terms ? split.count : -split.count;
    }
    int highs[items];  // A float's units need fewer than 64 bits, so this cannot overflow.
    int carries[items];
    int any_carry = 0;
#pragma unroll
    for (int item = 0; item < items; ++item) {
      highs[item] = (units[item] + atomicAdd(targets[item], static_cast<unsigned>(units[item]))) >> limb_bits;
    }
#pragma unroll
    for (int item = 0; item < items; ++item) {
      carries[item] = (std::int64_t{highs[item]} + atomicAdd(targets[item] + size, highs[item])) >> limb_bits;
      any_carry |= carries[item];
    }
    if (__builtin_expect(any_carry == 0, 1)) return;
#pragma unroll
    for (int item = 0; item < items; ++item) {
      const int word = units_of(values[item % terms]).limb - lowest + 2;
      carry_in(starts[item / terms] + first + item % terms * step, word, carries[item]);
    }
  }

  __device__ void add_to_two_words(Offset element, int word, std::int64_t units) const {
    unsigned* target = words + (word * size + element);
    const int high = (units + atomicAdd(target, static_cast<unsigned>(units))) >> limb_bits;
    const int carry = (std::int64_t{high} + atomicAdd(target + size, high)) >> limb_bits;
    if (__builtin_expect(carry != 0, 0)) carry_in(element, word + 2, carry);
  }

  __device__ void carry_in(Offset element, int word, std::int64_t units) const {
#pragma unroll 1
    for (; units != 0 && word < count; ++word) {
      units = (units + atomicAdd(words + (word * size + element), static_cast<unsigned>(units))) >> limb_bits;
    }
  }
};

/// A thread block's access to the sums, which goes through a copy in shared memory if they are small. All of the
/// block's threads construct it and call `flush`.
class BlockSums {
 public:
  __device__ BlockSums(const SumsView& sums, unsigned* shared) : sums_(sums), shared_(shared) {
    for (int word = threadIdx.x; word < sums_.shared_bytes() / 4; word += blockDim.x) shared_[word] = zero_word;
    __syncthreads();
  }

  /// Returns the block's copy. The sums must be `copied_per_block`.
  __device__ SumWords<int> in_shared_memory() const {
    return {shared_, static_cast<int>(sums_.size), sums_.lowest, sums_.count};
  }

  /// Calls `use` with the SumWords to add to.
  template <class Use>
  __device__ void visit(Use use) const {
    if (sums_.copied_per_block) {
      use(in_shared_memory());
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
  __device__ SumWords<Index> global() const { return {sums_.words, sums_.size, sums_.lowest, sums_.count}; }

  const SumsView sums_;
  unsigned* shared_;
};

}  // namespace orefold::gpu
