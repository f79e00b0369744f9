#include "mining/kmeans/lloyd.hpp"

#include <numeric>

#include "mining/kmeans/drift.hpp"

namespace orefold::kmeans {
namespace {

std::vector<Index> empty_clusters(Context& context, DividedSums& divided) {
  const ExactSums& sums = divided.totals();
  std::vector<std::uint8_t> is_empty(sums.keys());
  divided.finish_keys(context, 16, is_empty,
                      [&](Index cluster) { is_empty[cluster] = sums[cluster].is_zero(sums.width() - 1) ? 1 : 0; });
  std::vector<Index> empty;
  for (Index cluster = 0; cluster < sums.keys(); ++cluster) {
    if (is_empty[cluster] != 0) empty.push_back(cluster);
  }
  return empty;
}

/// Gives each empty cluster one of the rows that are farthest from their centres, as far as there are such rows.
void fill_empty_clusters(Dataset& data, const Assignment& assignment, DividedSums& sums) {
  const std::vector<Index> empty = empty_clusters(data.context(), sums);
  if (empty.empty()) return;
  const GatheredRows far =
      data.gather(data.fold(FarthestPass{assignment, std::ssize(empty)}).get<TopGroup>().totals().rows());
  const CpuKernels& kernels = cpu_kernels(data.context().instruction_set());
  std::vector<RowUpdate<double>> moves(2 * far.weights.size());
  data.context().for_ranges(far.rows.count(), 4 * assignment.centres.count() * data.columns(),
                            [&](Index first, Index last) {
                              for (Index index = first; index < last; ++index) {
                                const double* row = far.rows[index].data();
                                const Label owner = kernels.doubles.nearest_exactly(view_of(assignment.centres), row);
                                moves[2 * index] = {owner, row, -far.weights[index]};
                                moves[2 * index + 1] = {empty[index], row, far.weights[index]};
                              }
                            });
  sums.totals().add_rows<double>(kernels, moves);
}

/// A cluster that is still empty keeps its centre.
Points means_of(Context& context, DividedSums& divided, Points centres, const LloydParams& params) {
  const ExactSums& sums = divided.totals();
  divided.finish_keys(context, 128 * sums.width(), centres.values, [&](Index cluster) {
    if (sums.mean_row(cluster, centres[cluster])) params.finish_centre(centres[cluster]);
  });
  return centres;
}

}  // namespace

void LloydParams::finish_centre(std::span<double> centre) const {
  if (unit_length) scale_to_unit_length(centre.data(), std::ssize(centre));
  if (precision != Scalar::float32) return;
  for (double& value : centre) value = static_cast<float>(value);
}

bool needs_tensor_cores(const Points& centres) {
  // In few columns, half precision cannot tell many centres apart. In more, the thresholds are where the two kernels
  // were equally fast on an H200.
  if (centres.columns <= 8) return false;
  return centres.columns > widest_narrow_row || centres.count() > (centres.columns <= 16 ? 160 : 96);
}

void Convergence::record(std::span<const double> squared_steps) {
  shifts_.push_back(std::accumulate(squared_steps.begin(), squared_steps.end(), 0.0));
}

// No labels are compared: if none changed, the exact sums did not, and every step is zero.
bool Convergence::is_done() const {
  return std::ssize(shifts_) == params_.max_iterations ||
         (!shifts_.empty() && shifts_.back() <= params_.shift_tolerance);
}

std::vector<double> run_lloyd(Dataset& data, Assignment& assignment, const LloydParams& params) {
  Shard* shard = data.resident_shard();
  const bool stays_on_gpu = shard != nullptr && shard->place() != host && needs_tensor_cores(assignment.centres);
  Convergence convergence(params);
  while (!convergence.is_done()) {
    if (stays_on_gpu) iterate_on_gpu(*shard, assignment, params, convergence);
    if (convergence.is_done()) break;
    DividedSums sums = data.fold_divided(LloydPass{assignment, convergence.shifts().size() < 2});
    fill_empty_clusters(data, assignment, sums);
    Points next = means_of(data.context(), sums, assignment.centres, params);
    convergence.record(squared_steps(assignment.centres, next));
    assignment.centres = std::move(next);
  }
  return convergence.shifts();
}

}  // namespace orefold::kmeans
