#include "kernels/cholesky.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>

namespace orefold {
namespace {

double dot(const double* first, const double* second, Index size) {
  std::array<double, 8> sums{};
  Index index = 0;
  for (; index + 8 <= size; index += 8) {
#pragma GCC unroll 8
    for (int lane = 0; lane < 8; ++lane) sums[lane] += first[index + lane] * second[index + lane];
  }
  double total = 0;
  for (; index < size; ++index) total += first[index] * second[index];
  return std::accumulate(sums.begin(), sums.end(), total);
}

constexpr Index band_rows = 16;

/// Rows that stay in the cache while each earlier row meets them all.
struct Band {
  Index start;  ///< Of their matrix.
  Index first;
  Index last;

  /// Calls `work(row, column)` for the entries up to the diagonal, a column at a time.
  template <class Work>
  void for_entries(const Work& work) const {
    for (Index column = 0; column < last; ++column) {
      for (Index row = std::max(first, column); row < last; ++row) work(row, column);
    }
  }
};

/// Calls `work(band)` on each matrix's rows in order, a few bands at a time so that the caller can cancel.
template <class Work>
void for_bands(Context& context, Index values, Index size, const Work& work) {
  const Index area = size * size;
  const Index run = std::min(round_up(divide_up(Index{1} << 26, area), band_rows), size);
  for (Index first_row = 0; first_row < size; first_row += run) {
    context.for_ranges(values / area, run * area, [&](Index first, Index last) {
      for (Index matrix = first; matrix < last; ++matrix) {
        for (Index row = first_row; row < std::min(first_row + run, size); row += band_rows) {
          work(Band{matrix * area, row, std::min(row + band_rows, size)});
        }
      }
    });
  }
}

/// The same in any order, for bands that do not depend on each other.
template <class Work>
void for_bands_at_once(Context& context, Index values, Index size, const Work& work) {
  const Index area = size * size;
  const Index bands = divide_up(size, band_rows);
  context.for_ranges(values / area * bands, std::min(band_rows, size) * area, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) {
      const Index row = number % bands * band_rows;
      work(Band{number / bands * area, row, std::min(row + band_rows, size)});
    }
  });
}

}  // namespace

std::optional<std::vector<double>> inverse_factors(Context& context, std::span<const double> matrices, Index size) {
  std::vector<double> lowers(matrices.size());
  std::vector<double> factors(matrices.size());
  std::atomic<bool> is_definite{true};
  for_bands(context, std::ssize(matrices), size, [&](const Band& band) {
    band.for_entries([&](Index row, Index column) {
      double* lower = &lowers[band.start + row * size];
      const double* earlier = &lowers[band.start + column * size];
      const double rest = matrices[band.start + row * size + column] - dot(lower, earlier, column);
      if (column == row && !(rest > 0)) is_definite = false;
      lower[column] = column < row ? rest / earlier[column] : std::sqrt(rest);
    });
  });
  if (!is_definite) return std::nullopt;
  // The columns of the Cholesky factor's inverse are the rows of U.
  for_bands_at_once(context, std::ssize(matrices), size, [&](const Band& band) {
    for (Index row = band.first; row < size; ++row) {
      const double* lower = &lowers[band.start + row * size];
      for (Index column = band.first; column < std::min(band.last, row + 1); ++column) {
        double* upper = &factors[band.start + column * size];
        upper[row] = ((column == row ? 1 : 0) - dot(lower + column, upper + column, row - column)) / lower[row];
      }
    }
  });
  return factors;
}

std::vector<double> times_transposes(Context& context, std::span<const double> factors, Index size) {
  std::vector<double> products(factors.size());
  for_bands_at_once(context, std::ssize(factors), size, [&](const Band& band) {
    const double* matrix = &factors[band.start];
    band.for_entries([&](Index row, Index other) {
      const double product = dot(matrix + row * size + row, matrix + other * size + row, size - row);
      products[band.start + row * size + other] = products[band.start + other * size + row] = product;
    });
  });
  return products;
}

}  // namespace orefold
