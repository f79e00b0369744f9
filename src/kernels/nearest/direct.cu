// The filters for what half precision cannot tell apart. They take differences first, so no offset disturbs them.

#include <cmath>
#include <type_traits>

#include "kernels/filter_bound.hpp"
#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {
namespace {

constexpr int tile = word_bits;  // Queries, and references.
constexpr int own = 4;           // Of either, for a thread.
constexpr int team = tile / own;
constexpr int depth = 16;
constexpr int span_words = 16;
constexpr int direct_threads = team * team;

/// One side's part of a tile, as [column][row].
template <class Real>
struct alignas(16) Panel {
  Real values[depth][tile + 16 / sizeof(Real)];
};

/// Brings one row's columns into a panel, four at a time, and fetches the next four meanwhile.
template <class Real>
class Loader {
 public:
  __device__ Loader(const Vectors& vectors, int row, Real scale) : vectors_(vectors), row_(row), scale_(scale) {
    fetch(0);
  }

  __device__ static int place() { return static_cast<int>(threadIdx.x / quad); }

  __device__ void fetch(int first) {
    vectors_.visit(row_, [&](const auto* values) {
#pragma unroll
      for (int turn = 0; turn < depth / quad; ++turn) {
        const int column = first + turn * quad + seat_in_quad();
        fetched_[turn] = column < vectors_.columns ? static_cast<Real>(values[column]) : 0;
      }
    });
  }

  __device__ void store(Panel<Real>& panel) const {
#pragma unroll
    for (int turn = 0; turn < depth / quad; ++turn) {
      panel.values[turn * quad + seat_in_quad()][place()] = fetched_[turn] * scale_;
    }
  }

 private:
  const Vectors& vectors_;
  int row_;
  Real scale_;
  Real fetched_[depth / quad];
};

/// A thread's squared distances: in doubles those of `squared_distance`, and in floats fused and in any order.
template <class Real>
class Distances {
  static constexpr bool is_exact = std::is_same_v<Real, double>;
  static constexpr int lanes = is_exact ? distance_lanes : 1;

 public:
  __device__ static int first_query() { return static_cast<int>(threadIdx.x / team * own); }
  __device__ static int first_reference() { return static_cast<int>(threadIdx.x % team * own); }

  __device__ Distances(Loader<Real> queries, Loader<Real> references, int columns) {
    __shared__ Panel<Real> panels[2];
    for (int first = 0; first < columns; first += depth) {
      __syncthreads();
      queries.store(panels[0]);
      references.store(panels[1]);
      __syncthreads();
      queries.fetch(first + depth);
      references.fetch(first + depth);
#pragma unroll
      for (int column = 0; column < depth; ++column) {
        add(panels[0].values[column] + first_query(), panels[1].values[column] + first_reference(), column % lanes);
      }
    }
  }

  __device__ Real of(int query, int reference) const {
    const Real* sums = sums_[query][reference];
    if constexpr (is_exact) return join_lanes(sums[0], sums[1], sums[2], sums[3]);
    return sums[0];
  }

 private:
  struct alignas(16) Values {
    Real of[own];
  };

  __device__ void add(const Real* query_values, const Real* reference_values, int lane) {
    const Values queries = *reinterpret_cast<const Values*>(query_values);
    const Values references = *reinterpret_cast<const Values*>(reference_values);
#pragma unroll
    for (int item = 0; item < own * own; ++item) {
      Real& sum = sums_[item / own][item % own][lane];
      const Real difference = queries.of[item / own] - references.of[item % own];
      sum = is_exact ? sum + difference * difference : fma(difference, difference, sum);
    }
  }

  Real sums_[own][own][lanes] = {};
};

template <class T>
__device__ T from_teammate(T value, int step) {
  return __shfl_xor_sync(all_lanes, value, step);
}

/// Decides on one query's pairs. Where only the nearest is wanted, each tile's best lowers the bar for the rest.
class FloatJudge {
 public:
  using Real = float;

  FloatJudge() = default;
  __device__ FloatJudge(const Round& round, int position, double scale)
      : leeway_(1 + static_cast<float>(round.queries.vectors.columns + 8) * 0x1p-22F),
        limit_(widened(static_cast<float>(round.lists.ceilings[position] * scale * scale))) {}

  __device__ void tighten(const float (&keys)[own], const Index (& /*rows*/)[own]) {
    float least = fminf(fminf(keys[0], keys[1]), fminf(keys[2], keys[3]));
    for (int step = 1; step < team; step *= 2) least = fminf(least, from_teammate(least, step));
    limit_ = fminf(limit_, widened(least));
  }

  __device__ bool admits(float key, Index /*row*/) const { return key <= limit_; }

 private:
  __device__ float widened(float key) const { return key * leeway_ + underflow_allowance; }

  float leeway_;
  float limit_;
};

class ExactJudge {
 public:
  using Real = double;

  ExactJudge() = default;
  __device__ ExactJudge(const Round& round, int position, double /*scale*/)
      : limit_(round.list_of(position)[round.lists.length - 1]) {
    if (const double ceiling = round.lists.ceilings[position]; ceiling < limit_.key) limit_ = {ceiling, INT64_MAX};
  }

  __device__ void tighten(const double (&keys)[own], const Index (&rows)[own]) {
    const auto enter = [&](const KeyedRow& entry) { limit_ = entry < limit_ ? entry : limit_; };
#pragma unroll
    for (int item = 0; item < own; ++item) enter({keys[item], rows[item] + 1});
    for (int step = 1; step < team; step *= 2)
      enter({from_teammate(limit_.key, step), from_teammate(limit_.row, step)});
  }

  __device__ bool admits(double key, Index row) const { return KeyedRow{key, row} < limit_; }

 private:
  KeyedRow limit_;
};

template <class Judge>
__device__ void mark_tile(const Round& round, int first_member, int word, double scale, Judge (&judges)[own]) {
  using Real = typename Judge::Real;
  const int first = round.first + word * word_bits;
  // Places past the end repeat the last, and get no marks.
  const auto reference_at = [&](int place) { return round.references.order.at(min(first + place, round.last - 1)); };
  const int member = min(first_member + Loader<Real>::place(), round.subset.count - 1);
  const Distances<Real> distances(
      {round.queries.vectors, round.queries.order.at(round.subset.at(member)), static_cast<Real>(scale)},
      {round.references.vectors, reference_at(Loader<Real>::place()), static_cast<Real>(scale)},
      round.queries.vectors.columns);

  const int place = distances.first_reference();
  Index rows[own] = {};
#pragma unroll
  for (int item = 0; item < own && std::is_same_v<Real, double>; ++item) {
    rows[item] = round.first_row + reference_at(place + item);
  }
#pragma unroll
  for (int query = 0; query < own; ++query) {
    const Real keys[own] = {distances.of(query, 0), distances.of(query, 1), distances.of(query, 2),
                            distances.of(query, 3)};
    if (round.lists.length == 1) judges[query].tighten(keys, rows);
    MaskWord marks = 0;
#pragma unroll
    for (int item = 0; item < own; ++item) {
      marks |= first + place + item < round.last && judges[query].admits(keys[item], rows[item]) ? 1 << item : 0;
    }
    marks <<= place;
    for (int step = 1; step < team; step *= 2) marks |= from_teammate(marks, step);
    const int owner = first_member + distances.first_query() + query;
    if (place == 0 && owner < round.subset.count) round.words_of(owner)[word] = marks;
  }
}

template <class Judge>
__global__ void __launch_bounds__(direct_threads) mark_directly(const __grid_constant__ Round round, double scale) {
  const Index spans = divide_up(round.words(), span_words);
  const Index tiles = divide_up(round.subset.count, tile);
  for (Index item = blockIdx.x; item < tiles * spans; item += gridDim.x) {
    const auto first_member = static_cast<int>(item % tiles * tile);
    Judge judges[own];
#pragma unroll
    for (int query = 0; query < own; ++query) {
      const int member = first_member + Distances<typename Judge::Real>::first_query() + query;
      judges[query] = Judge(round, round.subset.at(min(member, round.subset.count - 1)), scale);
    }
    const auto first = static_cast<int>(item / tiles * span_words);
    for (int word = first; word < min(first + span_words, round.words()); ++word) {
      mark_tile(round, first_member, word, scale, judges);
    }
  }
}

template <class Judge>
void launch_marking(const Round& round, double scale) {
  const Index items = divide_up(round.subset.count, tile) * divide_up(round.words(), span_words);
  launch(mark_directly<Judge>, {items, direct_threads}, round, scale);
}

}  // namespace

void mark_in_floats(const Round& round, double filter_scale) {
  launch_marking<FloatJudge>(round, filter_scale);
}

void mark_exactly(const Round& round) {
  launch_marking<ExactJudge>(round, 1);
}

}  // namespace orefold::gpu::nearest
