#include "kernels/cholesky.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>

namespace orefold {
namespace {

double dot(const double* first, const double* second, Index size) {
  constexpr int lanes = 16;  // So many that no addition waits for the one before.
  std::array<double, lanes> sums{};
  Index index = 0;
  for (; index + lanes <= size; index += lanes) {
    for (int lane = 0; lane < lanes; ++lane) sums[lane] += first[index + lane] * second[index + lane];
  }
  double total = 0;
  for (; index < size; ++index) total += first[index] * second[index];
  return size < lanes ? total : std::accumulate(sums.begin(), sums.end(), total);
}

/// Calls `work(start, row)` for each matrix's rows in order, a few at a time so that the caller can cancel.
template <class Work>
void for_rows(Context& context, Index values, Index size, const Work& work) {
  const Index area = size * size;
  const Index run = std::min(divide_up(Index{1} << 26, area), size);
  for (Index first_row = 0; first_row < size; first_row += run) {
    context.for_ranges(values / area, run * area, [&](Index first, Index last) {
      for (Index matrix = first; matrix < last; ++matrix) {
        for (Index row = first_row; row < std::min(first_row + run, size); ++row) work(matrix * area, row);
      }
    });
  }
}

}  // namespace

std::optional<std::vector<double>> inverse_factors(Context& context, std::span<const double> matrices, Index size) {
  std::vector<double> lowers(matrices.size());
  std::vector<double> factors(matrices.size());
  std::atomic<bool> is_definite{true};
  // Each step finds a row of the Cholesky factor L, and with it a row of L's inverse, which is a column of U.
  for_rows(context, std::ssize(matrices), size, [&](Index start, Index row) {
    double* lower = &lowers[start + row * size];
    for (Index column = 0; column <= row; ++column) {
      const double* earlier = &lowers[start + column * size];
      const double rest = matrices[start + row * size + column] - dot(lower, earlier, column);
      if (column == row && !(rest > 0)) is_definite = false;
      lower[column] = column < row ? rest / earlier[column] : std::sqrt(rest);
    }
    for (Index column = 0; column <= row; ++column) {
      double* upper = &factors[start + column * size];
      upper[row] = ((column == row ? 1 : 0) - dot(lower + column, upper + column, row - column)) / lower[row];
    }
  });
  if (!is_definite) return std::nullopt;
  return factors;
}

std::vector<double> times_transposes(Context& context, std::span<const double> factors, Index size) {
  std::vector<double> products(factors.size());
  for_rows(context, std::ssize(factors), size, [&](Index start, Index row) {
    for (Index other = 0; other <= row; ++other) {
      const double product = dot(&factors[start + row * size + row], &factors[start + other * size + row], size - row);
      products[start + row * size + other] = products[start + other * size + row] = product;
    }
  });
  return products;
}

}  // namespace orefold
