#include "kernels/cholesky.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include "kernels/cpu/kernels.hpp"

namespace orefold {
namespace {

constexpr Index band_rows = 16;

/// Rows of a matrix that stay in the cache while every other row is multiplied with them.
struct RowBand {
  Index start;  ///< This is the offset of their matrix.
  Index first;
  Index last;
};

/// The dot products of one row with some of a band's, over a range of columns.
class BandDots {
 public:
  BandDots(const Context& context, Index size) : kernels_(cpu_kernels(context.instruction_set())), size_(size) {}

  void find(const double* other, const double* matrix, Index first_row, Index last_row, Index from, Index to) {
    first_row_ = first_row;
    kernels_.dots(other + from, matrix + first_row * size_ + from, size_, last_row - first_row, to - from,
                  found_.data());
  }

  double of(Index row) const { return found_[row - first_row_]; }

 private:
  const CpuKernels& kernels_;
  Index size_;
  Index first_row_ = 0;
  std::array<double, band_rows> found_;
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
          work(RowBand{matrix * area, row, std::min(row + band_rows, size)});
        }
      }
    });
  }
}

/// Calls `work(band)` in any order, for bands that do not depend on each other.
template <class Work>
void for_bands_at_once(Context& context, Index values, Index size, const Work& work) {
  const Index area = size * size;
  const Index bands = divide_up(size, band_rows);
  context.for_ranges(values / area * bands, std::min(band_rows, size) * area, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) {
      const Index row = number % bands * band_rows;
      work(RowBand{number / bands * area, row, std::min(row + band_rows, size)});
    }
  });
}

}  // namespace

std::optional<std::vector<double>> inverse_cholesky(Context& context, std::span<const double> matrices, Index size) {
  std::vector<double> lowers(matrices.size());
  std::vector<double> factors(matrices.size());
  std::atomic<bool> is_definite{true};
  for_bands(context, std::ssize(matrices), size, [&](const RowBand& band) {
    BandDots dots(context, size);
    double* lower = &lowers[band.start];
    for (Index column = 0; column < band.last; ++column) {
      const double* earlier = lower + column * size;
      dots.find(earlier, lower, std::max(band.first, column), band.last, 0, column);
      for (Index row = std::max(band.first, column); row < band.last; ++row) {
        const double rest = matrices[band.start + row * size + column] - dots.of(row);
        if (column == row && !(rest > 0)) is_definite = false;
        lower[row * size + column] = column < row ? rest / earlier[column] : std::sqrt(rest);
      }
    }
  });
  if (!is_definite) return std::nullopt;
  // The columns of the Cholesky factor's inverse are the rows of U.
  for_bands_at_once(context, std::ssize(matrices), size, [&](const RowBand& band) {
    BandDots dots(context, size);
    double* upper = &factors[band.start];
    for (Index column = band.first; column < size; ++column) {
      const double* lower = &lowers[band.start + column * size];
      const Index last = std::min(band.last, column + 1);
      dots.find(lower, upper, band.first, last, band.first, column);
      for (Index row = band.first; row < last; ++row) {
        upper[row * size + column] = ((column == row ? 1 : 0) - dots.of(row)) / lower[column];
      }
    }
  });
  return factors;
}

std::vector<double> times_transposes(Context& context, std::span<const double> factors, Index size) {
  std::vector<double> products(factors.size());
  for_bands_at_once(context, std::ssize(factors), size, [&](const RowBand& band) {
    BandDots dots(context, size);
    const double* upper = &factors[band.start];
    for (Index other = 0; other < band.last; ++other) {
      dots.find(upper + other * size, upper, std::max(band.first, other), band.last, band.first, size);
      for (Index row = std::max(band.first, other); row < band.last; ++row) {
        products[band.start + row * size + other] = products[band.start + other * size + row] = dots.of(row);
      }
    }
  });
  return products;
}

}  // namespace orefold
