#include "engine/statistics/class_sums.hpp"
#include "kernels/cuda/slots.cuh"
#include "reduce/device_sums.cuh"

namespace orefold {
namespace {

/// A block, with what the kernels need to know of the pass.
struct KernelRows {
  Block block;
  SlotsView slots;
  bool has_labels;
  bool use_weights;

  __device__ int label(Index row) const { return has_labels ? __ldg(block.labels + row) : 0; }
  __device__ double weight(Index row) const { return counted_weight(block, row, use_weights); }

  /// Calls `use(row, column, value)` for every value of the columns that `is_wanted`. A thread keeps to one column
  /// if the grid is wide enough, so that no step divides.
  template <class T, class Wanted, class Use>
  __device__ void for_values(Wanted is_wanted, Use use) const {
    constexpr int loads_in_flight = 4;
    const T* __restrict__ values = static_cast<const T*>(block.values);
    const Index column_step = min(block.columns, gpu::item_step());
    const Index row_step = gpu::item_step() / column_step;
    const Index first_row = gpu::first_item() / column_step;
    if (first_row >= row_step) return;
    for (Index column = gpu::first_item() % column_step; column < block.columns; column += column_step) {
      if (!is_wanted(column)) continue;
      const T* next = values + first_row * block.columns + column;
      const Index value_step = row_step * block.columns;
      // A block's rows fit in an int, and 64-bit counters would double the work around each value.
      const auto step = static_cast<int>(row_step);
      const auto rows = static_cast<int>(block.rows);
      int row = static_cast<int>(first_row);
      for (; row + (loads_in_flight - 1) * step < rows; row += loads_in_flight * step) {
        T batch[loads_in_flight];
        int labels[loads_in_flight];
#pragma unroll
        for (int turn = 0; turn < loads_in_flight; ++turn, next += value_step) {
          batch[turn] = __ldg(next);
          labels[turn] = label(row + turn * step);
        }
#pragma unroll
        for (int turn = 0; turn < loads_in_flight; ++turn) use(row + turn * step, labels[turn], column, batch[turn]);
      }
#pragma unroll 1
      for (; row < rows; row += step, next += value_step) use(row, label(row), column, *next);
    }
  }
};

/// `plain` is for floats that are all present and weigh 1, with sums that fit in shared memory.
template <class T, bool plain>
__global__ void add_moments(KernelRows rows, gpu::SumsView values_view, gpu::SumsView squares_view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums values(values_view, shared);
  const gpu::BlockSums squares(squares_view, shared + values_view.shared_bytes() / 4);
  const auto width = static_cast<int>(rows.block.columns + 1);
  const auto holds_numbers = [&](Index column) { return rows.slots.categories(column) == 0; };
  rows.for_values<T>(holds_numbers, [&](Index row, int label, Index column, T value) {
    if constexpr (plain) {
      const int element = label * width + static_cast<int>(column);
      values.in_shared_memory().add_float(element, value);
      squares.in_shared_memory().add_square(element, value);
    } else if (!is_missing(value) && value != 0) {
      const Index element = Index{label} * width + column;
      const double weight = rows.weight(row);
      const double square = double{value} * value;
      values.add_weighted(element, value, weight);
#pragma unroll 1
      for (int part = 0; part < (sizeof(T) == 4 ? 1 : 2) && squares_view.size > 0; ++part) {
        squares.add_weighted(element, part == 0 ? square : product_error(value, value), weight);
      }
    }
  });
  for (Index row = gpu::first_item(); row < rows.block.rows; row += gpu::item_step()) {
    if constexpr (plain) {
      values.in_shared_memory().add(rows.label(row) * width + width - 1, 1.0F);
    } else {
      values.add(Index{rows.label(row)} * width + width - 1, rows.weight(row));
    }
  }
  values.flush();
  squares.flush();
}

template <class T>
__global__ void add_tallies(KernelRows rows, Index slots, bool counts_zeros, gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums tallies(view, shared);
  rows.for_values<T>([](Index) { return true; },
                     [&](Index row, int label, Index column, T value) {
                       const Index slot = tally_slot(rows.slots, column, value, counts_zeros);
                       if (slot >= 0) tallies.add(label * slots + slot, rows.weight(row));
                     });
  tallies.flush();
}

/// Adds sparse rows, with a warp for each.
__global__ void add_entries(KernelRows rows, Index width, gpu::SumsView values_view, gpu::SumsView squares_view) {
  extern __shared__ unsigned shared[];
  const Entries& entries = rows.block.entries;
  const gpu::BlockSums values(values_view, shared);
  const gpu::BlockSums squares(squares_view, shared + values_view.shared_bytes() / 4);
  for (Index row = gpu::first_item() / gpu::warp_size; row < entries.rows; row += gpu::item_step() / gpu::warp_size) {
    const Index start = rows.label(row) * width;
    const double weight = rows.weight(row);
    for (Index entry = entries.first(row) + gpu::lane(); entry < entries.first(row + 1); entry += gpu::warp_size) {
      const double value = entries.values[entry];
      values.add_weighted(start + entries.indices[entry], value, weight);
      if (squares_view.size == 0) continue;
      squares.add_weighted(start + entries.indices[entry], value * value, weight);
      squares.add_weighted(start + entries.indices[entry], product_error(value, value), weight);
    }
    if (gpu::lane() == 0) values.add(start + width - 1, weight);
  }
  values.flush();
  squares.flush();
}

BitRange range_of_values(const ClassSumsPass& pass, Shard& shard) {
  // A sparse row may repeat a column.
  return shard.is_sparse() ? pass.value_range.values.summed(shard.entry_count()) : pass.value_range.values;
}

BitRange range_of_squares(const ClassSumsPass& pass) {
  const BitRange squares = pass.value_range.values.squared();
  return {squares.low, std::max(squares.high, squares.low + 48) + limb_bits};  // `add_square` needs one more word.
}

class CudaClassSums final : public Step {
 public:
  CudaClassSums(const ClassSumsPass& pass, Shard& shard)
      : pass_(pass),
        shard_(shard),
        weights_(pass.use_weights ? pass.value_range.weights : BitRange{}),
        slots_(shard.budget(), pass.slots),
        values_(sums("column sums", true, width(), range_of_values(pass, shard).or_else({}))),
        squares_(sums("sums of squares", !pass.totals_only, width(), range_of_squares(pass))),
        tallies_(sums("counts", pass.has_tallies(), pass.slots.count(), {})) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    if (!shard_.is_sparse()) return block.visit([&]<class T>(const T* /*values*/) { add_dense<T>(block); });
    const Index shared_bytes = values_.view().shared_bytes() + squares_.view().shared_bytes();
    gpu::launch(add_entries, gpu::grid_for(block.rows * gpu::warp_size, shared_bytes), kernel_rows(block), width(),
                values_.view(), squares_.view());
  }

  void finish(Reduction& reduction) override {
    values_.add_to(shard_.context(), reduction.get<SumGroup>(ClassSumsPass::values).totals());
    squares_.add_to(shard_.context(), reduction.get<SumGroup>(ClassSumsPass::squares).totals());
    tallies_.add_to(shard_.context(), reduction.get<SumGroup>(ClassSumsPass::tallies).totals());
  }

 private:
  Index width() const { return pass_.slots.columns() + 1; }

  KernelRows kernel_rows(const Block& block) const {
    return {block, slots_.view(), pass_.classes > 1, pass_.use_weights};
  }

  gpu::DeviceSums sums(const char* name, bool is_wanted, Index width, const BitRange& terms) const {
    return {shard_.context(),
            shard_.place(),
            name,
            is_wanted ? pass_.classes : 0,
            width,
            terms.times(weights_).summed(shard_.rows())};
  }

  template <class T>
  void add_dense(const Block& block) const {
    const KernelRows rows = kernel_rows(block);
    const Index items = block.rows * block.columns;
    const gpu::SumsView& values = values_.view();
    const gpu::SumsView& squares = squares_.view();
    auto* kernel = add_moments<T, false>;
    if constexpr (std::is_same_v<T, float>) {
      const bool is_unweighted = pass_.use_weights ? block.weights == nullptr : block.dropped == nullptr;
      if (is_unweighted && !pass_.value_range.has_missing && values.copied_per_block && squares.copied_per_block &&
          squares.size > 0) {
        kernel = add_moments<T, true>;
      }
    }
    gpu::launch(kernel, gpu::grid_for(items, values.shared_bytes() + squares.shared_bytes()), rows, values, squares);
    if (!pass_.has_tallies()) return;
    gpu::launch(add_tallies<T>, gpu::grid_for(items, tallies_.view().shared_bytes()), rows, pass_.slots.count(),
                pass_.counts_zeros, tallies_.view());
  }

  const ClassSumsPass& pass_;
  Shard& shard_;
  BitRange weights_;
  gpu::DeviceSlots slots_;
  gpu::DeviceSums values_;
  gpu::DeviceSums squares_;
  gpu::DeviceSums tallies_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const ClassSumsPass& pass, Shard& shard) {
  return std::make_unique<CudaClassSums>(pass, shard);
}

}  // namespace orefold
