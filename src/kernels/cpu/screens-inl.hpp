#pragma once

#include "kernels/cpu/coarse-inl.hpp"
#include "kernels/cpu/distances-inl.hpp"
#include "kernels/screens.hpp"

namespace orefold::OREFOLD_TARGET {

/// Rows past the count repeat the last one.
template <class T>
void pack_coarsely(const FilterView& queries, float row_error, const T* rows, CoarseBatch& batch) {
  const Index stride = round_up(queries.columns, 32);
  const Index width = round_up(divide_up(queries.columns, 2), lanes);
  float* scratch = batch.tiles + filter_batch * stride / 2;
  auto* steps = reinterpret_cast<std::int16_t*>(scratch + stride);
  for (int first = 0; first < round_up(batch.count, tile_rows); first += lanes) {
    for (int lane = 0; lane < lanes; ++lane) {
      const T* row = rows + minimum(first + lane, batch.count - 1) * queries.columns;
      quantise(queries, row, scratch, {steps, stride, batch.bases + first, batch.units + first}, lane);
      batch.bases[first + lane] -= row_error * batch.bases[first + lane];
    }
    transpose_into(batch.tiles + first / tile_rows * tile_rows * width + first % tile_rows, width,
                   [&](int lane, Index pair) { return load<Floats>(steps + lane * stride + 2 * pair); });
  }
}

OREFOLD_INLINE void mark_bounds(int count, ScreenResult& out) {
  for (int member = 0; member < filter_group; ++member) {
    const auto limit = broadcast<Floats>(out.limits[member]);
    for (int word = 0; word < ScreenResult::words; ++word) {
      const int rows = minimum(count - 64 * word, 64);
      std::uint64_t marks = 0;
      for (int row = 0; row < rows; row += lanes) {
        marks |= std::uint64_t{lanes_at_most(load<Floats>(out.bounds[member] + 64 * word + row), limit)} << row;
      }
      out.marks[member][word] = rows > 0 ? marks & ~std::uint64_t{0} >> (64 - rows) : 0;
    }
  }
}

template <class Step>
[[gnu::noinline]] void bound_coarsely(const CoarseView& queries, Index first, const CoarseBatch& batch,
                                      ScreenResult& out, Step step) {
  const Index width = round_up(queries.width, lanes);
  for (int row = 0; row < batch.count; row += tile_rows) {
    Ints sums[filter_group][tile_vectors];
    multiply_tile(
        batch.tiles + row * width, queries.pairs + first * queries.width, queries.width, [](int) { return Ints{}; },
        sums, step);
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      const int place = row + part * lanes;
      OREFOLD_UNROLL
      for (int member = 0; member < filter_group; ++member) {
        const Floats score =
            coarse_score(queries, first + member, sums[member][part], load<Floats>(batch.units + place));
        store(out.bounds[member] + place, score + load<Floats>(batch.bases + place));
      }
    }
  }
}

inline void screen_coarsely(const CoarseView& queries, Index first, const CoarseBatch& batch, ScreenResult& out) {
  with_integer_step([&](auto step) { bound_coarsely(queries, first, batch, out, step); });
  mark_bounds(batch.count, out);
}

template <class T>
void screen_directly(const T* queries, Index columns, const T* tiles, int count, ScreenResult& out) {
  constexpr int width = sizeof(Floats) / sizeof(T);
  using Values = Vector<T, width>;
  for (int row = 0; row < round_up(count, lanes); row += 2 * width) {
    const T* tile = tiles + row / direct_tile_rows * direct_tile_rows * columns + row % direct_tile_rows;
    Values sums[filter_group][2] = {};
    for (Index column = 0; column < columns; ++column) {
      const T* values = tile + column * direct_tile_rows;
      const Values rows[] = {load<Values>(values), load<Values>(values + width)};
      OREFOLD_UNROLL
      for (int item = 0; item < 2 * filter_group; ++item) {
        const Values difference = rows[item % 2] - queries[item / 2 * columns + column];
        sums[item / 2][item % 2] = multiply_add(sums[item / 2][item % 2], difference, difference);
      }
    }
    OREFOLD_UNROLL
    for (int item = 0; item < 2 * filter_group; ++item) {
      const auto bounds = __builtin_convertvector(sums[item / 2][item % 2], Vector<float, width>);
      store(out.bounds[item / 2] + row + item % 2 * width, bounds);
    }
  }
  mark_bounds(count, out);
}

template <class T>
void measure_rows(const double* query, const T* const* rows, Index columns, double* out) {
  measure<rows_in_flight>(query, [&](int row) { return rows[row]; }, columns, out);
}

template <class T>
void measure_tile(const double* query, const T* tile, Index columns, double* out) {
  constexpr int width = lanes / 2;
  for (int row = 0; row < direct_tile_rows; row += width) {
    Doubles sums[distance_lanes] = {};
    for (Index first = 0; first < columns; first += distance_lanes) {
      OREFOLD_UNROLL
      for (int lane = 0; lane < distance_lanes; ++lane) {
        const Index column = first + lane;
        if (column >= columns) break;
        const Doubles values = load_doubles<width>(tile + column * direct_tile_rows + row);
        sums[lane] = add_squared_difference(sums[lane], values, broadcast<Doubles>(query[column]));
      }
    }
    store(out + row, join_lanes(sums[0], sums[1], sums[2], sums[3]));
  }
}

}  // namespace orefold::OREFOLD_TARGET
