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

Integer reduce_run(const Integer* values, Index count, Combine combine);

/// Sorts the items of a block that has few distinct keys into a bucket for each.
class KeyBuckets {
 public:
  /// Returns false if the block has too many keys.
  bool fill(const Integer* keys, Index count);

  int size() const { return size_; }
  Integer key(int bucket) const { return keys_[bucket]; }
  Index count(int bucket) const { return ends_[bucket] - items_[bucket].data(); }

  /// Puts a block of values in the order of the buckets.
  void arrange(Integer* values) const;

 private:
  static constexpr int most_buckets = 16;
  static constexpr int hash_bits = 10;

  static Word hash_of(Word key) { return (key ^ key >> hash_bits ^ key >> 2 * hash_bits) & low_bits(hash_bits); }

  int size_ = 0;
  std::array<std::uint8_t, 1 << hash_bits> bucket_of_hash_{};  // An entry counts only if its bucket has the key.
  std::array<Integer, most_buckets> keys_;
  std::array<std::uint16_t*, most_buckets> ends_;
  std::array<std::array<std::uint16_t, block_items + 32>, most_buckets> items_;  // The padding spreads the cache sets.
};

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
