#pragma once

#include "kernels/cuda/row_stage.cuh"

namespace orefold::gpu {

/// The filter for rows of up to `width` columns, which stay in registers while the centres are broadcast from
/// shared memory.
template <class T, int width>
class NarrowSearch {
 public:
  static constexpr bool short_rows = width <= 8;
  static constexpr int rows_per_thread = short_rows ? 4 : 2;
  static constexpr int blocks_per_multiprocessor = 4;

  __host__ __device__ static int shared_bytes(const CentresView& centres) {
    return Stage::shared_bytes +
           (origin_floats + groups_in_tile(centres) * group_floats) * static_cast<int>(sizeof(float));
  }

  __device__ NarrowSearch(const CentresView& centres, const RowsView<T>& rows, float* shared)
      : centres_(centres),
        stage_(rows, shared),
        origin_(shared + Stage::shared_bytes / sizeof(float)),
        tile_(origin_ + origin_floats) {
    if (threadIdx.x < width) origin_[threadIdx.x] = threadIdx.x < centres.columns ? centres.origin[threadIdx.x] : 0;
    load_tile(0);
  }

  __device__ bool joins_warps() const { return group_count(centres_) > max_groups; }

  __device__ T value(int turn, int owner, int row, int column) const { return stage_.value(turn, owner, row, column); }

  __device__ void rank(const int (&rows)[rows_per_thread], FilterResult (&results)[rows_per_thread]) {
    float values[rows_per_thread][width];
    float norms[rows_per_thread] = {};
    load_rows(rows, values, norms);

    TopTwo top_two[rows_per_thread];
    const int groups = group_count(centres_);
    for (int first = 0; first < groups; first += max_groups) {
      if (joins_warps()) load_tile(first);
      const int count = min(groups - first, max_groups);
#pragma unroll ranks_groups ? 2 : 1
      for (int index = 0; index < count; ++index) {
        rank_group(tile_ + index * group_floats, (first + index) * group, values, top_two);
      }
    }
#pragma unroll
    for (int row = 0; row < rows_per_thread; ++row) {
      if constexpr (ranks_groups) open_winning_group(values[row], top_two[row]);
      results[row] = filter_result_of(centres_, top_two[row], norms[row]);
    }
  }

 private:
  using Stage = RowStage<T, width, rows_per_thread>;

  /// This many centres are scored together. With the widest rows, eight would leave no registers for loading them
  /// ahead.
  static constexpr int group = width > 16 ? 4 : 8;
  // A group is [bias, column 0, column 1, ...][group]. It is padded where lanes read different groups, to spread them
  // over the banks.
  static constexpr int group_floats = (width + 1) * group + (short_rows ? 4 : 0);
  static constexpr int origin_floats = (width + 3) / 4 * 4;
  static constexpr int max_groups = 4608 / group_floats;

  /// Ranking a score takes five instructions, more than computing it in few columns. There, only each group's
  /// lowest score is ranked, and the winning group is scored again at the end.
  static constexpr bool ranks_groups = short_rows;

  __host__ __device__ static int group_count(const CentresView& centres) { return (centres.count + group - 1) / group; }

  __host__ __device__ static int groups_in_tile(const CentresView& centres) {
    return group_count(centres) < max_groups ? group_count(centres) : max_groups;
  }

  /// Row 0 is the bias, and row c + 1 is column c.
  __device__ const float* table_row(int row) const {
    return row == 0 ? centres_.bias : centres_.values + Index{row - 1} * centres_.stride;
  }

  __device__ void load_tile(int first_group) {
    __syncthreads();
    const int floats = min(group_count(centres_) - first_group, max_groups) * group_floats;
    for (int slot = threadIdx.x; slot < floats; slot += search_threads) {
      const int row = slot % group_floats / group;
      const int centre = (first_group + slot / group_floats) * group + slot % group_floats % group;
      tile_[slot] = row <= centres_.columns ? table_row(row)[centre] : 0;
    }
    __syncthreads();
  }

  __device__ void load_rows(const int (&rows)[rows_per_thread], float (&values)[rows_per_thread][width],
                            float (&norms)[rows_per_thread]) const {
    // The registers limit the loads in flight: they hold all rows of floats at once, but only one row of doubles.
    constexpr int together = sizeof(T) == 4 ? rows_per_thread : 1;
    const auto scale = static_cast<T>(centres_.scale);
    stage_.fetch(rows);
#pragma unroll
    for (int first = 0; first < rows_per_thread; first += together) {
      T raw[together][width];
#pragma unroll
      for (int row = 0; row < together; ++row) stage_.read(first + row, rows[first + row], raw[row]);
#pragma unroll
      for (int row = 0; row < together; ++row) {
#pragma unroll
        for (int column = 0; column < width; ++column) {
          const float value = shifted(raw[row][column], scale, origin_[column]);
          values[first + row][column] = value;
          norms[first + row] = fmaf(value, value, norms[first + row]);
        }
      }
    }
  }

  __device__ static void rank_group(const float* table, Label first_centre,
                                    const float (&values)[rows_per_thread][width], TopTwo (&top_two)[rows_per_thread]) {
    float bias[group];
    load_floats<group>(table, bias);
    float scores[rows_per_thread][group];
#pragma unroll
    for (int column = 0; column < width; ++column) {
      float centres[group];
      load_floats<group>(table + (column + 1) * group, centres);
#pragma unroll
      for (int item = 0; item < rows_per_thread * group; ++item) {
        const int row = item / group;
        const int member = item % group;
        scores[row][member] =
            fmaf(values[row][column], centres[member], column == 0 ? bias[member] : scores[row][member]);
      }
    }
#pragma unroll
    for (int row = 0; row < rows_per_thread; ++row) {
      float lowest = scores[row][0];
#pragma unroll
      for (int member = 0; member < group; ++member) {
        if constexpr (!ranks_groups) top_two[row].update(scores[row][member], first_centre + member);
        if (member > 0) lowest = fminf(lowest, scores[row][member]);
      }
      if constexpr (ranks_groups) top_two[row].update(lowest, first_centre);
    }
  }

  /// Turns the top two among groups into the top two among centres.
  __device__ void open_winning_group(const float (&values)[width], TopTwo& top_two) const {
    const Label first_centre = top_two.label;
    const bool in_tile = !joins_warps();
    const auto entries = [&](int row) {
      return in_tile ? tile_ + first_centre / group * group_floats + row * group : table_row(row) + first_centre;
    };
    float scores[group];
    load_floats<group>(entries(0), scores);
#pragma unroll
    for (int column = 0; column < width; ++column) {
      float centres[group];
      load_floats<group>(entries(column + 1), centres);
#pragma unroll
      for (int member = 0; member < group; ++member)
        scores[member] = fmaf(values[column], centres[member], scores[member]);
    }
    top_two.best = HUGE_VALF;
#pragma unroll
    for (int member = 0; member < group; ++member) top_two.update(scores[member], first_centre + member);
  }

  const CentresView& centres_;
  Stage stage_;
  float* origin_;
  float* tile_;
};

}  // namespace orefold::gpu
