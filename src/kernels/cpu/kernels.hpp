#pragma once

// This file declares the CPU's inner loops. target.cpp compiles them once for each instruction set, and `cpu_kernels`
// picks a set. They take plain pointers, so that no standard container's code is compiled for a set that the CPU may
// lack.

#include <cstdint>
#include <type_traits>

#include "core/machine.hpp"
#include "core/shared.hpp"
#include "kernels/densities.hpp"
#include "kernels/filter_tables.hpp"
#include "kernels/gaussians.hpp"

namespace orefold {

struct BitmapKernels;
struct PackedKernels;
struct NetworkKernels;
struct LinearKernels;

template <class T>
struct ScreenKernels;

namespace metrics {
template <class T>
struct LossKernels;
}  // namespace metrics

/// The filter scores this many centres at once, and takes up to this many rows in a call.
inline constexpr int filter_group = 6;
inline constexpr int filter_batch = 192;

/// A view of FilterTables.
struct FilterView {
  Index columns;
  Index padded_count;
  double scale;
  const float* origin;
  const float* values;
  const float* bias;
  const float* slack;
  float row_error;
};

inline FilterView view_of(const FilterTables& tables) {
  const ScoreBounds& bounds = tables.bounds;
  return {tables.columns,       tables.padded_count, tables.scale,        tables.origin.data(),
          tables.values.data(), bounds.bias.data(),  bounds.slack.data(), bounds.row_error};
}

/// A batch of rows for the float32 filter, and the arrays for its results.
struct FilterJob {
  const std::int32_t* chosen;
  int count;       ///< This many chosen rows are scored.
  Index listed;    ///< The list is this long. Rows after `count` come next, and are prefetched.
  float* scratch;  ///< Holds filter_batch * columns floats.
  Label* labels;   ///< These two are indexed by row.
  float* gaps;
};

/// A view of CoarseTables.
struct CoarseView {
  Index width;
  const std::int32_t* pairs;
  const float* units;
  const float* bias;
  const float* slack;
  float row_error;
};

inline CoarseView view_of(const CoarseTables& tables) {
  const ScoreBounds& bounds = tables.bounds;
  return {tables.width,       tables.pairs.data(), tables.units.data(),
          bounds.bias.data(), bounds.slack.data(), bounds.row_error};
}

/// Quantised rows, each in a slot: X is about unit * steps.
struct CoarseRows {
  std::int16_t* steps;
  Index stride;  ///< This is the number of columns, rounded up to a multiple of 32.
  float* norms;
  float* units;
};

/// A batch of quantised rows and a range of centres for the coarse filter.
struct CoarseJob {
  const std::int32_t* slots;
  int count;
  Label first;  ///< These two are positions in the tables, and multiples of filter_group.
  Label last;
  float* scratch;  ///< Holds filter_batch * stride / 2 floats.
};

/// The coarse filter's result. For each row of a job, it has the position of the best-scoring centre, and bounds on
/// distances in scaled units.
struct DistanceBounds {
  Label best[filter_batch];
  float best_at_least[filter_batch];
  float best_at_most[filter_batch];
  float others_at_least[filter_batch];
};

struct CentresView {
  const double* values;
  Index count;
  Index columns;
};

inline CentresView view_of(const Points& points) {
  return {points.values.data(), points.count(), points.columns};
}

inline constexpr int box_leaf_rows = 32;
/// In a subtree of this many leaves, scoring a longer list costs less than pruning it for each leaf.
inline constexpr int box_subtree_leaves = 4;
inline constexpr int box_max_columns = 4;
inline constexpr int box_list_padding = 8;

/// A view of a BoxTree, and the range of its leaves to label.
template <class T>
struct BoxTreeView {
  const T* leaves;
  const T* boxes;
  int leaf_count;
  int first_wanted;  ///< Only the leaves from here up to `last_wanted` are labelled.
  int last_wanted;
};

/// The smallest and largest of some values' magnitudes.
template <class T>
struct Magnitudes {
  T smallest;  ///< Only values above zero count. It is zero if there is none.
  T largest;   ///< It is NaN if any value is.
};

/// The sums of an ExactVector are padded to a multiple of this.
inline constexpr int limb_lanes = 4;

inline constexpr Index responsibility_batch = 64;

/// A view of the limbs of an ExactVector.
struct LimbsView {
  std::int64_t* limbs;  ///< [limb][width]
  Index columns;        ///< Counts all the sums but the last.
  Index width;
  int lowest;
  int count;
};

/// An addition of factor * values to the leading sums, and of `last` to the last one.
template <class T>
struct RowAddition {
  LimbsView sums;
  const T* values;
  double factor;
  double last;
};

/// An addition of weight * values to the leading sums of one key, and of the weight itself to its last sum.
template <class T>
struct RowUpdate {
  Index key;
  const T* values;
  double weight;
};

/// A view of PlainSums.
struct PlainSumsView {
  double* sums;   ///< [key][stride]
  Index columns;  ///< Counts all of a key's sums but the last.
  Index stride;
};

/// One instruction set's kernels for rows of type T.
template <class T>
struct RowKernels {
  /// Gives each chosen row its best-scoring centre and `certain_gap`.
  void (*filter)(const FilterView& centres, const T* rows, const FilterJob& job);
  /// Rounds a row to 16-bit integers in one slot of `out`. `scratch` holds `out.stride` floats.
  void (*quantise)(const FilterView& centres, const T* row, float* scratch, const CoarseRows& out, Index slot);
  Label (*nearest_exactly)(const CentresView& centres, const T* row);
  /// `scratch` holds (tree depth + 2) lists of (columns + 1) * (centres + box_list_padding) doubles.
  void (*nearest_in_boxes)(const CentresView& centres, const BoxTreeView<T>& tree, double* scratch, Label* labels);
  void (*distances_to_own)(const CentresView& centres, const T* rows, Index count, const Label* labels, double* out);
  /// Writes a squared distance for each centre.
  void (*distances_to_all)(const CentresView& centres, const T* row, double* out);
  Magnitudes<T> (*magnitudes)(const T* values, Index count);
  /// Stops before the first row that its limbs cannot hold, and returns how many it has added.
  Index (*add_rows)(const RowAddition<T>* rows, Index count);
  /// `joints` is padded to a multiple of `class_lanes`.
  void (*log_joints)(const DensitiesView& model, const T* row, double* joints);
  /// Adds up to `responsibility_batch` rows, weighted by their responsibilities, to sums in the model's layout, and
  /// returns their log-likelihood. `responsibilities` has room for the model's stride for each row.
  double (*add_expected_statistics)(const DensitiesView& model, const T* rows, const double* weights, Index count,
                                    double* responsibilities, double* sums);
  void (*add_gaussian_tile)(const GaussiansView<T>& model, const GaussianTile<T>& tile);
  const ScreenKernels<T>* screens;
  const metrics::LossKernels<T>* losses;
};

/// The dispatch table of one instruction set.
struct CpuKernels {
  RowKernels<float> floats;
  RowKernels<double> doubles;

  void (*coarse_filter)(const CoarseView& centres, const CoarseRows& rows, const CoarseJob& job, DistanceBounds& out);
  void (*sparse_log_joints)(const DensitiesView& model, const double* counts, const std::int32_t* columns, Index size,
                            double* joints);
  /// Stops before the first row at which a sum would round, and returns how many it has added. Weights must be floats.
  Index (*add_plainly)(const PlainSumsView& sums, const RowUpdate<float>* updates, Index count);
  /// Writes the dot products of `other` with each of `count` rows, which lie `stride` apart. All have `size` values.
  void (*dots)(const double* other, const double* rows, Index stride, Index count, Index size, double* out);
  const BitmapKernels* bitmaps;
  const PackedKernels* packed;
  const NetworkKernels* networks;
  const LinearKernels* linear;

  template <class T>
  const RowKernels<T>& rows() const {
    if constexpr (std::is_same_v<T, float>) {
      return floats;
    } else {
      return doubles;
    }
  }
};

const CpuKernels& cpu_kernels(InstructionSet set);

}  // namespace orefold
