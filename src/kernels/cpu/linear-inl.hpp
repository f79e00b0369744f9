#pragma once

#include "kernels/cpu/simd-inl.hpp"
#include "kernels/linear.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T>
void shift_rows(const T* rows, Index count, Index columns, const double* shift, double* tile, Index stride) {
  constexpr int length = lanes / 2;
  for (Index row = 0; row < count; ++row, rows += columns, tile += stride) {
    Index column = 0;
    for (; column + length <= columns; column += length) {
      __builtin_prefetch(rows + count * columns + column, 0, 2);
      store(tile + column, load_doubles<length>(rows + column) - load<Doubles>(shift + column));
    }
    for (; column < columns; ++column) tile[column] = rows[column] - shift[column];
  }
}

/// Adds to `height` rows of `parts` vectors of the sums, which stay in registers meanwhile.
template <int height, int parts>
OREFOLD_INLINE void add_product_block(const MatrixProduct& product, Index row, Index column, Index first, Index last) {
  constexpr int length = lanes / 2;
  double* out = product.sums + row * product.sums_stride + column;
  Doubles sums[height][parts] = {};
  const double* left = product.left + row * product.left_step + first * product.left_depth_step;
  const double* right = product.right + first * product.right_stride + column;
  for (Index depth = first; depth < last; ++depth, left += product.left_depth_step, right += product.right_stride) {
    Doubles vectors[parts];
    OREFOLD_UNROLL
    for (int part = 0; part < parts; ++part) vectors[part] = load<Doubles>(right + part * length);
    OREFOLD_UNROLL
    for (int own = 0; own < height; ++own) {
      const auto factor = broadcast<Doubles>(left[own * product.left_step]);
      OREFOLD_UNROLL
      for (int part = 0; part < parts; ++part) sums[own][part] = multiply_add(sums[own][part], vectors[part], factor);
    }
  }
  OREFOLD_UNROLL
  for (int own = 0; own < height; ++own) {
    OREFOLD_UNROLL
    for (int part = 0; part < parts; ++part) {
      double* sum = out + own * product.sums_stride + part * length;
      store(sum, load<Doubles>(sum) + sums[own][part]);
    }
  }
}

/// Adds to one panel of the sums. Its part of the right matrix stays in the cache for all the rows.
template <int parts>
[[gnu::noinline]] void add_product_panel(MatrixProduct product, Index column, Index first, Index last) {
  constexpr int height = lanes == 16 ? 8 : 4;
  const Index rows = product.is_upper ? minimum(product.rows, column + parts * lanes / 2) : product.rows;
  Index row = 0;
  if (product.left_step == 1) {  // The compiler then needs no register for each row's address.
    for (; row + height <= rows; row += height) add_product_block<height, parts>(product, row, column, first, last);
  }
  for (; row + height <= rows; row += height) add_product_block<height, parts>(product, row, column, first, last);
  for (; row + 2 <= rows; row += 2) add_product_block<2, parts>(product, row, column, first, last);
  if (row < rows) add_product_block<1, parts>(product, row, column, first, last);
}

inline void add_product(const MatrixProduct& product) {
  constexpr Index length = lanes / 2;
  constexpr Index most_depth = 128;
  for (Index first = 0; first < product.depth; first += most_depth) {
    const Index last = minimum(first + most_depth, product.depth);
    // The narrow panel comes first, where a triangle has the fewest rows.
    const Index narrow = product.width / length % 3;
    if (narrow == 1) add_product_panel<1>(product, 0, first, last);
    if (narrow == 2) add_product_panel<2>(product, 0, first, last);
    for (Index column = narrow * length; column < product.width; column += 3 * length)
      add_product_panel<3>(product, column, first, last);
  }
}

inline void logistic_terms(double* __restrict scores, const Label* labels, Index count, double* __restrict losses) {
  for (Index row = 0; row < count; ++row) {
    const LogisticTerm term = logistic_term(scores[row], labels[row] != 0);
    scores[row] = term.slope;
    losses[row] = term.loss;
  }
}

}  // namespace orefold::OREFOLD_TARGET
