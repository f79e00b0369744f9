#pragma once

// This is one tile's part in an iteration of a Gaussian mixture. Rows lie across the lanes, so any shape fills the
// vectors. Every deviation is taken from its component's own mean, so no sum cancels, however far the data is from
// zero.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/tiles-inl.hpp"

namespace orefold::OREFOLD_TARGET {

/// Computes a tile's responsibilities, and adds its weighted moments to the sums.
template <class T>
class GaussianTileKernel {
  static constexpr int width = lanes * sizeof(float) / sizeof(T);
  static constexpr int group = gaussian_group;
  using V = Vector<T, width>;

 public:
  OREFOLD_INLINE GaussianTileKernel(const GaussiansView<T>& model, const GaussianTile<T>& tile)
      : model_(model),
        tile_(tile),
        layout_{model.correlated, model.columns},
        rows_(static_cast<int>(round_up(tile.count, group * width))),
        stride_(tile.stride),
        values_(tile.scratch),
        responsibilities_(values_ + model.padded_columns() * stride_),
        spare_(responsibilities_ + model.components * stride_),
        deviations_(spare_ + 2 * stride_) {}

  void run() const {
    transpose_rows();
    if (model_.shares_at_random) {
      draw_responsibilities();
    } else if (model_.correlated) {
      for (int component = 0; component < model_.components; ++component) find_correlated_densities(component);
    } else {
      for (int row = 0; row < rows_; row += group * width) find_independent_densities(row);
    }
    normalise();
    for (int component = 0; component < model_.components; ++component) {
      V total{};
      for (int row = 0; row < rows_; row += width) total += load<V>(responsibilities_of(component) + row);
      sums_of(component)[0] += sum_of_lanes(total);
      if (model_.correlated) add_products(component);
    }
    for (int column = 0; column < model_.columns && !model_.correlated; column += group) {
      for (int component = 0; component < model_.components; ++component) add_squares(component, column);
    }
  }

 private:
  T* responsibilities_of(int component) const { return responsibilities_ + component * stride_; }
  double* sums_of(int component) const { return tile_.sums + component * layout_.size(); }
  V broadcast_entry(const T* table, Index column, int component) const {
    return broadcast<V>(table[column * model_.padded_components() + component]);
  }

  /// The padding repeats the last row, and gets no responsibility.
  void transpose_rows() const {
    constexpr int together = 8;
    for (int first = 0; first < rows_; first += together) {
      const T* rows[together];
      for (int row = 0; row < together; ++row) {
        rows[row] = tile_.rows + Index{minimum(first + row, tile_.count - 1)} * model_.columns;
      }
      for (Index column = 0; column < model_.columns; ++column) {
        OREFOLD_UNROLL
        for (int row = 0; row < together; ++row) values_[column * stride_ + first + row] = rows[row][column];
      }
    }
  }

  void draw_responsibilities() const {
    for (int component = 0; component < model_.components; ++component) {
      for (int row = 0; row < rows_; ++row) {
        responsibilities_of(component)[row] = model_.random_log_responsibility(tile_.first_row + row, component);
      }
    }
  }

  OREFOLD_INLINE void store_density(int component, int row, V squares) const {
    store(responsibilities_of(component) + row,
          maximum(model_.peaks[component] - squares, broadcast<V>(least_log_density<T>)));
  }

  void find_independent_densities(int row) const {
    for (int component = 0; component < model_.components; ++component) {
      V squares[group]{};
      for (Index column = 0; column < model_.columns; ++column) {
        const V mean = broadcast_entry(model_.means, column, component);
        const V factor = broadcast_entry(model_.factors, column, component);
        OREFOLD_UNROLL
        for (int part = 0; part < group; ++part) {
          const V whitened = (load<V>(values_ + column * stride_ + row + part * width) - mean) * factor;
          squares[part] = multiply_add(squares[part], whitened, whitened);
        }
      }
      OREFOLD_UNROLL
      for (int part = 0; part < group; ++part) store_density(component, row + part * width, squares[part]);
    }
  }

  void find_correlated_densities(int component) const {
    const Index outputs = model_.padded_outputs();
    const T* factors = model_.factors + component * outputs * model_.columns;
    constexpr int run = tile_vectors * width;
    for (int row = 0; row < rows_; row += run) {
      for (Index column = 0; column < model_.columns; ++column) {
        const V mean = broadcast_entry(model_.means, column, component);
        OREFOLD_UNROLL
        for (int lane = 0; lane < run; lane += width) {
          store(deviations_ + column * run + lane, load<V>(values_ + column * stride_ + row + lane) - mean);
        }
      }
      V squares[tile_vectors]{};
      for (int first = 0; first < model_.columns; first += group) {
        add_whitened(factors + Index{first} * model_.columns, minimum(first + group, model_.columns), squares);
      }
      OREFOLD_UNROLL
      for (int part = 0; part < tile_vectors; ++part) store_density(component, row + part * width, squares[part]);
    }
  }

  /// Adds the squares of a group of outputs, which depend on the first `columns` deviations.
  OREFOLD_INLINE void add_whitened(const T* factors, Index columns, V (&squares)[tile_vectors]) const {
    V whitened[group][tile_vectors]{};
    for (Index column = 0; column < columns; ++column) {
      OREFOLD_UNROLL
      for (int output = 0; output < group; ++output) {
        const V factor = broadcast<V>(factors[column * group + output]);
        OREFOLD_UNROLL
        for (int part = 0; part < tile_vectors; ++part) {
          const V deviation = load<V>(deviations_ + (column * tile_vectors + part) * width);
          whitened[output][part] = multiply_add(whitened[output][part], deviation, factor);
        }
      }
    }
    OREFOLD_UNROLL
    for (const auto& output : whitened) {
      OREFOLD_UNROLL
      for (int part = 0; part < tile_vectors; ++part)
        squares[part] = multiply_add(squares[part], output[part], output[part]);
    }
  }

  /// Turns log-densities into weighted responsibilities, and adds up the log-likelihood.
  void normalise() const {
    T* __restrict greatest = spare_;
    T* __restrict scale = spare_ + stride_;
    const int rows = rows_;
    for (int row = 0; row < rows; ++row) {
      greatest[row] = least_log_density<T>;
      scale[row] = 0;
    }
    for (int component = 0; component < model_.components; ++component) {
      const T* __restrict responsibilities = responsibilities_of(component);
      for (int row = 0; row < rows; ++row) greatest[row] = maximum(responsibilities[row], greatest[row]);
    }
    for (int component = 0; component < model_.components; ++component) {
      T* __restrict responsibilities = responsibilities_of(component);
      for (int row = 0; row < rows; ++row) {
        responsibilities[row] = portable_exp(responsibilities[row] - greatest[row], least_log_responsibility<T>);
        scale[row] += responsibilities[row];
      }
    }
    double log_likelihood = 0;
    for (int row = 0; row < tile_.count; ++row) {
      const double weight = tile_.weights != nullptr ? tile_.weights[row] * model_.weight_unit : 1;
      log_likelihood += weight * (greatest[row] + portable_log(scale[row]));
      scale[row] = static_cast<T>(weight) / scale[row];
    }
    *sums_of(model_.components) += log_likelihood;
    for (int row = tile_.count; row < rows; ++row) scale[row] = 0;
    for (int component = 0; component < model_.components; ++component) {
      T* __restrict responsibilities = responsibilities_of(component);
      for (int row = 0; row < rows; ++row) responsibilities[row] *= scale[row];
    }
  }

  void add_squares(int component, int first_column) const {
    V origins[group];
    V deviations[group]{};
    V squares[group]{};
    OREFOLD_UNROLL
    for (int column = 0; column < group; ++column)
      origins[column] = broadcast_entry(model_.origins, first_column + column, component);
    const T* values = values_ + first_column * stride_;
    for (int row = 0; row < rows_; row += width) {
      const V responsibility = load<V>(responsibilities_of(component) + row);
      OREFOLD_UNROLL
      for (int column = 0; column < group; ++column) {
        const V deviation = load<V>(values + column * stride_ + row) - origins[column];
        const V weighted = deviation * responsibility;
        deviations[column] += weighted;
        squares[column] = multiply_add(squares[column], weighted, deviation);
      }
    }
    double* sums = sums_of(component);
    OREFOLD_UNROLL
    for (int column = first_column; column < first_column + group; ++column) {
      if (column >= model_.columns) break;
      sums[MomentLayout::of_deviations(column)] += sum_of_lanes(deviations[column - first_column]);
      sums[layout_.of_products(column, column)] += sum_of_lanes(squares[column - first_column]);
    }
  }

  /// Scales the deviations by the responsibilities' square roots, so that the products are those of one matrix with
  /// itself.
  void add_products(int component) const {
    T* __restrict roots = spare_;
    const T* __restrict responsibilities = responsibilities_of(component);
    for (int row = 0, rows = rows_; row < rows; ++row) {
      roots[row] = sizeof(T) == 4 ? __builtin_sqrtf(responsibilities[row])
                                  : static_cast<T>(__builtin_sqrt(responsibilities[row]));
    }
    for (Index column = 0; column < model_.columns; ++column) {
      const V origin = broadcast_entry(model_.origins, column, component);
      V total{};
      for (int row = 0; row < rows_; row += width) {
        const V scaled = (load<V>(values_ + column * stride_ + row) - origin) * load<V>(roots + row);
        store(deviations_ + column * stride_ + row, scaled);
        total += scaled * load<V>(roots + row);
      }
      sums_of(component)[MomentLayout::of_deviations(column)] += sum_of_lanes(total);
    }
    for (int column = 0; column < model_.columns; column += group) {
      const int last = minimum(column + group, model_.columns);
      for (int other = 0; other < last; other += tile_vectors) add_block(sums_of(component), column, other);
    }
  }

  OREFOLD_INLINE void add_block(double* sums, int first_column, int first_other) const {
    V products[group][tile_vectors]{};
    const T* left = deviations_ + first_column * stride_;
    const T* right = deviations_ + first_other * stride_;
    for (int row = 0; row < rows_; row += width) {
      OREFOLD_UNROLL
      for (int column = 0; column < group; ++column) {
        OREFOLD_UNROLL
        for (int other = 0; other < tile_vectors; ++other) {
          products[column][other] = multiply_add(products[column][other], load<V>(left + column * stride_ + row),
                                                 load<V>(right + other * stride_ + row));
        }
      }
    }
    OREFOLD_UNROLL
    for (int column = 0; column < group; ++column) {
      OREFOLD_UNROLL
      for (int other = 0; other < tile_vectors; ++other) {
        if (first_column + column >= model_.columns || first_other + other > first_column + column) continue;
        sums[layout_.of_products(first_column + column, first_other + other)] += sum_of_lanes(products[column][other]);
      }
    }
  }

  const GaussiansView<T> model_;
  const GaussianTile<T> tile_;
  const MomentLayout layout_;
  const int rows_;
  const Index stride_;
  T* const values_;  // This is [column][row]. The other arrays also have one line of rows after another.
  T* const responsibilities_;
  T* const spare_;
  T* const deviations_;
};

template <class T>
void add_gaussian_tile(const GaussiansView<T>& model, const GaussianTile<T>& tile) {
  GaussianTileKernel<T>(model, tile).run();
}

}  // namespace orefold::OREFOLD_TARGET
