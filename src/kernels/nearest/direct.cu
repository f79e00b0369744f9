// These filters separate what half precision cannot. They take differences first, so no offset disturbs them.

#include <cmath>
#include <type_traits>

#include "kernels/filter_bound.hpp"
#include "kernels/nearest/round.cuh"

namespace orefold::gpu::nearest {
namespace {

constexpr int tile = word_bits;  // A tile has this many queries, and as many references.
constexpr int thread_tile = 4;   // A thread has this many of each.
constexpr int threads_per_side = tile / thread_tile;
constexpr int depth = 16;
constexpr int span_words = 16;
constexpr int direct_threads = threads_per_side * threads_per_side;

/// One side's part of a tile, as [column][row].
template <class Real>
struct alignas(16) Panel {
  Real values[depth][tile + 16 / sizeof(Real)];
};

/// Brings one row's columns into a panel, four at a time, and fetches the next four meanwhile.
template <class Real>
class Loader {
 public:
  __device__ Loader(const RowVectors& vectors, int row, Real scale) : vectors_(vectors), row_(row), scale_(scale) {
    fetch(0);
  }

  __device__ static int place() { return static_cast<int>(threadIdx.x / quad); }

  __device__ void fetch(int first) {
    vectors_.visit(row_, [&](const auto* values) {
#pragma unroll
      for (int turn = 0; turn < depth / quad; ++turn) {
        const int column = first + turn * quad + lane_in_quad();
        fetched_[turn] = column < vectors_.columns ? static_cast<Real>(values[column]) : 0;
      }
    });
  }

  __device__ void store(Panel<Real>& panel) const {
#pragma unroll
    for (int turn = 0; turn < depth / quad; ++turn) {
      panel.values[turn * quad + lane_in_quad()][place()] = fetched_[turn] * scale_;
    }
  }

 private:
  const RowVectors& vectors_;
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
  __device__ static int first_query() { return static_cast<int>(threadIdx.x / threads_per_side * thread_tile); }
  __device__ static int first_reference() { return static_cast<int>(threadIdx.x % threads_per_side * thread_tile); }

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
    Real of[thread_tile];
  };

  __device__ void add(const Real* query_values, const Real* reference_values, int lane) {
    const Values queries = *reinterpret_cast<const Values*>(query_values);
    const Values references = *reinterpret_cast<const Values*>(reference_values);
#pragma unroll
    for (int item = 0; item < thread_tile * thread_tile; ++item) {
      Real& sum = sums_[item / thread_tile][item % thread_tile][lane];
      const Real difference = queries.of[item / thread_tile] - references.of[item % thread_tile];
      sum = is_exact ? sum + difference * difference : fma(difference, difference, sum);
    }
  }

  Real sums_[thread_tile][thread_tile][lanes] = {};
};

template <class T>
__device__ T from_xor_lane(T value, int step) {
  return __shfl_xor_sync(all_lanes, value, step);
}

/// The threshold under which one query's pairs are marked, in float32. Where only the nearest is wanted, each tile's
/// best lowers it for the rest.
class FloatThreshold {
 public:
  using Real = float;

  FloatThreshold() = default;
  __device__ FloatThreshold(const SearchRound& round, int position, double scale)
      : error_factor_(1 + static_cast<float>(round.queries.vectors.columns + 8) * 0x1p-22F),
        limit_(widened(static_cast<float>(round.lists.ceilings[position] * scale * scale))) {}

  __device__ void tighten(const float (&keys)[thread_tile], const Index (& /*rows*/)[thread_tile]) {
    float least = fminf(fminf(keys[0], keys[1]), fminf(keys[2], keys[3]));
    for (int step = 1; step < threads_per_side; step *= 2) least = fminf(least, from_xor_lane(least, step));
    limit_ = fminf(limit_, widened(least));
  }

  __device__ bool admits(float key, Index /*row*/) const { return key <= limit_; }

 private:
  __device__ float widened(float key) const { return key * error_factor_ + underflow_allowance; }

  float error_factor_;
  float limit_;
};

/// The threshold for exact distances, where row numbers break ties.
class ExactThreshold {
 public:
  using Real = double;

  ExactThreshold() = default;
  __device__ ExactThreshold(const SearchRound& round, int position, double /*scale*/)
      : limit_(round.list_of(position)[round.lists.length - 1]) {
    if (const double ceiling = round.lists.ceilings[position]; ceiling < limit_.key) limit_ = {ceiling, INT64_MAX};
  }

  __device__ void tighten(const double (&keys)[thread_tile], const Index (&rows)[thread_tile]) {
    const auto update = [&](const KeyedRow& entry) { limit_ = entry < limit_ ? entry : limit_; };
#pragma unroll
    for (int item = 0; item < thread_tile; ++item) update({keys[item], rows[item] + 1});
    for (int step = 1; step < threads_per_side; step *= 2)
      update({from_xor_lane(limit_.key, step), from_xor_lane(limit_.row, step)});
  }

  __device__ bool admits(double key, Index row) const { return KeyedRow{key, row} < limit_; }

 private:
  KeyedRow limit_;
};

template <class Threshold>
__device__ void mark_tile(const SearchRound& round, int first_member, int word, double scale,
                          Threshold (&thresholds)[thread_tile]) {
  using Real = typename Threshold::Real;
  const int first = round.first + word * word_bits;
  // Places past the end repeat the last, and get no marks.
  const auto reference_at = [&](int place) { return round.references.order.at(min(first + place, round.last - 1)); };
  const int member = min(first_member + Loader<Real>::place(), round.subset.count - 1);
  const Distances<Real> distances(
      {round.queries.vectors, round.queries.order.at(round.subset.at(member)), static_cast<Real>(scale)},
      {round.references.vectors, reference_at(Loader<Real>::place()), static_cast<Real>(scale)},
      round.queries.vectors.columns);

  const int place = distances.first_reference();
  Index rows[thread_tile] = {};
#pragma unroll
  for (int item = 0; item < thread_tile && std::is_same_v<Real, double>; ++item) {
    rows[item] = round.first_row + reference_at(place + item);
  }
#pragma unroll
  for (int query = 0; query < thread_tile; ++query) {
    const Real keys[thread_tile] = {distances.of(query, 0), distances.of(query, 1), distances.of(query, 2),
                                    distances.of(query, 3)};
    if (round.lists.length == 1) thresholds[query].tighten(keys, rows);
    MaskWord marks = 0;
#pragma unroll
    for (int item = 0; item < thread_tile; ++item) {
      marks |= first + place + item < round.last && thresholds[query].admits(keys[item], rows[item]) ? 1 << item : 0;
    }
    marks <<= place;
    for (int step = 1; step < threads_per_side; step *= 2) marks |= from_xor_lane(marks, step);
    const int owner = first_member + distances.first_query() + query;
    if (place == 0 && owner < round.subset.count) round.words_of(owner)[word] = marks;
  }
}

template <class Threshold>
__global__ void __launch_bounds__(direct_threads)
    mark_directly(const __grid_constant__ SearchRound round, double scale) {
  const Index spans = divide_up(round.words(), span_words);
  const Index tiles = divide_up(round.subset.count, tile);
  for (Index item = blockIdx.x; item < tiles * spans; item += gridDim.x) {
    const auto first_member = static_cast<int>(item % tiles * tile);
    Threshold thresholds[thread_tile];
#pragma unroll
    for (int query = 0; query < thread_tile; ++query) {
      const int member = first_member + Distances<typename Threshold::Real>::first_query() + query;
      thresholds[query] = Threshold(round, round.subset.at(min(member, round.subset.count - 1)), scale);
    }
    const auto first = static_cast<int>(item / tiles * span_words);
    for (int word = first; word < min(first + span_words, round.words()); ++word) {
      mark_tile(round, first_member, word, scale, thresholds);
    }
  }
}

template <class Threshold>
void launch_marking(const SearchRound& round, double scale) {
  const Index items = divide_up(round.subset.count, tile) * divide_up(round.words(), span_words);
  launch(mark_directly<Threshold>, {items, direct_threads}, round, scale);
}

}  // namespace

void mark_in_floats(const SearchRound& round, double filter_scale) {
  launch_marking<FloatThreshold>(round, filter_scale);
}

void mark_exactly(const SearchRound& round) {
  launch_marking<ExactThreshold>(round, 1);
}

}  // namespace orefold::gpu::nearest
