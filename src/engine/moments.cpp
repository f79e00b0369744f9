#include "engine/moments.hpp"

#include "kernels/distance.hpp"

namespace orefold {
namespace {

template <class T>
void add_rows(const CpuKernels& kernels, const MomentPass& pass, const Block& block, const T* values, Index first,
              Index count, SumGroup& sums) {
  std::vector<RowUpdate<T>> updates(count);
  for (Index row = 0; row < count; ++row) {
    updates[row] = {0, values + row * block.columns, pass.use_weights ? block.weight(first + row) : 1};
  }
  sums.add_rows<T>(block.worker, kernels, updates);
}

template <class T>
void add_block(const CpuKernels& kernels, const MomentPass& pass, const Block& block, const T* values, SumGroup& sums) {
  const Index columns = block.columns;
  const Index batch = std::min(block.rows, divide_up(2048, columns));
  std::vector<double> squares(pass.mean.empty() ? 0 : batch * columns);
  for (Index first = 0; first < block.rows; first += batch) {
    const Index count = std::min(batch, block.rows - first);
    const T* rows = values + first * columns;
    if (pass.mean.empty()) {
      add_rows(kernels, pass, block, rows, first, count, sums);
      continue;
    }
    for (Index start = 0; start < count * columns; start += columns) {
      for (Index column = 0; column < columns; ++column) {
        squares[start + column] = add_squared_difference<double>(0, rows[start + column], pass.mean[column]);
      }
    }
    add_rows(kernels, pass, block, squares.data(), first, count, sums);
  }
}

}  // namespace

std::unique_ptr<Step> cpu_step(const MomentPass& pass, Shard& shard) {
  const CpuKernels& kernels = cpu_kernels(shard.context().instruction_set());
  return step_from([&](const Block& block, Reduction& result) {
    block.visit([&](const auto* values) { add_block(kernels, pass, block, values, result.get<SumGroup>()); });
  });
}

Moments column_moments(Dataset& data, const Extent& extent, bool use_weights) {
  const auto average = [&](std::vector<double> mean) {
    std::vector<double> result(data.columns());
    data.fold(MomentPass{std::move(mean), extent, use_weights}).get<SumGroup>().totals().mean_row(0, result);
    return result;
  };
  Moments moments;
  moments.mean = average({});
  moments.variance = average(moments.mean);
  return moments;
}

}  // namespace orefold
