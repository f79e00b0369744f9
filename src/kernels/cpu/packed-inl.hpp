#pragma once

#include "kernels/cpu/simd-inl.hpp"
#include "kernels/packed.hpp"

namespace orefold::OREFOLD_TARGET {

inline Index partition_words(const std::uint64_t* words, Index count, int shift, const std::uint64_t* marks,
                             std::uint64_t* parted, std::uint64_t* spare) {
  constexpr int width = lanes / 2;
  constexpr int abreast = 4;
  std::uint64_t* plain = parted;
  std::uint64_t* marked = spare;
  const auto mark_of = [=](std::uint64_t word) {
    return static_cast<unsigned>(marks[word >> shift >> 6] >> (word >> shift & 63) & 1);
  };
  Index next = 0;
  // The loads come before the stores whose addresses they decide, which some processors would wait for.
  for (; next + abreast * width <= count; next += abreast * width) {
    Words groups[abreast];
    unsigned masks[abreast];
    OREFOLD_UNROLL
    for (int group = 0; group < abreast; ++group) {
      groups[group] = load<Words>(words + next + group * width);
      masks[group] = 0;
      // Gathers are no faster, and on some processors far slower.
      OREFOLD_UNROLL
      for (int lane = width - 1; lane >= 0; --lane) {
        masks[group] = 2 * masks[group] + mark_of(words[next + group * width + lane]);
      }
    }
    OREFOLD_UNROLL
    for (int group = 0; group < abreast; ++group) {
      store(marked, compress(Doubles(groups[group]), masks[group]));
      store(plain, compress(Doubles(groups[group]), masks[group] ^ ((1U << width) - 1)));
      const int moved = width == 2 ? static_cast<int>(masks[group] + 1) / 2 : __builtin_popcount(masks[group]);
      marked += moved;
      plain += width - moved;
    }
  }
  for (; next < count; ++next) {
    const std::uint64_t word = words[next];
    const unsigned is_marked = mark_of(word);
    *plain = *marked = word;
    marked += is_marked;
    plain += 1 - is_marked;
  }
  __builtin_memcpy(plain, spare, (marked - spare) * sizeof *spare);
  return plain - parted;
}

inline Index count_set(const std::uint64_t* words, Index count, int bit) {
  constexpr int width = lanes / 2;
  Words sums{};
  Index next = 0;
  for (; next + width <= count; next += width) sums += load<Words>(words + next) >> bit & 1;
  std::uint64_t sum = sum_of_lanes(sums);
  for (; next < count; ++next) sum += words[next] >> bit & 1;
  return static_cast<Index>(sum);
}

}  // namespace orefold::OREFOLD_TARGET
