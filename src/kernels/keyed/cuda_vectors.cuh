#pragma once

#include "core/cuda.cuh"
#include "kernels/keyed/vectors.hpp"

namespace orefold::keyed {

/// Implements the vector operators on a GPU. Those from CUB are in cuda_primitives.cu, which takes long to compile.
class CudaVectors final : public Vectors {
 public:
  CudaVectors(Context& context, Place gpu) : context_(context), selection_(gpu), budget_(context.budget(gpu)) {}

  void for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) override;
  void copy(void* to, const void* from, Index bytes) override { gpu::copy(to, from, bytes); }
  void clear(void* memory, Index bytes) override { gpu::clear(memory, bytes); }
  void load(const Values& values, Index count, Integer* out) override;
  std::vector<IntegerRange> ranges(std::span<const Values> all, Index count) override;
  void compress(const Values& values, Index count, const Column& layout, Word* out) override;
  void scan(const Values& values, Index count, Integer* out) override;
  void prescan(const Values& values, Index count, Integer* out) override;
  void segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override;
  Index pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override;
  void sort(Records& records, Records& spare, Index count, int key_bits) override;
  void reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) override;
  void run_lengths(const Integer* starts, Index runs, Index end, Integer* out) override;
  Index stage(std::span<const ScanTask> scans, Records out) override;
  Index flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) override;
  void gather(Records records, const Integer* positions, Index count, Records out) override;
  void mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) override;
  void carry(Integer* low, Integer* high, Index count) override;

 private:
  /// Sorts single words by their lowest bits, and keeps the order of ties.
  void sort_words(Word*& words, Word*& spare, Index count, int bits);

  /// Calls `launch(Index* counter)` with a counter at zero, and returns the counter's final value.
  template <class Launch>
  Index counted(const Launch& launch) {
    const Buffer counter = budget_.allocate(sizeof(Index), "a counter");
    gpu::clear(counter.data(), sizeof(Index));
    launch(counter.data<Index>());
    return gpu::to_host(counter.data<Index>(), 1).front();
  }

  Context& context_;
  gpu::DeviceGuard selection_;
  Budget& budget_;
};

/// Reads a packed column that is not constant.
struct FieldReader {
  const Word* words;
  Word offset;
  Word stride;
  Word base;
  Word mask;
  int bits;
  int shift;

  OREFOLD_SHARED explicit FieldReader(const Column& column)
      : words(static_cast<const Word*>(column.data)),
        offset(column.offset),
        stride(column.stride),
        base(column.base),
        mask(low_bits(column.bits)),
        bits(column.bits),
        shift(column.shift) {}

  OREFOLD_SHARED static bool can_read(const Values& values) {
    return values.is_plain() && values.column.form == Column::Form::packed && values.column.bits > 0;
  }

  __device__ Integer operator()(Index item) const {
    const Word at = offset + item * stride;
    const Word field = words[at / 64] >> at % 64 | words[(at + bits - 1) / 64] << 1 << (63 - at % 64);
    return static_cast<Integer>(base + ((field & mask) << shift));
  }
};

/// Calls `loop(read)` with a function from items to values. For the usual forms it has no branch, so that an unrolled
/// loop has all its loads under way at once.
template <class Loop>
__device__ void with_reader(const Values& values, const Loop& loop) {
  const Column column = values.column;
  const auto from_array = [&](auto type) {
    loop([=](Index item) -> Integer {
      return value_at<decltype(type)>(column.data, column.offset + item * column.stride);
    });
  };
  const bool is_array = values.is_plain() && column.form == Column::Form::numbers;
  if (is_array && column.type == Scalar::int64) return from_array(std::int64_t{});
  if (is_array && column.type == Scalar::int32) return from_array(std::int32_t{});
  if (FieldReader::can_read(values)) return loop(FieldReader(column));
  loop([&](Index item) { return values.at(item); });
}

/// Calls `use(value)` on this thread's share of some values.
template <class Use>
__device__ void for_values(const Values& values, Index count, const Use& use) {
  constexpr int batch = 8;
  with_reader(values, [&](const auto& read) {
    const Index step = gpu::item_step();
    Index item = gpu::first_item();
    for (; item + (batch - 1) * step < count; item += batch * step) {
      Integer loaded[batch];
#pragma unroll
      for (int next = 0; next < batch; ++next) loaded[next] = read(item + next * step);
#pragma unroll
      for (const Integer value : loaded) use(value);
    }
    for (; item < count; item += step) use(read(item));
  });
}

__device__ inline void combine_atomically(Combine combine, Integer* total, Integer value) {
  if (combine == Combine::add) {
    atomicAdd(reinterpret_cast<unsigned long long*>(total), static_cast<Word>(value));
  } else if (combine == Combine::min) {
    atomicMin(reinterpret_cast<long long*>(total), value);
  } else {
    atomicMax(reinterpret_cast<long long*>(total), value);
  }
}

}  // namespace orefold::keyed
