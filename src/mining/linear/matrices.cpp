#include "mining/linear/matrices.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "kernels/cholesky.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/sparse_lines.hpp"
#include "orefold/error.hpp"

namespace orefold::linear {
namespace {

void rotate_pair(double& one, double& other, double cosine, double sine) {
  const double first = one;
  one = cosine * first - sine * other;
  other = sine * first + cosine * other;
}

/// Clears the entry of two rows by a rotation, unless it is negligible already. Returns whether it has.
bool rotate_away(Points& matrix, Points& vectors, Index one, Index other) {
  const double entry = matrix[one][other];
  if (std::abs(entry) <= 1e-16 * std::sqrt(std::abs(matrix[one][one])) * std::sqrt(std::abs(matrix[other][other])))
    return false;
  const double cotangent = (matrix[other][other] - matrix[one][one]) / (2 * entry);
  const double tangent = std::copysign(1.0, cotangent) / (std::abs(cotangent) + std::hypot(1.0, cotangent));
  const double cosine = 1 / std::sqrt(1 + tangent * tangent);
  for (Points* each : {&matrix, &vectors}) {
    for (Index at = 0; at < matrix.columns; ++at)
      rotate_pair((*each)[one][at], (*each)[other][at], cosine, tangent * cosine);
  }
  for (Index at = 0; at < matrix.columns; ++at)
    rotate_pair(matrix[at][one], matrix[at][other], cosine, tangent * cosine);
  matrix[one][other] = matrix[other][one] = 0;
  return true;
}

Eigenpairs by_jacobi(Context& context, Points matrix, Index count) {
  constexpr int most_sweeps = 60;
  const Index size = matrix.columns;
  Points vectors = zero_matrix(size, size);
  for (Index at = 0; at < size; ++at) vectors[at][at] = 1;
  bool has_rotated = true;
  for (int sweep = 0; sweep < most_sweeps && std::exchange(has_rotated, false); ++sweep) {
    for (Index one = 0; one < size; ++one) {
      context.poll();
      for (Index other = one + 1; other < size; ++other) has_rotated |= rotate_away(matrix, vectors, one, other);
    }
  }
  std::vector<Index> order(size);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](Index at) { return matrix[at][at]; });
  Eigenpairs pairs;
  pairs.values.reserve(count);
  for (const Index at : std::span(order).first(count)) {
    pairs.values.push_back(matrix[at][at]);
    pairs.vectors.insert(pairs.vectors.end(), vectors[at].begin(), vectors[at].end());
  }
  return pairs;
}

/// Scales a vector to length 1 without squaring its largest entry, and returns the length that it had.
double normalise(std::span<double> vector) {
  double largest = 0;
  for (const double value : vector) largest = std::max(largest, std::abs(value));
  if (largest == 0) return 0;
  for (double& value : vector) value /= largest;
  const double length = std::sqrt(dot_of(vector, vector));
  for (double& value : vector) value /= length;
  return largest * length;
}

/// Returns the factor that it has applied to each row and column.
std::vector<double> scale_to_unit_diagonal(Points& matrix) {
  const Index size = matrix.columns;
  std::vector<double> scales(size);
  for (Index at = 0; at < size; ++at) scales[at] = matrix[at][at] > 0 ? 1 / std::sqrt(matrix[at][at]) : 1;
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column < size; ++column)
      matrix[row][column] = matrix[row][column] * scales[row] * scales[column];
  }
  return scales;
}

/// Inverts a scaled matrix by Cholesky's method, if a bound on its eigenvalues shows that they all lie above `cutoff`.
std::optional<InverseRoot> by_cholesky(Context& context, const Points& matrix, std::span<const double> scales,
                                       double cutoff) {
  const Index size = matrix.columns;
  const std::optional<std::vector<double>> upper = inverse_cholesky(context, matrix.values, size);
  if (!upper) return {};
  // The norm of a matrix bounds its largest eigenvalue, and the trace of its inverse bounds the smallest.
  const double least = 1 / (std::sqrt(dot_of(matrix.values, matrix.values)) * dot_of(*upper, *upper));
  if (!(least > cutoff)) return {};
  InverseRoot root{zero_matrix(size, size), {size, {}}, least};
  for (Index row = 0; row < size; ++row) {
    for (Index column = 0; column <= row; ++column)
      root.rows[row][column] = (*upper)[column * size + row] * scales[column];
  }
  return root;
}

}  // namespace

double dot_of(std::span<const double> one, std::span<const double> other) {
  std::array<double, 8> parts{};  // Separate sums let the loop be vectorised.
  std::size_t at = 0;
  for (; at + parts.size() <= one.size(); at += parts.size()) {
    for (std::size_t part = 0; part < parts.size(); ++part) parts[part] += one[at + part] * other[at + part];
  }
  for (; at < one.size(); ++at) parts[0] += one[at] * other[at];
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

void add_multiple(std::span<double> sum, double factor, std::span<const double> other) {
  for (std::size_t at = 0; at < other.size(); ++at) sum[at] += factor * other[at];
}

std::vector<double> times(const Points& rows, std::span<const double> vector) {
  std::vector<double> products(rows.count());
  for (Index row = 0; row < rows.count(); ++row) products[row] = dot_of(rows[row], vector);
  return products;
}

std::vector<double> combination(std::span<const double> factors, const Points& rows) {
  std::vector<double> sum(rows.columns);
  for (Index row = 0; row < rows.count(); ++row) add_multiple(sum, factors[row], rows[row]);
  return sum;
}

Points combinations(Context& context, const Points& factors, const Points& rows) {
  constexpr Index run = 256;  // So many columns of all the rows stay in the cache.
  Points sums = zero_matrix(factors.count(), rows.columns);
  context.for_ranges(divide_up(rows.columns, run), run * factors.count() * rows.count() + 1, [&](Index from, Index to) {
    std::vector<ScaledLine<double>> lines;
    for (Index first = from * run; first < to * run; first += run) {
      const Index width = std::min(run, rows.columns - first);
      const Index whole = width - width % line_unit<double>;
      for (Index sum = 0; sum < factors.count(); ++sum) {
        lines.clear();
        for (Index row = 0; row < rows.count(); ++row) {
          if (factors[sum][row] != 0) lines.push_back({&rows[row][first], factors[sum][row]});
        }
        const std::span own = sums[sum].subspan(first, width);
        add_lines(context.instruction_set(), lines.data(), std::ssize(lines), whole, own.data());
        for (const auto& [line, factor] : whole < width ? std::span(lines) : std::span(lines).first(0))
          add_multiple(own.subspan(whole), factor, {line + whole, line + width});
      }
    }
  });
  return sums;
}

Points dot_products(Context& context, const Points& rows, const Points& others) {
  constexpr Index band = 16;
  constexpr Index run = 256;
  const CpuKernels& kernels = cpu_kernels(context.instruction_set());
  const bool is_symmetric = &rows == &others;
  Points products = zero_matrix(rows.count(), others.count());
  context.for_ranges(divide_up(others.count(), band), band * std::ssize(rows.values), [&](Index from, Index to) {
    std::array<double, band> found{};
    for (Index top = from * band; top < to * band; top += band) {
      const Index count = std::min(band, others.count() - top);
      for (Index first = 0; first < rows.columns; first += run) {
        for (Index row = is_symmetric ? top : 0; row < rows.count(); ++row) {
          kernels.dots(&rows[row][first], &others[top][first], rows.columns, count, std::min(run, rows.columns - first),
                       found.data());
          add_multiple(products[row].subspan(top), 1, std::span(found).first(count));
        }
      }
    }
  });
  for (Index row = 0; row < rows.count() && is_symmetric; ++row) {
    for (Index other = 0; other < row; ++other) products[other][row] = products[row][other];
  }
  return products;
}

// CholeskyQR2 (Fukaya and others, 2014) serves unless the rows are nearly dependent, and then Gram-Schmidt does.
void orthonormalise(Context& context, Points& rows, bool is_rough) {
  for (int round = 1; rows.count() > 0; ++round) {
    Points gram = dot_products(context, rows, rows);
    const std::vector<double> scales = scale_to_unit_diagonal(gram);
    const std::optional<InverseRoot> root = by_cholesky(context, gram, scales, 1e-13);
    if (!root) break;
    rows = combinations(context, root->rows, rows);
    if (is_rough || round == 2) return;
  }
  for (Index row = 0; row < rows.count(); ++row) {
    context.poll();
    const std::span<double> own = rows[row];
    normalise(own);
    // A row that loses most of its length has little but rounding left, so that is made orthogonal again.
    double kept = 0;
    for (Index attempt = 0; kept < 0.5; ++attempt) {
      for (Index earlier = 0; earlier < row; ++earlier) add_multiple(own, -dot_of(own, rows[earlier]), rows[earlier]);
      kept = normalise(own);
      if (kept > 0 && attempt % 4 < 3) continue;
      const RandomStream random = RandomStream{}.branch(row).branch(attempt);
      for (Index column = 0; column < rows.columns; ++column) own[column] = random.uniform(column) - 0.5;
      normalise(own);
      kept = 0;
    }
  }
}

Spectrum spectrum_of(Context& context, const Points& matrix, Index count, const Eigensolver& solver) {
  Eigenpairs pairs = solver ? solver(matrix.values, matrix.columns, count) : by_jacobi(context, matrix, count);
  if (std::ssize(pairs.values) != count || std::ssize(pairs.vectors) != count * matrix.columns)
    throw InputError("The eigensolver must return as many values and vectors as it is asked for.");
  for (double& value : pairs.values) value = std::max(value, 0.0);
  return {std::move(pairs.values), {matrix.columns, std::move(pairs.vectors)}};
}

void InverseRoot::project(std::span<double> vector) const {
  for (Index row = 0; row < null_space.count(); ++row)
    add_multiple(vector, -dot_of(vector, null_space[row]), null_space[row]);
}

InverseRoot inverse_root(Context& context, Points matrix, double cutoff, const Eigensolver& solver) {
  const Index size = matrix.columns;
  const std::vector<double> scales = scale_to_unit_diagonal(matrix);
  if (auto root = by_cholesky(context, matrix, scales, std::max(cutoff, least_trusted))) return std::move(*root);
  auto [values, vectors] = spectrum_of(context, matrix, size, solver);
  InverseRoot root{{size, {}}, {size, {}}};
  for (Index at = 0; at < size; ++at) {
    const bool is_kept = values[at] > cutoff * values[0];
    for (Index column = 0; column < size; ++column) {
      double& entry = vectors[at][column];
      // Rounding in a null vector would be magnified by a column whose values are far smaller than the others.
      entry = is_kept                   ? entry * scales[column] / std::sqrt(values[at])
              : std::abs(entry) > 1e-12 ? entry * scales[column]
                                        : 0;
    }
    (is_kept ? root.rows : root.null_space).append(vectors[at]);
    if (is_kept) root.least = values[at] / values[0];
  }
  orthonormalise(context, root.null_space);
  for (Index row = 0; row < root.rows.count(); ++row) root.project(root.rows[row]);
  return root;
}

}  // namespace orefold::linear
