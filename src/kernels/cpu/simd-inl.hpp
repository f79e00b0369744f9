#pragma once

// This file defines vectors of the target's width. It is the only one that names an instruction set's intrinsics.

#include <cstdint>
#include <type_traits>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "core/shared.hpp"

#define OREFOLD_INLINE [[gnu::always_inline]] inline
#define OREFOLD_UNROLL _Pragma("GCC unroll 16")

namespace orefold::OREFOLD_TARGET {

#if defined(__AVX512F__)
inline constexpr int lanes = 16;
#elif defined(__AVX2__)
inline constexpr int lanes = 8;
#else
inline constexpr int lanes = 4;
#endif

template <class T, int count>
struct VectorOf {
  using Type [[gnu::vector_size(count * sizeof(T))]] = T;
};

template <class T, int count>
using Vector = typename VectorOf<T, count>::Type;

using Floats = Vector<float, lanes>;
using Ints = Vector<std::int32_t, lanes>;
using Doubles = Vector<double, lanes / 2>;
using Longs = Vector<std::int64_t, lanes / 2>;
using Words = Vector<std::uint64_t, lanes / 2>;

template <class V, class T>
OREFOLD_INLINE V load(const T* from) {
  V vector;
  __builtin_memcpy(&vector, from, sizeof vector);
  return vector;
}

template <class V, class T>
OREFOLD_INLINE void store(T* to, V vector) {
  __builtin_memcpy(to, &vector, sizeof vector);
}

template <class V, class T>
OREFOLD_INLINE V broadcast(T value) {
  return value - V{};
}

template <class V>
OREFOLD_INLINE V minimum(V first, V second) {
  return first < second ? first : second;
}

template <class V>
OREFOLD_INLINE V maximum(V first, V second) {
  return first > second ? first : second;
}

/// Loads `count` floats or doubles as doubles.
template <int count, class T>
OREFOLD_INLINE Vector<double, count> load_doubles(const T* from) {
  // GCC 12 splits a generic conversion in two and joins the halves.
#ifdef __AVX2__
  if constexpr (sizeof(T) == 4 && count == 4) return _mm256_cvtps_pd(_mm_loadu_ps(from));
#endif
#ifdef __AVX512F__
  if constexpr (sizeof(T) == 4 && count == 8) return _mm512_maskz_cvtps_pd(0xFF, _mm256_loadu_ps(from));
#endif
  return __builtin_convertvector(load<Vector<T, count>>(from), Vector<double, count>);
}

/// Returns sum + first * second, fused or not. Use it only where the error is bounded, never for what decides a result.
OREFOLD_INLINE Floats multiply_add(Floats sum, Floats first, Floats second) {
#if defined(__AVX512F__)
  return _mm512_fmadd_ps(first, second, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_ps(first, second, sum);
#else
  return sum + first * second;
#endif
}

OREFOLD_INLINE Doubles multiply_add(Doubles sum, Doubles first, Doubles second) {
#if defined(__AVX512F__)
  return _mm512_fmadd_pd(first, second, sum);
#elif defined(__AVX2__)
  return _mm256_fmadd_pd(first, second, sum);
#else
  return sum + first * second;
#endif
}

template <class V>
OREFOLD_INLINE auto sum_of_lanes(V vector) {
  using T = std::remove_cvref_t<decltype(vector[0])>;
  if constexpr (sizeof(V) == 2 * sizeof(T)) {
    return vector[0] + vector[1];
  } else if constexpr (sizeof(V) == 16) {
    return (vector[0] + vector[2]) + (vector[1] + vector[3]);
  } else {
    Vector<T, sizeof(V) / sizeof(T) / 2> halves[2];
    __builtin_memcpy(halves, &vector, sizeof vector);
    return sum_of_lanes(halves[0] + halves[1]);
  }
}

/// Treats each lane as two 16-bit integers, and adds both products to the lane's sum.
OREFOLD_INLINE Ints multiply_add(Ints sum, Ints first, Ints second) {
#if defined(__AVX512F__)
  return sum + Ints(_mm512_madd_epi16(__m512i(first), __m512i(second)));
#elif defined(__AVX2__)
  return sum + Ints(_mm256_madd_epi16(__m256i(first), __m256i(second)));
#elif defined(__x86_64__)
  return sum + Ints(_mm_madd_epi16(__m128i(first), __m128i(second)));
#else
  return sum + (first >> 16) * (second >> 16) + ((first << 16) >> 16) * ((second << 16) >> 16);
#endif
}

struct MultiplyAdd {
  template <class V>
  OREFOLD_INLINE V operator()(V sum, V first, V second) const {
    return multiply_add(sum, first, second);
  }
};

/// Calls `work(step)` with this CPU's fastest `multiply_add` for pairs of integers. VNNI has one in a single
/// instruction, which is all that we want of it, so it has no target of its own.
template <class Work>
OREFOLD_INLINE void with_integer_step(Work work) {
#ifdef __AVX512F__
  const auto by_vnni = [](Ints sum, Ints first, Ints second) __attribute__((always_inline)) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(first), "v"(second));
    return sum;
  };
  if (__builtin_cpu_supports("avx512vnni")) return work(by_vnni);
#endif
  work(MultiplyAdd{});
}

template <class Words>
OREFOLD_INLINE bool is_all_zero(Words words) {
#ifdef __AVX512F__
  if constexpr (sizeof words == 64) return _mm512_test_epi64_mask(__m512i(words), __m512i(words)) == 0;
#endif
#ifdef __AVX2__
  if constexpr (sizeof words == 32) return _mm256_testz_si256(__m256i(words), __m256i(words)) != 0;
#endif
  auto any = words[0];
  for (std::size_t lane = 1; lane < sizeof words / sizeof any; ++lane) any |= words[lane];
  return any == 0;
}

OREFOLD_INLINE Floats concatenate(Vector<float, lanes / 2> low, Vector<float, lanes / 2> high) {
#if defined(__AVX512F__)
  return _mm512_insertf32x8(_mm512_castps256_ps512(low), high, 1);
#elif defined(__AVX2__)
  return _mm256_set_m128(high, low);
#else
  return Floats{low[0], low[1], high[0], high[1]};
#endif
}

/// Returns a bit for each lane in which first <= second.
OREFOLD_INLINE unsigned lanes_at_most(Doubles first, Doubles second) {
#if defined(__AVX512F__)
  return _mm512_cmp_pd_mask(first, second, _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_pd(__m256d(first <= second));
#else
  return (first[0] <= second[0] ? 1 : 0) | (first[1] <= second[1] ? 2 : 0);
#endif
}

OREFOLD_INLINE unsigned lanes_at_most(Floats first, Floats second) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(first, second, _CMP_LE_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(first <= second));
#else
  const Ints bits = (first <= second) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/// Returns a bit for each lane that is equal.
OREFOLD_INLINE unsigned equal_lanes(Ints first, Ints second) {
#if defined(__AVX512F__)
  return _mm512_cmpeq_epi32_mask(__m512i(first), __m512i(second));
#elif defined(__AVX2__)
  return _mm256_movemask_ps(__m256(first == second));
#else
  const Ints bits = (first == second) & Ints{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
#endif
}

/// Counts the set bits in each lane.
OREFOLD_INLINE Longs count_bits(Longs words) {
#if defined(__AVX2__)
  using Bytes = Vector<std::uint8_t, 4 * lanes>;
  Longs of_nibbles{};
  for (int lane = 0; lane < lanes / 2; ++lane)
    of_nibbles[lane] = lane % 2 == 0 ? 0x0302020102010100 : 0x0403030203020201;
  const Longs low = words & 0x0F0F0F0F0F0F0F0F;
  const auto high = Longs(Words(words) >> 4) & 0x0F0F0F0F0F0F0F0F;
#if defined(__AVX512F__)
  const auto look_up = [&](Longs nibbles) { return Bytes(_mm512_shuffle_epi8(__m512i(of_nibbles), __m512i(nibbles))); };
  return Longs(_mm512_sad_epu8(__m512i(look_up(low) + look_up(high)), __m512i{}));
#else
  const auto look_up = [&](Longs nibbles) { return Bytes(_mm256_shuffle_epi8(__m256i(of_nibbles), __m256i(nibbles))); };
  return Longs(_mm256_sad_epu8(__m256i(look_up(low) + look_up(high)), __m256i{}));
#endif
#else
  return Longs{__builtin_popcountll(words[0]), __builtin_popcountll(words[1])};
#endif
}

/// Moves the bits that `mask` has to the bottom, in order.
OREFOLD_INLINE std::uint64_t extract_bits(std::uint64_t word, std::uint64_t mask) {
#ifdef __BMI2__
  return _pext_u64(word, mask);
#else
  std::uint64_t kept = 0;
  for (std::uint64_t place = 1; mask != 0; mask &= mask - 1, place *= 2) kept |= (word & mask & -mask) != 0 ? place : 0;
  return kept;
#endif
}

/// Moves the lanes whose bits are set to the front, in order.
OREFOLD_INLINE Doubles compress(Doubles values, unsigned kept) {
#if defined(__AVX512F__)
  return _mm512_maskz_compress_pd(static_cast<__mmask8>(kept), values);
#elif defined(__AVX2__)
  struct Permutations {
    std::int32_t halves[16][lanes];
  };
  static constexpr Permutations permutations = [] {
    Permutations table{};
    for (int bits = 0; bits < 16; ++bits) {
      for (int half = 0, next = 0; half < lanes; ++half) {
        if ((bits >> (half / 2) & 1) != 0) table.halves[bits][next++] = half;
      }
    }
    return table;
  }();
  return Doubles(_mm256_permutevar8x32_ps(__m256(values), load<__m256i>(permutations.halves[kept])));
#else
  return Doubles{values[~kept & 1], values[1]};
#endif
}

/// Lane i of the result is lane `pick(i)` of `first` followed by `second`.
template <auto pick, int... lane>
OREFOLD_INLINE Floats shuffle(Floats first, Floats second, std::integer_sequence<int, lane...> /*lanes*/) {
#ifdef __clang__
  return __builtin_shufflevector(first, second, pick(lane)...);
#else
  return __builtin_shuffle(first, second, Ints{pick(lane)...});
#endif
}

template <auto pick>
OREFOLD_INLINE Floats shuffle(Floats first, Floats second) {
  return shuffle<pick>(first, second, std::make_integer_sequence<int, lanes>{});
}

/// Interleaves the low (0) or high (1) halves of each group of four lanes.
template <int half>
constexpr int pick_zipped(int lane) {
  return lane / 4 * 4 + half * 2 + lane % 4 / 2 + lane % 2 * lanes;
}

/// Takes the even (0) or odd (1) runs of `run` lanes from both vectors in turn.
template <int run, int half>
constexpr int pick_runs(int lane) {
  return (lane & ~run) + half * run + ((lane & run) != 0 ? lanes : 0);
}

template <int run>
OREFOLD_INLINE void swap_runs(Floats (&square)[lanes]) {
  OREFOLD_UNROLL
  for (int row = 0; row < lanes; ++row) {
    if ((row & run) != 0) continue;
    const Floats even = shuffle<pick_runs<run, 0>>(square[row], square[row + run]);
    square[row + run] = shuffle<pick_runs<run, 1>>(square[row], square[row + run]);
    square[row] = even;
  }
}

OREFOLD_INLINE void transpose(Floats (&square)[lanes]) {
  OREFOLD_UNROLL
  for (int row = 0; row < lanes; row += 4) {
    const Floats low02 = shuffle<pick_zipped<0>>(square[row], square[row + 2]);
    const Floats high02 = shuffle<pick_zipped<1>>(square[row], square[row + 2]);
    const Floats low13 = shuffle<pick_zipped<0>>(square[row + 1], square[row + 3]);
    const Floats high13 = shuffle<pick_zipped<1>>(square[row + 1], square[row + 3]);
    square[row] = shuffle<pick_zipped<0>>(low02, low13);
    square[row + 1] = shuffle<pick_zipped<1>>(low02, low13);
    square[row + 2] = shuffle<pick_zipped<0>>(high02, high13);
    square[row + 3] = shuffle<pick_zipped<1>>(high02, high13);
  }
  if constexpr (lanes >= 8) swap_runs<4 % lanes>(square);
  if constexpr (lanes >= 16) swap_runs<8 % lanes>(square);
}

}  // namespace orefold::OREFOLD_TARGET
