#include "kernels/keyed/cuda_vectors.cuh"

namespace orefold::keyed {
namespace {

using gpu::for_items;

__device__ Integer across_warp(Combine combine, Integer value) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2) {
    value = combined(combine, value, __shfl_xor_sync(gpu::all_lanes, value, distance));
  }
  return value;
}

__device__ void find_range(const Values values, Index count, IntegerRange* range) {
  const Integer reference = values.at(0);
  Integer least = reference;
  Integer most = reference;
  Word varying = 0;
  for_values(values, values.column.is_constant() && values.guard.is_constant() ? 0 : count, [&](Integer value) {
    least = combined(Combine::min, least, value);
    most = combined(Combine::max, most, value);
    varying |= value ^ reference;
  });
  least = across_warp(Combine::min, least);
  most = across_warp(Combine::max, most);
  const Word high = __reduce_or_sync(gpu::all_lanes, static_cast<unsigned>(varying >> 32));
  varying = high << 32 | __reduce_or_sync(gpu::all_lanes, static_cast<unsigned>(varying));
  if (gpu::lane() != 0) return;
  combine_atomically(Combine::min, &range->least, least);
  combine_atomically(Combine::max, &range->most, most);
  atomicOr(reinterpret_cast<unsigned long long*>(&range->varying), varying);
}

__global__ void find_ranges(const Values* all, int columns, Index count, IntegerRange* ranges) {
  for (int column = 0; column < columns; ++column) find_range(all[column], count, ranges + column);
}

__global__ void mark_values(Values values, Index count, Integer origin, std::uint8_t* flags) {
  for_values(values, count, [=](Integer value) {
    if (flags[value - origin] == 0) flags[value - origin] = 1;
  });
}

/// Packs values into bit fields. Each thread writes whole words.
__global__ void compress_values(Values values, Index count, Column layout, Word* out) {
  const int bits = layout.bits;
  with_reader(values, [&](const auto& read) {
    for (Index word = gpu::first_item(); 64 * word < count * bits; word += gpu::item_step()) {
      const Index last = min(count, divide_up(64 * (word + 1), bits));
      Word packed = 0;
#pragma unroll 4
      for (Index item = 64 * word / bits; item < last; ++item) {
        const Word field = (static_cast<Word>(read(item)) - layout.base) >> layout.shift;
        const Index position = item * bits - 64 * word;
        packed |= position >= 0 ? field << position : field >> -position;
      }
      out[word] = packed;
    }
  });
}

__global__ void flag_changes(Records records, Index count, int key_bits, std::uint8_t* flags, Index* total) {
  Integer heads = 0;
#pragma unroll 4
  for (Index item = gpu::first_item(); item < count; item += gpu::item_step()) {
    const bool is_head = item == 0 || !records.have_same_key(item, item - 1, key_bits);
    flags[item] = is_head;
    heads += is_head;
  }
  heads = across_warp(Combine::add, heads);
  if (gpu::lane() == 0) combine_atomically(Combine::add, total, heads);
}

/// Combines each value into totals[key]. Neighbours often have one key, so a warp first combines each run. If `copied`
/// is positive, each thread block keeps that many totals of its own in shared memory.
__global__ void accumulate(Column keys, Values values, Combine combine, Index count, Integer* totals, int copied) {
  extern __shared__ Integer own[];
  const Integer identity = identity_of(combine);
  for (int key = threadIdx.x; key < copied; key += blockDim.x) own[key] = identity;
  __syncthreads();
  for (Index item = gpu::first_item(); item < round_up(count, gpu::warp_size); item += gpu::item_step()) {
    const Integer key = item < count ? keys[item] : -1;
    Integer value = item < count ? values.at(item) : identity;
    const Integer previous_key = __shfl_up_sync(gpu::all_lanes, key, 1);
    const unsigned heads = __ballot_sync(gpu::all_lanes, gpu::lane() == 0 || key != previous_key);
    const int followers = __clz(__brev(heads >> gpu::lane() >> 1 | 1U << (31 - gpu::lane())));
    for (int distance = 1; distance < gpu::warp_size && heads != gpu::all_lanes; distance *= 2) {
      const Integer later = __shfl_down_sync(gpu::all_lanes, value, distance);
      if (distance <= followers) value = combined(combine, value, later);
    }
    if ((heads >> gpu::lane() & 1) == 0 || value == identity) continue;
    if (copied > 0) {
      combine_atomically(combine, own + key, value);
    } else {
      combine_atomically(combine, totals + key, value);
    }
  }
  __syncthreads();
  for (int key = threadIdx.x; key < copied; key += blockDim.x) {
    if (own[key] != identity) combine_atomically(combine, totals + key, own[key]);
  }
}

}  // namespace

void CudaVectors::for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) {
  for (Index number = 0; number < tasks; ++number) {
    context_.poll();
    task(number, *this);
  }
}

void CudaVectors::load(const Values& values, Index count, Integer* out) {
  for_items(count, [=] __device__(Index item) { out[item] = values.at(item); });
}

std::vector<IntegerRange> CudaVectors::ranges(std::span<const Values> all, Index count) {
  const Buffer ranges = gpu::to_device(budget_, std::vector<IntegerRange>(all.size()), "ranges");
  const Buffer columns = gpu::to_device(budget_, all, "ranges");
  // Each warp ends with atomics on the same three words, so it should have much to read first.
  gpu::launch(find_ranges, gpu::grid_for(divide_up(count, 16)), columns.data<Values>(), static_cast<int>(all.size()),
              count, ranges.data<IntegerRange>());
  return gpu::to_host(ranges.data<IntegerRange>(), std::ssize(all));
}

void CudaVectors::compress(const Values& values, Index count, const Column& layout, Word* out) {
  gpu::launch(compress_values, gpu::grid_for(divide_up(count * layout.bits, 64)), values, count, layout, out);
}

/// Wide records stay where they are while their positions are sorted, by as much of the key as fits beside them.
void CudaVectors::sort(Records& records, Records& spare, Index count, int key_bits) {
  if (count < 2 || key_bits == 0) return;
  if (records.width == 1) return sort_words(records.words, spare.words, count, key_bits);
  const Buffer rooms = budget_.allocate(2 * count * 8, "sorting");
  Word* order = rooms.data<Word>();
  Word* other = order + count;
  const int step = 64 - static_cast<int>(std::bit_width(static_cast<Word>(count)));
  for (int done = 0; done < key_bits; done += step) {
    const int bits = std::min(step, key_bits - done);
    const Column part = records.field(done, bits);
    for_items(count, [=] __device__(Index item) {
      const Word position = done == 0 ? item : order[item] >> step;
      order[item] = position << step | part[static_cast<Index>(position)];
    });
    sort_words(order, other, count, bits);
  }
  for_items(count, [=] __device__(Index item) { order[item] >>= step; });
  gather(records, reinterpret_cast<const Integer*>(order), count, spare);
  std::swap(records, spare);
}

void CudaVectors::run_lengths(const Integer* starts, Index runs, Index end, Integer* out) {
  for_items(runs, [=] __device__(Index run) { out[run] = (run + 1 < runs ? starts[run + 1] : end) - starts[run]; });
}

Index CudaVectors::flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) {
  return counted(
      [&](Index* total) { gpu::launch(flag_changes, gpu::grid_for(count), records, count, key_bits, flags, total); });
}

void CudaVectors::gather(Records records, const Integer* positions, Index count, Records out) {
  for_items(count, [=] __device__(Index item) {
    for (int word = 0; word < records.width; ++word) out[item][word] = records[positions[item]][word];
  });
}

void CudaVectors::mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) {
  gpu::launch(mark_values, gpu::grid_for(count), Values{column}, count, origin, flags);
}

void CudaVectors::carry(Integer* low, Integer* high, Index count) {
  for_items(count, [=] __device__(Index item) { carry_digit(low[item], high[item]); });
}

std::unique_ptr<Vectors> cuda_vectors(Context& context, Place gpu) {
  return std::make_unique<CudaVectors>(context, gpu);
}

void accumulate_on_gpu(const Column& keys, const Values& values, Combine combine, Index count,
                       std::span<Integer> totals) {
  constexpr std::size_t most_copied = 4096;
  const int copied = totals.size() <= most_copied ? static_cast<int>(totals.size()) : 0;
  gpu::launch(accumulate, gpu::grid_for(divide_up(count, 8), copied * 8), keys, values, combine, count, totals.data(),
              copied);
}

}  // namespace orefold::keyed
