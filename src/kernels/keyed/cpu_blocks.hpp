#pragma once

// These are the CPU's loops over one block of items, which stays in the L1 cache from one loop to the next.

#include <array>
#include <atomic>

#include "kernels/keyed/vectors.hpp"

namespace orefold::keyed {

inline constexpr Index block_items = 512;
using IntegerBlock = std::array<Integer, block_items>;

/// Calls `use(first, count)` on the blocks of a range.
template <class Use>
void for_blocks(Index first, Index last, const Use& use) {
  for (; first < last; first += block_items) use(first, std::min(block_items, last - first));
}

/// Calls `use(item, read(item))` on a range, with the reads of several items before their uses. A processor that does
/// not speculate past stores would otherwise wait for each read that decides the address of one.
template <class Read, class Use>
void for_each_read(Index first, Index last, const Read& read, const Use& use) {
  constexpr int group = 8;
  for (; first + group <= last; first += group) {
    std::array<Integer, group> values;
#pragma GCC unroll 8
    for (int next = 0; next < group; ++next) values[next] = read(first + next);
#pragma GCC unroll 8
    for (int next = 0; next < group; ++next) use(first + next, values[next]);
  }
  for (; first < last; ++first) use(first, read(first));
}

void load_block(const Values& values, Index first, Index count, Integer* out);

IntegerRange range_of_block(const Integer* values, Index count, Integer reference);

/// Combines the values that have this key.
Integer reduce_block(const Integer* keys, const Integer* values, Index count, Integer key, Combine combine);

void mark_block(const Integer* values, Index count, Integer origin, std::uint8_t* flags);

/// Writes the values to `out` as bit-packed fields in this layout. It overwrites `values`.
void compress_block(Integer* values, Index count, const Column& layout, Word* out);

/// Runs a program on one block, into blocks of integers: first the keys, and then the values of each further field.
/// Returns the number of items.
Index evaluate_block(const ScanTask& scan, int key_bits, Integer* out);

/// Runs a program on one block, and appends its records at `cursor`.
void stage_block(const ScanTask& scan, Records out, std::atomic<Index>& cursor);

/// Radix-sorts `records` by key, with `spare` as scratch. Without a context, it uses only the calling thread.
void sort_on_cpu(Context* context, Records records, Records spare, Index count, int key_bits);

}  // namespace orefold::keyed
