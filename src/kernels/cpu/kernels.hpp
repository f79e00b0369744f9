#pragma once

// The CPU's inner loops. target.cpp compiles them once for each instruction set, and `cpu_kernels` picks a set.
// They take plain pointers, so that no standard container's code is compiled for a set that the CPU may lack.

#include <cstdint>
#include <type_traits>

#include "core/machine.hpp"
#include "core/shared.hpp"
#include "kernels/points.hpp"

namespace orefold {

/// The filter scores this many centres at once, and takes up to this many rows in a call.
inline constexpr int filter_group = 6;
inline constexpr int filter_batch = 192;

/// FilterTables, or CoarseTables if `pairs` is set.
struct FilterView {
  Index columns;
  Index padded_count;
  double scale;
  const float* origin;
  const float* values;
  const std::int32_t* pairs;
  const float* units;
  const float* bias;
  const float* slack;
  float row_error;
};

struct FilterJob {
  const std::int32_t* chosen;  ///< Which rows to score.
  int count;
  float* scratch;  ///< 2 * filter_batch * (columns + 1) floats, aligned to 64 bytes.
  Label* labels;   ///< These two are indexed by row.
  float* gaps;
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
inline constexpr int box_max_columns = 4;

/// See BoxTree.
template <class T>
struct BoxTreeView {
  const T* leaves;
  const T* boxes;
  const std::uint16_t* rows;
  int leaf_count;
};

template <class T>
struct Magnitudes {
  T smallest;  ///< Among those above zero; zero if there is none.
  T largest;   ///< NaN if any value is.
};

/// The sums of an ExactVector are padded to a multiple of this.
inline constexpr int limb_lanes = 4;

struct LimbsView {
  std::int64_t* limbs;  ///< [limb][width]
  Index width;
  int lowest;
  int count;
};

template <class T>
struct RowKernels {
  /// Gives each chosen row its best-scoring centre and `certain_gap`.
  void (*filter)(const FilterView& centres, const T* rows, const FilterJob& job);
  Label (*nearest_exactly)(const CentresView& centres, const T* row);
  /// `candidates` is scratch space: the number of centres times the tree's depth plus two.
  void (*nearest_in_boxes)(const CentresView& centres, const BoxTreeView<T>& tree, Label* candidates, Label* labels);
  void (*distances_to_own)(const CentresView& centres, const T* rows, Index count, const Label* labels, double* out);
  /// Writes a squared distance for each centre.
  void (*distances_to_all)(const CentresView& centres, const T* row, double* out);
  Magnitudes<T> (*magnitudes)(const T* values, Index count);
  /// out = factor * values
  void (*widen)(const T* values, Index count, double factor, double* out);
};

struct CpuKernels {
  RowKernels<float> floats;
  RowKernels<double> doubles;

  /// Moves what the limbs can hold out of `terms`, and returns whether that was everything.
  bool (*add_terms)(const LimbsView& sums, double* terms);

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
