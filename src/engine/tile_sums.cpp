#include "engine/tile_sums.hpp"

#include <algorithm>

namespace orefold {
namespace {

/// With the weight that follows it, a run fills whole vectors. Its sums share a lock and a window of limbs.
constexpr Index run = 127;

}  // namespace

Index tile_rows_for(Index columns, Index sums) {
  constexpr Index unit = 256;
  constexpr Index most_values = Index{1} << 19;
  const Index wanted = round_up(std::max<Index>(sums / columns / 8, 2048), unit);
  const Index affordable = std::max<Index>(most_values / columns, 16);
  return std::min(wanted, affordable > unit ? affordable / unit * unit : affordable);
}

Index padded_tile_sums(Index size) {
  return round_up(size + likelihood_parts, run);
}

Reduction tile_reduction(Index size) {
  return Reduction::of(SumGroup(padded_tile_sums(size) / run, run + 1, "moments"));
}

void add_tile(const CpuKernels& kernels, int worker, std::span<const double> padded_sums, Reduction& reduction) {
  std::vector<RowUpdate<double>> updates(padded_sums.size() / run);
  for (Index key = 0; key < std::ssize(updates); ++key) updates[key] = {key, &padded_sums[key * run], 1};
  reduction.get<SumGroup>().add_rows<double>(worker, kernels, updates);
}

void add_totals(std::span<const double> sums, Reduction& reduction) {
  ExactSums& totals = reduction.get<SumGroup>().totals();
  for (Index index = 0; index < std::ssize(sums); ++index) totals[index / run].add(index % run, sums[index]);
}

TileTotals totals_of(const Reduction& reduction, Index size) {
  const ExactSums& exact = reduction.get<SumGroup>().totals();
  const auto sum = [&](Index index) { return exact[index / run].rounded(index % run).value; };
  TileTotals totals{huge_page_zeros(size)};
  for (Index index = 0; index < size; ++index) totals.sums[index] = sum(index);
  for (Index part = 0; part < likelihood_parts; ++part) totals.log_likelihood += sum(size + part);
  return totals;
}

}  // namespace orefold
