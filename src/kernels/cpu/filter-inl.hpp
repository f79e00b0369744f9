#pragma once

// The fine filter scores centres in float32.

#include "kernels/cpu/tiles-inl.hpp"
#include "kernels/filter_bound.hpp"

namespace orefold::OREFOLD_TARGET {

/// One run of the filter. It packs a job's rows into tiles, ranks the centres for each, and reports labels and gaps.
template <class T>
class Filter {
 public:
  Filter(const FilterView& centres, const T* rows, const FilterJob& job) : centres_(centres), rows_(rows), job_(job) {}

  void run() {
    for_tiles(
        job_.count, centres_.columns, 0, static_cast<Label>(centres_.padded_count), [&](int row) { pack(row); },
        [&](int row, Label first, Label last) { rank(row, first, last); });
    report();
  }

 private:
  static constexpr int prefetch_turns = 4;  // The next tile is fetched during this many groups of centres.
  static constexpr int fetches = lanes == 16 ? 2 : 1;

  const T* row_at(Index slot) const { return rows_ + job_.chosen[minimum(slot, job_.listed - 1)] * centres_.columns; }

  /// Most tables are a single chunk of centres, and then each tile can reuse the first one's warm memory.
  float* tile_at(int row) const { return job_.scratch + (one_chunk_ ? 0 : row * centres_.columns); }

  [[gnu::noinline]] void pack(int first_row) {
    const Index columns = centres_.columns;
    const auto scale = static_cast<T>(centres_.scale);
    const float* origin = centres_.origin;
    for (int row = 0; row < tile_rows; row += lanes) {
      float* tile = tile_at(first_row) + row;
      const T* starts[lanes];
      for (int lane = 0; lane < lanes; ++lane) starts[lane] = row_at(first_row + row + lane);
      if (columns >= lanes) {
        transpose_into(tile, columns, [&](int lane, Index first) {
          return load_shifted(starts[lane] + first, origin + first, scale);
        });
        continue;
      }
      for (Index column = 0; column < columns; ++column) {
        T values[lanes];
        OREFOLD_UNROLL
        for (int lane = 0; lane < lanes; ++lane) values[lane] = starts[lane][column];
        const auto shifted = load<Vector<T, lanes>>(values) * scale - static_cast<T>(origin[column]);
        store(tile + column * tile_rows, __builtin_convertvector(shifted, Floats));
      }
    }
    measure(first_row);
    top_two_.reset(first_row);
    next_prefetch_ = first_row + tile_rows;
  }

  void measure(int first_row) {
    const float* tile = tile_at(first_row);
    Floats sums[tile_vectors] = {};
    for (Index column = 0; column < centres_.columns; ++column) {
      OREFOLD_UNROLL
      for (int part = 0; part < tile_vectors; ++part) {
        const auto values = load<Floats>(tile + column * tile_rows + part * lanes);
        sums[part] = multiply_add(sums[part], values, values);
      }
    }
    for (int part = 0; part < tile_vectors; ++part) store(norms_ + first_row + part * lanes, sums[part]);
  }

  /// The hardware cannot predict the gaps between chosen rows. Prefetching a few at a time hides their loads behind the
  /// arithmetic.
  OREFOLD_INLINE void prefetch(int count) {
    constexpr Index line = 64 / sizeof(T);
    const Index length = minimum(centres_.columns, 8 * line);
    for (int row = 0; row < count; ++row) {
      const T* start = row_at(next_prefetch_ + row);
      for (Index column = 0; column < length; column += line) __builtin_prefetch(start + column);
      __builtin_prefetch(start + length - 1);
    }
    next_prefetch_ += count;
  }

  /// Scores one group of centres. `between()` is called `fetches` times for each column.
  template <class Between>
  OREFOLD_INLINE void rank_group(int row, Label centre, Between between) {
    const Index columns = centres_.columns;
    const float* group = centres_.values + centre * columns;
    const auto entry = [&](int member, Index column) {
      if (member % (filter_group / fetches) == 0) between();
      return group[member * columns + column];
    };
    Floats scores[filter_group][tile_vectors];
    const auto bias = [&](int member) { return broadcast<Floats>(centres_.bias[centre + member]); };
    multiply_tile_by(tile_at(row), entry, columns, bias, scores);
    OREFOLD_UNROLL
    for (int part = 0; part < tile_vectors; ++part) {
      top_two_.update(row + part * lanes, centre, [&](int member) { return scores[member][part]; });
    }
  }

  /// Where most rows are chosen, this prefetches all the cache lines of the next tile's rows, one at a time amid the
  /// arithmetic. Returns the first centre that it has not ranked.
  OREFOLD_INLINE Label rank_while_fetching(int row, Label last) {
    const auto* ahead = reinterpret_cast<const char*>(row_at(next_prefetch_));
    const Index bytes = reinterpret_cast<const char*>(row_at(next_prefetch_ + tile_rows)) - ahead;
    const Label end = minimum(last, prefetch_turns * filter_group);
    const Index step = divide_up(bytes, end / filter_group * centres_.columns * fetches);
    if (step > 64 || bytes > 3 * tile_rows * centres_.columns * Index{sizeof(T)}) return 0;
    Index offset = 0;
    for (Label centre = 0; centre < end; centre += filter_group) {
      rank_group(row, centre, [&] { __builtin_prefetch(ahead + (offset += step)); });
    }
    return end;
  }

  [[gnu::noinline]] void rank(int row, Label first, Label last) {
    const bool prefetches = first == 0 && centres_.columns >= lanes;
    for (Label centre = prefetches ? rank_while_fetching(row, last) : first; centre < last; centre += filter_group) {
      if (prefetches && centre < prefetch_turns * filter_group) prefetch(tile_rows / prefetch_turns);
      rank_group(row, centre, [] {});
    }
  }

  void report() const {
    const int count = job_.count;
    float gaps[filter_batch];
    for (int row = 0; row < count; ++row) gaps[row] = centres_.slack[top_two_.label[row]];
    for (int row = 0; row < count; ++row) {
      gaps[row] = certain_gap(top_two_.best[row], top_two_.second[row], gaps[row], norms_[row], centres_.row_error);
    }
    for (int row = 0; row < count; ++row) {
      job_.labels[job_.chosen[row]] = top_two_.label[row];
      job_.gaps[job_.chosen[row]] = gaps[row];
    }
  }

  const FilterView centres_;
  const T* rows_;
  const FilterJob job_;
  const bool one_chunk_ = centres_.padded_count <= chunk_centres(centres_.columns);
  int next_prefetch_ = 0;
  TopTwoBatch top_two_;
  float norms_[filter_batch];
};

template <class T>
void filter(const FilterView& centres, const T* rows, const FilterJob& job) {
  Filter<T>(centres, rows, job).run();
}

}  // namespace orefold::OREFOLD_TARGET
