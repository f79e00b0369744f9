// Runs programs on a GPU: a thread takes one item through every instruction, so nothing in between reaches memory.

#include "kernels/keyed/cuda_vectors.cuh"

namespace orefold::keyed {
namespace {

using Action = Instruction::Action;

constexpr int threads = 256;
constexpr Index tile_items = 32 * threads;

/// A tile is one thread block's share of a scan task.
struct ScanTile {
  const Instruction* program;
  int filter_length;
  int length;
  Index first;
  Index count;
  Index first_record;  // This is used only if no task has a filter.
};

/// Returns a step's value, and updates the index that the steps before it have built.
__device__ Integer value_of(const Instruction& step, Index item, Integer& index) {
  const bool is_index = step.action == Action::index;
  const Integer value = step.values.at(item, is_index ? 0 : index);
  index = is_index ? (index + value) * step.operand : 0;
  return value;
}

__device__ bool is_kept(const ScanTile& tile, Index item) {
  Word flags = 1;
  Integer index = 0;
  for (int number = 0; number + 1 < tile.filter_length; ++number) {
    const Instruction& step = tile.program[number];
    if (step.action == Action::logical_and) {
      flags = (flags >> 1) & (flags | ~Word{1});
    } else if (step.action == Action::logical_or) {
      flags = (flags >> 1) | (flags & 1);
    } else {
      const Integer value = value_of(step, item, index);
      if (step.action == Action::test) flags = flags << 1 | (value != 0);
    }
  }
  return (flags & 1) != 0;
}

__device__ void write_record(const ScanTile& tile, Index item, Word* record, int width) {
  const Word* const end = record + width;
  Word pending = 0;
  int filled = 0;
  Integer index = 0;
  for (int number = tile.filter_length; number < tile.length; ++number) {
    const Instruction& step = tile.program[number];
    const Integer value = value_of(step, item, index);
    if (step.action == Action::index || step.bits == 0) continue;
    const Word field = static_cast<Word>(value) - step.operand;
    pending |= field << filled;
    if ((filled += step.bits) < 64) continue;
    *record++ = pending;
    filled -= 64;
    pending = filled > 0 ? field >> (step.bits - filled) : 0;
  }
  for (; record < end; pending = 0) *record++ = pending;
}

/// Claims a record for each lane that wants one, with one atomic addition for the warp.
__device__ Index claim(bool wanted, Index* cursor) {
  const unsigned lanes = __ballot_sync(gpu::all_lanes, wanted);
  unsigned long long first = 0;
  if (gpu::lane() == 0 && lanes != 0) first = atomicAdd(reinterpret_cast<unsigned long long*>(cursor), __popc(lanes));
  return static_cast<Index>(__shfl_sync(gpu::all_lanes, first, 0)) + __popc(lanes & ((1U << gpu::lane()) - 1));
}

__global__ void __launch_bounds__(threads, 6)
    stage_tiles(const ScanTile* tiles, Index count, Records out, Index* cursor) {
  for (Index number = blockIdx.x; number < count; number += gridDim.x) {
    const ScanTile tile = tiles[number];
    for (Index done = threadIdx.x; done < round_up(tile.count, gpu::warp_size); done += threads) {
      const bool kept = done < tile.count && is_kept(tile, tile.first + done);
      const Index record = cursor != nullptr ? claim(kept, cursor) : tile.first_record + done;
      if (kept) write_record(tile, tile.first + done, out[record], out.width);
    }
  }
}

}  // namespace

Index CudaVectors::stage(std::span<const ScanTask> scans, Records out) {
  std::vector<Instruction> programs;
  for (const ScanTask& scan : scans) programs.insert(programs.end(), scan.program.begin(), scan.program.end());
  // The programs of many small pieces can outweigh their items.
  if (scans.size() > 1 && std::ssize(programs) * Index{sizeof(Instruction)} > budget_.available() / 2) {
    const Index staged = stage(scans.first(scans.size() / 2), out);
    return staged + stage(scans.subspan(scans.size() / 2), out.from(staged));
  }
  const Buffer sent_programs = gpu::to_device(budget_, programs, "a program");

  std::vector<ScanTile> tiles;
  const Instruction* program = sent_programs.data<Instruction>();
  Index items = 0;
  bool filters = false;
  for (const ScanTask& scan : scans) {
    const int filter = filter_length(scan.program);
    for (Index done = 0; done < scan.count; done += tile_items) {
      tiles.push_back({program, filter, static_cast<int>(scan.program.size()), scan.first + done,
                       std::min(tile_items, scan.count - done), items + done});
    }
    program += scan.program.size();
    items += scan.count;
    filters = filters || filter > 0;
  }
  const Buffer sent_tiles = gpu::to_device(budget_, tiles, "a program");
  const auto launch = [&](Index* cursor) {
    gpu::launch(stage_tiles, {std::ssize(tiles), threads}, sent_tiles.data<ScanTile>(), std::ssize(tiles), out, cursor);
  };
  if (filters) return counted(launch);
  launch(nullptr);
  return items;
}

}  // namespace orefold::keyed
