#include "mining/kmeans/lloyd.hpp"

#include <numeric>

#include "engine/statistics/column_use.hpp"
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

GatheredRows farthest_rows(Dataset& data, const Assignment& assignment, Index count) {
  return data.gather(data.fold(FarthestPass{assignment, count}).get<TopGroup>().totals().rows());
}

/// Gives each empty cluster one of the rows that are farthest from their centres, as far as there are such rows.
void fill_empty_clusters(Dataset& data, const Assignment& assignment, DividedSums& sums) {
  const std::vector<Index> empty = empty_clusters(data.context(), sums);
  if (empty.empty()) return;
  const GatheredRows far = farthest_rows(data, assignment, std::ssize(empty));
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

void fill_empty_clusters(Dataset& data, const SparseLloydPass& pass, DividedSums& sums) {
  const std::vector<Index> empty = empty_clusters(data.context(), sums);
  if (empty.empty()) return;
  const GatheredRows far = farthest_rows(data, pass.assignment, std::ssize(empty));
  const SparseRows& centres = pass.assignment.centres.sparse();
  const std::vector<std::int32_t> positions = positions_of(pass.columns, data.width());
  for (Index index = 0; index < far.sparse.count(); ++index) {
    data.context().poll();
    const SparseRow row = far.sparse[index];
    KeyedRow owner{HUGE_VAL, 0};
    for (Index centre = 0; centre < centres.count(); ++centre)
      owner = std::min(owner, {squared_distance(row, centres[centre]), centre});
    const auto add = [&](ExactVector& own, double weight) {
      for (Index at = 0; at < row.size; ++at) own.add_weighted(positions[row.columns[at]], row.values[at], weight);
      own.add(std::ssize(pass.columns), weight);
    };
    add(sums.totals()[owner.row], -far.weights[index]);
    add(sums.totals()[empty[index]], far.weights[index]);
  }
}

/// A cluster that is still empty keeps its centre.
Points means_of(Context& context, DividedSums& divided, Points centres, const LloydParams& params) {
  const ExactSums& sums = divided.totals();
  divided.finish_keys(context, 128 * sums.width(), centres.values, [&](Index cluster) {
    if (sums.mean_row(cluster, centres[cluster])) params.finish_centre(centres[cluster]);
  });
  return centres;
}

/// Returns the columns in which a row or a centre has an entry. There is at least one.
std::vector<std::int32_t> used_columns(Dataset& data, const SparseRows& centres) {
  std::vector<Index> entries = entries_by_column(data);
  for (const std::int32_t column : centres.indices) ++entries[column];
  std::vector<std::int32_t> columns{0};
  for (std::int32_t column = 1; column < data.width(); ++column) {
    if (entries[column] > 0) columns.push_back(column);
  }
  return columns;
}

/// Returns the centres that `means` holds in only some columns.
SparseRows spread_out(Context& context, const Points& means, std::span<const std::int32_t> columns, Index width) {
  SparseRows centres{width, std::vector<Index>(means.count() + 1)};
  context.for_ranges(means.count(), 4 * means.columns, [&](Index first, Index last) {
    for (Index centre = first; centre < last; ++centre)
      centres.starts[centre + 1] = means.columns - std::ranges::count(means[centre], 0);
  });
  std::partial_sum(centres.starts.begin(), centres.starts.end(), centres.starts.begin());
  centres.indices.resize(centres.starts.back());
  centres.values.resize(centres.starts.back());
  context.for_ranges(means.count(), 16 * means.columns, [&](Index first, Index last) {
    for (Index centre = first; centre < last; ++centre) {
      const std::span mean = means[centre];
      for (Index from = 0, to = centres.starts[centre]; to < centres.starts[centre + 1]; ++from) {
        centres.indices[to] = columns[from];
        centres.values[to] = mean[from];
        to += mean[from] != 0 ? 1 : 0;
      }
    }
  });
  return centres;
}

std::vector<double> run_sparse_lloyd(Dataset& data, Assignment& assignment, const LloydParams& params) {
  Context& context = data.context();
  const std::vector<std::int32_t> columns = used_columns(data, assignment.centres.sparse());
  SparseRows start = assignment.centres.sparse();
  start.columns = std::ssize(columns);
  for (const auto positions = positions_of(columns, data.width()); std::int32_t& index : start.indices)
    index = positions[index];
  Points means = start.dense();
  Convergence convergence(params);
  std::vector<double> steps(means.count());
  while (!convergence.is_done()) {
    const SparseLloydPass pass{assignment, columns};
    DividedSums sums = data.fold_divided(pass);
    fill_empty_clusters(data, pass, sums);
    means = means_of(context, sums, std::move(means), params);
    assignment.centres = spread_out(context, means, columns, data.width());
    context.for_ranges(means.count(), 32 * means.columns, [&](Index first, Index last) {
      for (Index centre = first; centre < last; ++centre)
        steps[centre] = squared_distance(pass.assignment.centres.sparse()[centre], assignment.centres.sparse()[centre]);
    });
    convergence.record(steps);
  }
  return convergence.shifts();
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
  if (data.is_sparse()) return run_sparse_lloyd(data, assignment, params);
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
