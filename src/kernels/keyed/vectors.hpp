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

struct Extent {
  Integer least = INT64_MAX;
  Integer most = INT64_MIN;
  Word varying = 0;  ///< The bits in which some values differ.

  void include(const Extent& other) {
    least = std::min(least, other.least);
    most = std::max(most, other.most);
    varying |= other.varying;
  }

  Word spread() const { return static_cast<Word>(most) - static_cast<Word>(least); }
  int bits() const { return static_cast<int>(std::bit_width(spread())); }
};

/// The vector operators of one device. Columns, tables and outputs are all in its memory.
class Vectors {
 public:
  virtual ~Vectors() = default;

  /// Runs tasks that use the operators which they are given. On the CPU, each task has one thread.
  virtual void for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) = 0;

  /// Copies between the device and the host, in either direction.
  virtual void copy(void* to, const void* from, Index bytes) = 0;
  virtual void clear(void* memory, Index bytes) = 0;

  virtual void load(const Values& values, Index count, Integer* out) = 0;

  /// Of the first `count` of each, which must not be zero.
  virtual std::vector<Extent> extents(std::span<const Values> all, Index count) = 0;

  /// Writes the words of a packed column with the base, shift and bits of `layout`.
  virtual void compress(const Values& values, Index count, const Column& layout, Word* out) = 0;

  /// Running sums that include each item.
  virtual void scan(const Values& values, Index count, Integer* out) = 0;
  /// Running sums of the items before each.
  virtual void prescan(const Values& values, Index count, Integer* out) = 0;
  /// A scan that starts again at each item whose flag is set. Flags are 0 or 1.
  virtual void segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) = 0;

  /// Keeps the items whose flag is set, in order. Returns their number.
  virtual Index pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) = 0;

  /// Sorts by key, with room for as many in `spare`. The two may change places.
  virtual void sort(Records& records, Records& spare, Index count, int key_bits) = 0;

  /// Writes one result for each run of equal keys.
  virtual void reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) = 0;

  /// The distance from each start to the next, or from the last to `end`.
  virtual void run_lengths(const Integer* starts, Index runs, Index end, Integer* out) = 0;

  /// Runs programs into records, in no particular order. Returns their number.
  virtual Index stage(std::span<const Scan> scans, Records out) = 0;

  /// Flags the first record of each run of equal keys. Returns their number.
  virtual Index flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) = 0;

  virtual void gather(Records records, const Integer* positions, Index count, Records out) = 0;

  /// Sets flags[value - origin] for each value. Tasks may share the flags.
  virtual void mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) = 0;

  /// `carry_digit` for each item.
  virtual void carry(Integer* low, Integer* high, Index count) = 0;
};

/// On the context's threads.
std::unique_ptr<Vectors> cpu_vectors(Context& context);

/// On the calling thread, of which there may be several.
Vectors& serial_vectors();

/// Keeps the GPU selected while it lives.
std::unique_ptr<Vectors> gpu_vectors(Context& context, Place gpu);

/// Combines each value into totals[key], on the current GPU. The CPU's threads use a reduction object for this.
void accumulate_on_gpu(const Column& keys, const Values& values, Combine combine, Index count,
                       std::span<Integer> totals);

}  // namespace orefold::keyed
