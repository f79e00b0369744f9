#pragma once

#include "core/cuda.cuh"
#include "kernels/keyed/vectors.hpp"

namespace orefold::keyed {

/// The operators that CUB provides are in gpu_primitives.cu, which takes long to compile.
class GpuVectors final : public Vectors {
 public:
  GpuVectors(Context& context, Place gpu) : context_(context), selection_(gpu), budget_(context.budget(gpu)) {}

  void for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) override;
  void copy(void* to, const void* from, Index bytes) override { gpu::copy(to, from, bytes); }
  void clear(void* memory, Index bytes) override { gpu::clear(memory, bytes); }
  void load(const Values& values, Index count, Integer* out) override;
  std::vector<Extent> extents(std::span<const Values> all, Index count) override;
  void compress(const Values& values, Index count, const Column& layout, Word* out) override;
  void scan(const Values& values, Index count, Integer* out) override;
  void prescan(const Values& values, Index count, Integer* out) override;
  void segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override;
  Index pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override;
  void sort(Records& records, Records& spare, Index count, int key_bits) override;
  void reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) override;
  Index stage(std::span<const Scan> scans, Records out) override;
  Index flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) override;
  void gather(Records records, const Integer* positions, Index count, Records out) override;
  void mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) override;
  void carry(Integer* low, Integer* high, Index count) override;

 private:
  /// Sorts single words by their lowest bits, and keeps the order of ties.
  void sort_words(Word*& words, Word*& spare, Index count, int bits);

  /// Calls `launch(Index* counter)` with a counter at zero, and returns what it has then.
  template <class Launch>
  Index counted(const Launch& launch) {
    const Buffer counter = budget_.allocate(sizeof(Index), "a counter");
    gpu::clear(counter.data(), sizeof(Index));
    launch(counter.data<Index>());
    return gpu::to_host(counter.data<Index>(), 1).front();
  }

  Context& context_;
  gpu::Selection selection_;
  Budget& budget_;
};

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
