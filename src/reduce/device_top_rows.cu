#include "reduce/device_top_rows.cuh"

namespace orefold::gpu {
namespace {

/// Lists every `step`th row that comes before `cutoff`, and counts those that do not fit as well.
__global__ void collect(const double* keys, Index count, Index step, Index first_row, KeyedRow cutoff, KeyedRow* list,
                        unsigned capacity, unsigned* found) {
  for (Index row = first_item() * step; row < count; row += item_step() * step) {
    const KeyedRow entry{keys[row], first_row + row};
    if (!(entry < cutoff)) continue;
    const unsigned slot = atomicAdd(found, 1U);
    if (slot < capacity) list[slot] = entry;
  }
}

}  // namespace

void add_rows(Budget& budget, TopRows& top, const double* keys, Index count, Index first_row) {
  const Index capacity = std::min(count, std::max<Index>(1 << 14, 16 * top.capacity()));
  const Buffer list = budget.allocate(capacity * Index{sizeof(KeyedRow)}, "a sample of rows");
  const Buffer counter = budget.allocate(sizeof(unsigned), "a counter");
  KeyedRow cutoff = top.cutoff();
  // A spread-out sample gives a cutoff that lets about `step` times the wanted rows through. So each round samples
  // more densely under the last one's cutoff, and a list that overflows still tightens it.
  const Index refinement = std::max<Index>(2, capacity / (4 * (top.capacity() + 8)));
  for (Index step = divide_up(count, capacity);;) {
    clear(counter.data(), sizeof(unsigned));
    launch(collect, grid_for(divide_up(count, step)), keys, count, step, first_row, cutoff, list.data<KeyedRow>(),
           static_cast<unsigned>(capacity), counter.data<unsigned>());
    const Index found = to_host(counter.data<unsigned>(), 1).front();
    const bool complete = step == 1 && found <= capacity;
    TopRows sample(top.capacity());
    for (const KeyedRow& entry : to_host(list.data<KeyedRow>(), std::min(found, capacity))) {
      (complete ? top : sample).add(entry);
    }
    if (complete) return top.trim();
    sample.trim();
    cutoff = std::min(cutoff, sample.cutoff());
    step = divide_up(step, refinement);
  }
}

}  // namespace orefold::gpu
