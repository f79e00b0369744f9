#pragma once

#include <algorithm>
#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "kernels/keyed/records.hpp"

namespace orefold::keyed {

/// Holds the least and the greatest of some integers.
struct IntegerRange {
  Integer least = INT64_MAX;
  Integer most = INT64_MIN;
  Word varying = 0;  ///< Some values differ in these bits.

  void include(const IntegerRange& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    varying |= other.varying;
  }

  Word spread() const { return static_cast<Word>(most) - static_cast<Word>(least); }
  int bits() const { return static_cast<int>(std::bit_width(spread())); }
};

/// This is the interface to one device's vector operators. Columns, tables and outputs are all in its memory.
class Vectors {
 public:
  virtual ~Vectors() = default;

  /// Runs tasks that use the operators which they are given. On the CPU, each task has one thread.
  virtual void for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) = 0;

  /// Copies between the device and the host, in either direction.
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void clear(void* memory, Index bytes) = 0;

  virtual void load(const Values& values, Index count, Integer* out) = 0;

  /// Returns the range of the first `count` values of each column. `count` must not be zero.
  virtual std::vector<IntegerRange> ranges(std::span<const Values> all, Index count) = 0;

  /// Writes the words of a packed column with the base, shift and bits of `layout`.
  virtual void compress(const Values& values, Index count, const Column& layout, Word* out) = 0;

  /// Writes the inclusive prefix sums.
  virtual void scan(const Values& values, Index count, Integer* out) = 0;
  /// Writes the exclusive prefix sums.
  virtual void prescan(const Values& values, Index count, Integer* out) = 0;
  /// Writes inclusive prefix sums that start again at each item whose flag is set. Flags are 0 or 1.
  virtual void segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) = 0;

  /// Keeps the items whose flag is set, in order. Returns their number.
  virtual Index pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) = 0;

  /// Sorts records by key, and keeps the order of ties. `spare` must have room for as many, and the two may be swapped.
  virtual void sort(Records& records, Records& spare, Index count, int key_bits) = 0;

  /// Writes one result for each run of equal keys.
  virtual void reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) = 0;

  /// Writes the distance from each start to the next, or from the last to `end`.
  virtual void run_lengths(const Integer* starts, Index runs, Index end, Integer* out) = 0;

  /// Runs programs that write records, in no particular order. Returns the number of records.
  virtual Index stage(std::span<const ScanTask> scans, Records out) = 0;

  /// Flags the first record of each run of equal keys. Returns their number.
  virtual Index flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) = 0;

  virtual void gather(Records records, const Integer* positions, Index count, Records out) = 0;

  /// Sets flags[value - origin] for each value. Tasks may share the flags.
  virtual void mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) = 0;

  /// Applies `carry_digit` to each item.
  virtual void carry(Integer* low, Integer* high, Index count) = 0;
};

/// Returns operators that run on the context's threads.
std::unique_ptr<Vectors> cpu_vectors(Context& context);

/// Returns operators that run on the calling thread. Several threads may use them at once.
Vectors& serial_vectors();

/// Returns operators that run on a GPU. They keep it selected while they live.
std::unique_ptr<Vectors> cuda_vectors(Context& context, Place gpu);

/// Combines each value into totals[key], on the current GPU. The CPU's threads use a reduction object for this.
void accumulate_on_gpu(const Column& keys, const Values& values, Combine combine, Index count,
                       std::span<Integer> totals);

}  // namespace orefold::keyed
