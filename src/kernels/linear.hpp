#pragma once

// This is the arithmetic of linear models: the logistic loss of a row, and the CPU's loops over tiles of rows.

#include "core/portable_math.hpp"

namespace orefold {

/// The rows of a tile, and of the matrices that it meets, are padded to a multiple of this many doubles.
inline constexpr Index product_padding = 8;

/// A row's loss, and the derivative of that by its score.
struct LogisticTerm {
  double loss;
  double slope;
};

/// `score` is the log-odds of the second class.
OREFOLD_SHARED LogisticTerm logistic_term(double score, bool is_second) {
  const double margin = is_second ? score : -score;
  const double odds = portable_exp(margin < 0 ? margin : -margin, -700.0);
  const double wrong = (margin < 0 ? 1 : odds) / (1 + odds);
  const double rounding = odds - ((1 + odds) - 1);  // This keeps the digits of a loss that is near zero.
  return {portable_log(1 + odds) + rounding / (1 + odds) + (margin < 0 ? -margin : 0), is_second ? -wrong : wrong};
}

/// Returns the logarithm of the sum of the scores' exponentials.
OREFOLD_SHARED double log_sum_exp(const double* scores, Index count) {
  double most = scores[0];
  for (Index at = 1; at < count; ++at) most = scores[at] > most ? scores[at] : most;
  double total = 0;
  for (Index at = 0; at < count; ++at) total += portable_exp(scores[at] - most, -700.0);
  return most + portable_log(total);
}

/// Turns scores into probabilities, and returns what `log_sum_exp` would have.
OREFOLD_SHARED double softmax_in_place(double* scores, Index count) {
  double most = scores[0];
  for (Index at = 1; at < count; ++at) most = scores[at] > most ? scores[at] : most;
  double total = 0;
  for (Index at = 0; at < count; ++at) {
    scores[at] = portable_exp(scores[at] - most, -700.0);
    total += scores[at];
  }
  const double share = 1 / total;
  for (Index at = 0; at < count; ++at) scores[at] *= share;
  return most + portable_log(total);
}

/// Describes `sums[i][j] += left(i, k) * right[k][j]`, over all k below `depth`.
struct MatrixProduct {
  const double* left;
  Index left_step;        ///< This is the distance from left(i, k) to left(i + 1, k).
  Index left_depth_step;  ///< This is the distance to left(i, k + 1).
  const double* right;
  Index right_stride;
  double* sums;
  Index sums_stride;
  Index rows;
  Index width;  ///< It is a multiple of `product_padding`.
  Index depth;
  bool is_upper = false;  ///< If true, the sums below the diagonal need not be right.
};

/// One instruction set's kernels for linear models.
struct LinearKernels {
  /// Writes rows less `shift` to a tile, and prefetches as many rows after them.
  template <class T>
  using ShiftRows = void (*)(const T* rows, Index count, Index columns, const double* shift, double* tile,
                             Index stride);

  ShiftRows<float> shift_floats;
  ShiftRows<double> shift_doubles;
  void (*add_product)(const MatrixProduct& product);
  /// Replaces each score by its slope, and writes its loss.
  void (*logistic_terms)(double* scores, const Label* labels, Index count, double* losses);
};

}  // namespace orefold
