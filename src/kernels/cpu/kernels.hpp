#pragma once

// The CPU's inner loops. target.cpp compiles them once for each instruction set, and `cpu_kernels` picks a set.
// They take plain pointers, so that no standard container's code is compiled for a set that the CPU may lack.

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

template <class T>
struct ScreenKernels;

/// The filter scores this many centres at once, and takes up to this many rows in a call.
inline constexpr int filter_group = 6;
inline constexpr int filter_batch = 192;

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

struct FilterJob {
  const std::int32_t* chosen;
  int count;       ///< The number of chosen rows to score.
  Index listed;    ///< The length of the list. Rows after `count` come next, and are prefetched.
  float* scratch;  ///< filter_batch * columns floats.
  Label* labels;   ///< These two are indexed by row.
  float* gaps;
};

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
  Index stride;  ///< The columns, rounded up to a multiple of 32.
  float* norms;
  float* units;
};

struct CoarseJob {
  const std::int32_t* slots;
  int count;
  Label first;  ///< Positions in the tables, both multiples of filter_group.
  Label last;
  float* scratch;  ///< filter_batch * stride / 2 floats.
};

/// For each row of a job, the position of the best-scoring centre, and bounds on distances in scaled units.
struct Brackets {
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
inline constexpr int box_bunch_leaves = 4;  ///< Scoring a longer list in so many costs less than pruning it for each.
inline constexpr int box_max_columns = 4;
inline constexpr int box_list_padding = 8;

/// See BoxTree.
template <class T>
struct BoxTreeView {
  const T* leaves;
  const T* boxes;
  int leaf_count;
  int first_wanted;  ///< Only the leaves from here up to `last_wanted` are labelled.
  int last_wanted;
};

template <class T>
struct Magnitudes {
  T smallest;  ///< Among those above zero; zero if there is none.
  T largest;   ///< NaN if any value is.
};

/// The sums of an ExactVector are padded to a multiple of this.
inline constexpr int limb_lanes = 4;

inline constexpr Index share_batch = 64;

struct LimbsView {
  std::int64_t* limbs;  ///< [limb][width]
  Index columns;        ///< The number of sums, less the last.
  Index width;
  int lowest;
  int count;
};

/// Adds factor * values, and then `last`.
template <class T>
struct RowAddition {
  LimbsView sums;
  const T* values;
  double factor;
  double last;
};

/// Adds weight * values to the leading sums of one key, and the weight itself to its last sum.
template <class T>
struct RowUpdate {
  Index key;
  const T* values;
  double weight;
};

/// See PlainSums.
struct PlainSumsView {
  double* sums;   ///< [key][stride]
  Index columns;  ///< The number of a key's sums, less the last.
  Index stride;
};

template <class T>
struct RowKernels {
  /// Gives each chosen row its best-scoring centre and `certain_gap`.
  void (*filter)(const FilterView& centres, const T* rows, const FilterJob& job);
  /// `scratch` is `out.stride` floats.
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
  /// Adds the shares of up to `share_batch` rows to sums in the model's layout, and returns their log-likelihood.
  /// `shares` has room for the model's stride for each row.
  double (*share_rows)(const DensitiesView& model, const T* rows, const double* weights, Index count, double* shares,
                       double* sums);
  void (*add_gaussian_tile)(const GaussiansView<T>& model, const GaussianTile<T>& tile);
  const ScreenKernels<T>* screens;
};

struct CpuKernels {
  RowKernels<float> floats;
  RowKernels<double> doubles;

  void (*bracket)(const CoarseView& centres, const CoarseRows& rows, const CoarseJob& job, Brackets& out);
  void (*sparse_log_joints)(const DensitiesView& model, const double* counts, const std::int32_t* columns, Index size,
                            double* joints);
  /// Stops before the first row at which a sum would round, and returns how many it has added. Weights must be floats.
  Index (*add_plainly)(const PlainSumsView& sums, const RowUpdate<float>* updates, Index count);
  /// Of `other` with each of `count` rows, which lie `stride` apart. All have `size` values.
  void (*dots)(const double* other, const double* rows, Index stride, Index count, Index size, double* out);
  const BitmapKernels* bitmaps;
  const PackedKernels* packed;
  const NetworkKernels* networks;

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
