#pragma once

// Scores rows against all centres and keeps the two lowest scores. Rows lie across the lanes, so there is no
// horizontal step, and any number of centres and columns fills the vectors.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"
#include "kernels/filter_bound.hpp"
#include "kernels/filter_tables.hpp"

namespace orefold::OREFOLD_TARGET {

/// With filter_group centres, this fills the registers: 24 accumulators of 32, or 12 of 16.
inline constexpr int tile_vectors = lanes == 16 ? 4 : 2;
inline constexpr int tile_rows = tile_vectors * lanes;
static_assert(filter_batch % tile_rows == 0);

/// All tiles of a batch meet this many bytes of centres before the next, so centres come from memory once.
inline constexpr Index centre_chunk_bytes = Index{96} << 10;

struct alignas(64) Standings {
  float best[filter_batch];
  float second[filter_batch];
  Label label[filter_batch];
  float norm[filter_batch];
  float unit[filter_batch];  // Coarse filter only.
};

template <class T>
OREFOLD_INLINE Floats load_shifted(const T* row, const float* origin, T scale) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return load<Floats>(row) * scale - load<Floats>(origin);
  } else {
    constexpr int half = lanes / 2;
    float shifted[lanes];
    for (int first = 0; first < lanes; first += half) {
      const auto wide = load_doubles<half>(row + first) * scale - load_doubles<half>(origin + first);
      store(shifted + first, __builtin_convertvector(wide, Vector<float, half>));
    }
    return load<Floats>(shifted);
  }
}

/// Writes one vector's worth of shifted rows to `tile`, which is laid out as [column][tile_rows].
template <class T>
void pack_rows(const FilterView& centres, const T* const* rows, float* tile) {
  const Index columns = centres.columns;
  const auto scale = static_cast<T>(centres.scale);
  if (columns < lanes) {
    for (Index column = 0; column < columns; ++column) {
      const T origin = centres.origin[column];
      for (int lane = 0; lane < lanes; ++lane) {
        tile[column * tile_rows + lane] = static_cast<float>(rows[lane][column] * scale - origin);
      }
    }
    return;
  }
  for (Index next = 0; next < columns; next += lanes) {
    const Index first = minimum(next, columns - lanes);  // The last square overlaps the one before it.
    Floats square[lanes];
    OREFOLD_UNROLL
    for (int lane = 0; lane < lanes; ++lane) {
      square[lane] = load_shifted(rows[lane] + first, centres.origin + first, scale);
    }
    transpose(square);
    OREFOLD_UNROLL
    for (int lane = 0; lane < lanes; ++lane) store(tile + (first + lane) * tile_rows, square[lane]);
  }
}

inline void measure_tile(const float* tile, Index columns, float* norms) {
  Floats sums[tile_vectors] = {};
  for (Index column = 0; column < columns; ++column) {
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      const auto values = load<Floats>(tile + column * tile_rows + part * lanes);
      sums[part] = multiply_add(sums[part], values, values);
    }
  }
  for (int part = 0; part < tile_vectors; ++part) store(norms + part * lanes, sums[part]);
}

inline void quantise_tile(const float* tile, Index columns, const float* norms, float* units, float* pairs) {
  for (int row = 0; row < tile_rows; ++row) units[row] = maximum(sqrtf(norms[row]), coarse_shortest) / coarse_length;
  for (int first = 0; first < tile_rows; first += lanes) {
    const Floats steps_per_unit = 1 / load<Floats>(units + first);
    // Adding 1.5 * 2^23 leaves the nearest integer in a float's low bits.
    const auto steps = [&](Index column) {
      return Vector<std::uint32_t, lanes>(load<Floats>(tile + column * tile_rows + first) * steps_per_unit + 0x1.8p23F);
    };
    for (Index column = 0; column < columns; column += 2) {
      auto pair = steps(column) & 0xFFFF;
      if (column + 1 < columns) pair |= steps(column + 1) << 16;
      store(pairs + column / 2 * tile_rows + first, pair);
    }
  }
}

/// Dot products of a tile with filter_group centres. `V` is Floats, or Ints for pairs of 16-bit integers.
template <class V, class Entry>
OREFOLD_INLINE void add_products(const float* tile, const Entry* group, Index width,
                                 V (&sums)[filter_group][tile_vectors]) {
  for (Index column = 0; column < width; ++column) {
    V rows[tile_vectors];
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) rows[part] = load<V>(tile + column * tile_rows + part * lanes);
    OREFOLD_UNROLL
    for (int member = 0; member < filter_group; ++member) {
      const V centre = broadcast<V>(group[member * width + column]);
      OREFOLD_UNROLL
      for (int part = 0; part < tile_vectors; ++part) {
        sums[member][part] = multiply_add(sums[member][part], rows[part], centre);
      }
    }
  }
}

/// Enters a group's scores for one vector of rows. `score(member)` gives them.
template <class Score>
OREFOLD_INLINE void rank_group(Standings& standings, int row, Label first_centre, Score score) {
  auto best = load<Floats>(standings.best + row);
  auto second = load<Floats>(standings.second + row);
  auto label = load<Ints>(standings.label + row);
  OREFOLD_UNROLL
  for (int member = 0; member < filter_group; ++member) {
    const Floats value = score(member);
    label = value < best ? broadcast<Ints>(first_centre + member) : label;
    second = minimum(second, maximum(best, value));
    best = minimum(best, value);
  }
  store(standings.best + row, best);
  store(standings.second + row, second);
  store(standings.label + row, label);
}

[[gnu::noinline]] inline void rank_fine(const FilterView& centres, Label first, Label last, const float* tile,
                                        Standings& standings, int row) {
  for (Label centre = first; centre < last; centre += filter_group) {
    Floats sums[filter_group][tile_vectors];
    OREFOLD_UNROLL
    for (int member = 0; member < filter_group; ++member) {
      OREFOLD_UNROLL
      for (Floats& sum : sums[member]) sum = broadcast<Floats>(centres.bias[centre + member]);
    }
    add_products(tile, centres.values + centre * centres.columns, centres.columns, sums);
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      rank_group(standings, row + part * lanes, centre, [&](int member) { return sums[member][part]; });
    }
  }
}

[[gnu::noinline]] inline void rank_coarse(const FilterView& centres, Label first, Label last, const float* tile,
                                          Standings& standings, int row) {
  const Index width = divide_up(centres.columns, 2);
  for (Label centre = first; centre < last; centre += filter_group) {
    Ints sums[filter_group][tile_vectors] = {};
    add_products(tile, centres.pairs + centre * width, width, sums);
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      const auto row_units = load<Floats>(standings.unit + row + part * lanes);
      rank_group(standings, row + part * lanes, centre, [&](int member) {
        const Floats product = __builtin_convertvector(sums[member][part], Floats) * centres.units[centre + member];
        return multiply_add(broadcast<Floats>(centres.bias[centre + member]), product, row_units);
      });
    }
  }
}

/// Packs the job's rows into tiles, and returns the tiles that the chosen filter reads.
template <class T>
const float* pack_batch(const FilterView& centres, const T* rows, const FilterJob& job, Standings& standings) {
  const Index columns = centres.columns;
  float* pairs = job.scratch + filter_batch * columns;
  for (int first = 0; first < job.count; first += tile_rows) {
    const T* starts[tile_rows];
    for (int row = 0; row < tile_rows; ++row) {
      starts[row] = rows + job.chosen[minimum(first + row, job.count - 1)] * columns;
      standings.best[first + row] = standings.second[first + row] = __builtin_inff();
      standings.label[first + row] = 0;
    }
    float* tile = job.scratch + first * columns;
    for (int row = 0; row < tile_rows; row += lanes) pack_rows(centres, starts + row, tile + row);
    measure_tile(tile, columns, standings.norm + first);
    if (centres.pairs != nullptr) {
      quantise_tile(tile, columns, standings.norm + first, standings.unit + first,
                    pairs + first * divide_up(columns, 2));
    }
  }
  return centres.pairs != nullptr ? pairs : job.scratch;
}

inline void report(const FilterView& centres, const Standings& standings, const FilterJob& job) {
  float gaps[filter_batch];
  for (int row = 0; row < job.count; ++row) gaps[row] = centres.slack[standings.label[row]];
  for (int row = 0; row < job.count; ++row) {
    gaps[row] =
        certain_gap(standings.best[row], standings.second[row], gaps[row], standings.norm[row], centres.row_error);
  }
  for (int row = 0; row < job.count; ++row) {
    job.labels[job.chosen[row]] = standings.label[row];
    job.gaps[job.chosen[row]] = gaps[row];
  }
}

template <class T>
void filter(const FilterView& centres, const T* rows, const FilterJob& job) {
  Standings standings;
  const float* tiles = pack_batch(centres, rows, job, standings);
  const bool coarse = centres.pairs != nullptr;
  const auto rank = coarse ? rank_coarse : rank_fine;
  const Index width = coarse ? divide_up(centres.columns, 2) : centres.columns;
  const Index chunk = round_up(divide_up(centre_chunk_bytes, width * 4), filter_group);
  for (Index first = 0; first < centres.padded_count; first += chunk) {
    const auto last = static_cast<Label>(minimum(first + chunk, centres.padded_count));
    for (int row = 0; row < job.count; row += tile_rows) {
      rank(centres, static_cast<Label>(first), last, tiles + row * width, standings, row);
    }
  }
  report(centres, standings, job);
}

}  // namespace orefold::OREFOLD_TARGET
