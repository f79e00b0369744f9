#include "mining/linear/cpu_tile.hpp"

namespace orefold::linear {
namespace {

/// A stride that is a multiple of 512 bytes would crowd a tile's rows into a few sets of the cache.
Index padded_stride(Index width) {
  const Index stride = round_up(width, product_padding);
  return stride + (stride % 64 == 0 ? product_padding : 0);
}

}  // namespace

HostArray<double> zeros_in(Budget& budget, Index size) {
  HostArray<double> zeros(budget, size, "tiles of rows");
  std::ranges::fill(zeros, 0.0);
  return zeros;
}

CpuMap::CpuMap(const LinearMap& map, Shard& shard, bool is_for_gram)
    : view(map.view(host_arrays)),
      budget(shard.budget()),
      kernels(cpu_kernels(shard.context().instruction_set())),
      instructions(shard.context().instruction_set()),
      stride(shard.is_sparse() ? 0 : padded_stride(map.inputs())),
      output_stride(map.outputs > 1 ? padded_stride(map.outputs) : map.outputs),
      padded(budget, map.inputs() * output_stride, "the coefficients"),
      sparse_constants(shard.is_sparse() ? map.sparse_constants() : std::vector<double>{}) {
  // With one output, a tile stays in the nearest cache. With more, it must be long enough to repay reading the map.
  const Index values = is_for_gram || map.outputs > 1 ? Index{1} << 18 : Index{1} << 11;
  tile_rows = std::clamp<Index>(values / (stride + output_stride) / 8 * 8, 8, is_for_gram ? most_tile_rows : 64);
  shard.context().for_ranges(map.inputs(), 4 * output_stride + 1, [&](Index first, Index last) {
    for (Index input = first; input < last; ++input) {
      double* line = padded.data() + input * output_stride;
      std::fill(std::copy_n(map.coefficients.begin() + input * map.outputs, map.outputs, line), line + output_stride,
                0);
    }
  });
}

RowTile::RowTile(const CpuMap& map)
    : map_(map),
      inputs_(zeros_in(map.budget, map.tile_rows * map.stride)),
      outputs_(zeros_in(map.budget, map.tile_rows * map.output_stride)),
      terms_(map.budget, map.tile_rows * map.view.categorical, "tiles of rows") {}

void RowTile::load(const Block& block, Index first) {
  rows_ = std::min(map_.tile_rows, block.rows - first);
  if (!map_.sparse_constants.empty()) {
    for (Index row = 0; row < rows_; ++row) multiply_sparse(block, first + row, outputs(row));
    return;
  }
  block.visit([&](const auto* values) { load_inputs(block, first, values); });
  if (map_.view.outputs > 0) multiply();
}

template <class T>
void RowTile::load_inputs(const Block& block, Index first, const T* values) {
  const MapView view = map_.view;
  const Index plain = view.columns == nullptr ? view.numbers : 0;
  const T* rows = values + first * block.columns;
  if constexpr (sizeof(T) == 4) {
    if (plain > 0) map_.kernels.linear->shift_floats(rows, rows_, plain, view.shift, inputs(), map_.stride);
  } else {
    if (plain > 0) map_.kernels.linear->shift_doubles(rows, rows_, plain, view.shift, inputs(), map_.stride);
  }
  for (Index row = 0; row < rows_; ++row) {
    double* own = inputs(row);
    for (Index input = plain; input < view.inputs(); ++input) own[input] = view.input<T>(block, first + row, input);
    for (Index number = 0; number < view.categorical; ++number)
      terms_[row * view.categorical + number] = view.term<T>(block, first + row, number);
  }
}

void RowTile::multiply_sparse(const Block& block, Index row, double* outputs) {
  const MapView& view = map_.view;
  const Index stride = map_.output_stride;
  const double* table = map_.padded.data();
  const SparseRow own = row_of(block.entries, row);
  std::ranges::copy(map_.sparse_constants, outputs);
  if (stride == 1) {
    outputs[0] = view.sparse_output(block, row, 0, outputs[0]);
    return;
  }
  lines_.resize(own.size + view.targets);
  for (Index at = 0; at < own.size; ++at) lines_[at] = {table + own.columns[at] * stride, own.values[at]};
  for (Index target = 0; target < view.targets; ++target) {
    const Index input = view.numbers + target;
    lines_[own.size + target] = {table + input * stride, view.input<double>(block, row, input)};
  }
  add_lines(map_.instructions, lines_.data(), std::ssize(lines_), round_up(view.outputs, product_padding), outputs);
}

void RowTile::multiply() {
  const MapView& view = map_.view;
  if (view.outputs == 1) {
    map_.kernels.dots(map_.padded.data(), inputs(), map_.stride, rows_, view.inputs(), outputs());
  } else {
    std::fill_n(outputs(), rows_ * map_.output_stride, 0.0);
    map_.kernels.linear->add_product({inputs(), map_.stride, 1, map_.padded.data(), map_.output_stride, outputs(),
                                      map_.output_stride, rows_, round_up(view.outputs, product_padding),
                                      view.inputs()});
  }
  for (Index row = 0; row < rows_ && view.categorical > 0; ++row) {
    for (Index output = 0; output < view.outputs; ++output) {
      double total = outputs(row)[output];
      for (const Index term : terms(row)) total += view.coefficients[term * view.outputs + output];
      outputs(row)[output] = total;
    }
  }
}

}  // namespace orefold::linear
