#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>
#include <cuda/std/functional>

#include "core/message.hpp"
#include "kernels/keyed/cuda_vectors.cuh"
#include "orefold/error.hpp"

namespace orefold::keyed {
namespace {

/// CUB unrolls its loads many times, and a copy of every map in each would take minutes to compile.
__device__ __noinline__ Integer mapped(Values values, Integer value, Integer second) {
  return values.mapped(values.map, value, second);
}

/// Gives CUB's iterators the value of an item.
struct ValuesReader {
  Values values;

  __device__ Integer operator()(Index item) const {
    const Integer second = values.guard[item];
    if (values.is_guarded_out(second)) return values.otherwise;
    const Integer value = values.column[item];
    return values.map == Map::none ? value : mapped(values, value, second);
  }
};

struct Combiner {
  Combine combine;

  __device__ Integer operator()(Integer left, Integer right) const { return combined(combine, left, right); }
};

template <class Read>
auto reading(const Read& read) {
  return thrust::make_transform_iterator(thrust::counting_iterator<Index>(0), read);
}

/// The CUB of CUDA 12.0 compares keys in the value type of their output, which a plain discard iterator lacks.
struct UnusedKeys : thrust::discard_iterator<> {
  using value_type = Integer;
};

/// Calls `call(scratch, bytes, count)` once to learn the size of its scratch, and again to run.
template <class Call>
void run(Budget& budget, Index count, const Call& call) {
  if (count > INT32_MAX) throw LimitError(message("A GPU takes 2^31 items at a time at most, not ", count, "."));
  if (count == 0) return;
  std::size_t bytes = 0;
  gpu::check(call(nullptr, bytes, static_cast<int>(count)), "size a primitive");
  const Buffer scratch = budget.allocate(static_cast<Index>(bytes), "a primitive's scratch");
  gpu::check(call(scratch.data(), bytes, static_cast<int>(count)), "run a primitive");
}

}  // namespace

void CudaVectors::scan(const Values& values, Index count, Integer* out) {
  load(values, count, out);
  run(budget_, count, [&](void* scratch, std::size_t& bytes, int items) {
    return cub::DeviceScan::InclusiveSum(scratch, bytes, out, out, items, cudaStreamPerThread);
  });
}

void CudaVectors::prescan(const Values& values, Index count, Integer* out) {
  if (count == 0) return;
  gpu::clear(out, sizeof *out);
  scan(values, count - 1, out + 1);
}

void CudaVectors::segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) {
  const Buffer segments = budget_.allocate(count * 8, "segment numbers");
  scan({Column::of(flags)}, count, segments.data<Integer>());
  load(values, count, out);
  run(budget_, count, [&](void* scratch, std::size_t& bytes, int items) {
    return cub::DeviceScan::InclusiveSumByKey(scratch, bytes, segments.data<Integer>(), out, out, items,
                                              cuda::std::equal_to<>{}, cudaStreamPerThread);
  });
}

Index CudaVectors::pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) {
  return counted([&](Index* kept) {
    run(budget_, count, [&](void* scratch, std::size_t& bytes, int items) {
      return cub::DeviceSelect::Flagged(scratch, bytes, reading(ValuesReader{values}), flags, out, kept, items,
                                        cudaStreamPerThread);
    });
  });
}

void CudaVectors::sort_words(Word*& words, Word*& spare, Index count, int bits) {
  cub::DoubleBuffer<Word> buffers(words, spare);
  run(budget_, count, [&](void* scratch, std::size_t& bytes, int items) {
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, buffers, items, 0, bits, cudaStreamPerThread);
  });
  words = buffers.Current();
  spare = buffers.Alternate();
}

void CudaVectors::reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) {
  std::vector<Buffer> loaded;
  const auto as_fields = [&](const Values& given) {
    if (FieldReader::can_read(given)) return reading(FieldReader(given.column));
    const Column& column = given.column;
    if (given.is_plain() && column.form == Column::Form::numbers && column.type == Scalar::int64) {
      return reading(FieldReader({column.data, 64 * column.offset, 64 * column.stride, 0, 64}));
    }
    auto* numbers = loaded.emplace_back(budget_.allocate(8 * count, "sorting")).data<Integer>();
    load(given, count, numbers);
    return reading(FieldReader({numbers, 0, 64, 0, 64}));
  };
  const auto key_fields = as_fields({keys});
  const auto value_fields = as_fields(values);
  run(budget_, count, [&](void* scratch, std::size_t& bytes, int items) {
    return cub::DeviceReduce::ReduceByKey(scratch, bytes, key_fields, UnusedKeys(), value_fields, out,
                                          thrust::discard_iterator<>(), Combiner{combine}, items, cudaStreamPerThread);
  });
}

}  // namespace orefold::keyed
