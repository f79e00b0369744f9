#pragma once

// The coarse filter scores centres in 16-bit integers.

#include "kernels/cpu/tiles-inl.hpp"
#include "kernels/filter_bound.hpp"
#include "kernels/filter_tables.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
void quantise(const FilterView& centres, const T* row, float* scratch, const CoarseRows& out, Index slot) {
  const Index columns = centres.columns;
  const Index padded = round_up(columns, lanes);
  store(scratch + padded - lanes, Floats{});
  for (Index next = 0; next < columns; next += lanes) {
    const Index first = minimum(next, columns - lanes);
    store(scratch + first, load_shifted(row + first, centres.origin + first, static_cast<T>(centres.scale)));
  }
  Floats squares{};
  for (Index first = 0; first < padded; first += lanes) {
    const auto values = load<Floats>(scratch + first);
    squares = multiply_add(squares, values, values);
  }
  float norm = 0;
  for (int lane = 0; lane < lanes; ++lane) norm += squares[lane];
  const float unit = maximum(sqrtf(norm), coarse_shortest) / coarse_length;
  out.norms[slot] = norm;
  out.units[slot] = unit;

  const float steps_per_unit = 1 / unit;
  std::int16_t* steps = out.steps + slot * out.stride;
  for (Index first = 0; first < padded; first += lanes) {
    // Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits.
    const Floats rounded = load<Floats>(scratch + first) * steps_per_unit + 0x1.8p23F;
    store(steps + first, __builtin_convertvector(Ints(rounded), Vector<std::int16_t, lanes>));
  }
}

OREFOLD_INLINE Floats coarse_score(const CoarseView& centres, Index centre, Ints sums, Floats row_units) {
  const Floats product = __builtin_convertvector(sums, Floats) * centres.units[centre];
  return multiply_add(broadcast<Floats>(centres.bias[centre]), product, row_units);
}

template <class Step>
[[gnu::noinline]] void rank_coarse(const CoarseView& centres, const float* tile, const float* units,
                                   TopTwoBatch& top_two, int row, Label first, Label last, Step step) {
  for (Label centre = first; centre < last; centre += filter_group) {
    Ints sums[filter_group][tile_vectors];
    multiply_tile(tile, centres.pairs + centre * centres.width, centres.width, [](int) { return Ints{}; }, sums, step);
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      const auto row_units = load<Floats>(units + row + part * lanes);
      top_two.update(row + part * lanes, centre,
                     [&](int member) { return coarse_score(centres, centre + member, sums[member][part], row_units); });
    }
  }
}

inline void coarse_filter(const CoarseView& centres, const CoarseRows& rows, const CoarseJob& job,
                          DistanceBounds& out) {
  TopTwoBatch top_two;
  float units[filter_batch];
  float norms[filter_batch];
  const Index width = round_up(centres.width, lanes);
  const bool one_chunk = job.last - job.first <= chunk_centres(centres.width);
  const auto tile_at = [&](int row) { return job.scratch + (one_chunk ? 0 : row * width); };
  const auto pack = [&](int first_row) {
    for (int row = first_row; row < first_row + tile_rows; row += lanes) {
      const std::int16_t* starts[lanes];
      for (int lane = 0; lane < lanes; ++lane) {
        const Index slot = job.slots[minimum(row + lane, job.count - 1)];
        starts[lane] = rows.steps + slot * rows.stride;
        units[row + lane] = rows.units[slot];
        norms[row + lane] = rows.norms[slot];
      }
      transpose_into(tile_at(first_row) + row - first_row, width,
                     [&](int lane, Index pair) { return load<Floats>(starts[lane] + 2 * pair); });
    }
    top_two.reset(first_row);
  };
  for_tiles(job.count, centres.width, job.first, job.last, pack, [&](int row, Label first, Label last) {
    with_integer_step([&](auto step) { rank_coarse(centres, tile_at(row), units, top_two, row, first, last, step); });
  });

  const int count = job.count;
  const float row_error = centres.row_error;
  for (int row = 0; row < count; ++row) out.best_at_most[row] = centres.slack[top_two.label[row]];
  for (int row = 0; row < count; ++row) {
    const float error = row_error * norms[row] + underflow_allowance;
    out.best[row] = top_two.label[row];
    out.best_at_most[row] = distance_at_most(top_two.best[row] + out.best_at_most[row], norms[row], error);
    out.best_at_least[row] = distance_at_least(top_two.best[row], norms[row], error);
    out.others_at_least[row] = distance_at_least(top_two.second[row], norms[row], error);
  }
}

}  // namespace orefold::OREFOLD_TARGET
