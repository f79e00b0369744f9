// With thousands of long centres, taking the sums to the host and the centres back would cost more than the search.

#include "mining/kmeans/cuda_labeller.cuh"

namespace orefold::kmeans {
namespace {

using gpu::nearest::quad;
using gpu::nearest::RowVectors;

/// An empty cluster's means are NaN.
__global__ void take_means(gpu::SumsView sums, Index clusters, Index columns, double* means) {
  for (Index item = gpu::first_item(); item < clusters * columns; item += gpu::item_step()) {
    const Index cluster = item / columns;
    means[item] = divide(sums.rounded(item + cluster), sums.rounded(cluster * (columns + 1) + columns));
  }
}

__global__ void scale_means(Index clusters, Index columns, double* means) {
  for (Index cluster = gpu::first_item(); cluster < clusters; cluster += gpu::item_step()) {
    scale_to_unit_length(means + cluster * columns, columns);
  }
}

__global__ void finish_means(RowVectors centres, bool to_floats, double* means, double* squared_steps) {
  const int quad_lane = gpu::nearest::lane_in_quad();
  for (Index cluster = gpu::first_item() / quad; cluster < centres.count; cluster += gpu::item_step() / quad) {
    double* mean = means + cluster * centres.columns;
#pragma unroll 8
    for (int column = quad_lane; column < centres.columns && to_floats; column += quad) {
      mean[column] = static_cast<float>(mean[column]);
    }
    const double* centre = static_cast<const double*>(centres.values) + cluster * centres.columns;
    const double square = gpu::nearest::quad_distance(centre, mean, centres.columns);
    if (quad_lane == 0) squared_steps[cluster] = square;
  }
}

/// The state of Lloyd's algorithm that stays with the GPU from one iteration to the next.
class ResidentLloyd {
 public:
  ResidentLloyd(Shard& shard, const Assignment& assignment, const LloydParams& params)
      : shard_(shard),
        value_range_(assignment.value_range),
        params_(params),
        cache_(CudaCache::resume(shard, assignment)),
        has_previous_(cache_ != nullptr),
        drift_(cache_ ? cache_->drift.moved_to(assignment.centres)
                      : Drift(assignment.centres, assignment.scale(shard.type()))),
        labeller_(shard, assignment.centres, drift_.scale, cache_ ? cache_->sketches : nullptr) {}

  void begin() {
    if (!has_previous_) {
      cache_ = nullptr;
      cache_ = CudaCache::start(shard_, value_range_, drift_.centres.count());
      cache_->sketches = labeller_.keep_sketches();
    }
    travel_ = gpu::to_device(shard_.budget(), drift_.travel, "the centres");
  }

  void process(const Block& block) const {
    LabelJob job = cache_->job_for(block);
    job.has_previous = has_previous_;
    job.travel = travel_.data<float>();
    labeller_.label(job);
  }

  /// Moves the centres, and returns their squared steps. If a cluster is empty, it does neither.
  std::vector<double> move_centres() {
    has_previous_ = static_cast<bool>(cache_->labels);
    const RowVectors centres = labeller_.centres();
    const Index values = Index{centres.count} * centres.columns;
    const bool to_floats = params_.precision == Scalar::float32;
    Buffer means = shard_.budget().allocate(values * Index{sizeof(double)}, "the centres");
    const Buffer steps = shard_.budget().allocate(centres.count * Index{sizeof(double)}, "the centres");
    gpu::launch(take_means, gpu::grid_for(values), cache_->totals.view(), centres.count, centres.columns,
                means.data<double>());
    gpu::launch(scale_means, {params_.unit_length ? divide_up(centres.count, gpu::warp_size) : 0, gpu::warp_size},
                centres.count, centres.columns, means.data<double>());
    gpu::launch(finish_means, gpu::grid_for(quad * centres.count), centres, to_floats, means.data<double>(),
                steps.data<double>());
    std::vector<double> squares = gpu::to_host(steps.data<double>(), centres.count);
    if (std::ranges::any_of(squares, is_missing<double>)) return {};
    labeller_.replace_centres(std::move(means), to_floats);
    drift_.advance(squares);
    return squares;
  }

  /// Fetches the centres, and leaves the shard what later passes can use.
  void end(Centres& centres) {
    drift_.centres = {};
    Points fetched = std::move(centres).take();
    gpu::download(shard_.context().pool(), shard_.place(), fetched.values.data(), labeller_.centres().values,
                  std::ssize(fetched.values) * Index{sizeof(double)});
    centres = std::move(fetched);
    if (!has_previous_) return;
    drift_.centres = centres;
    cache_->drift = std::move(drift_);
    shard_.keep_cache(cache_);
  }

 private:
  Shard& shard_;
  const ValueRange& value_range_;
  const LloydParams& params_;
  std::shared_ptr<CudaCache> cache_;
  bool has_previous_;
  Drift drift_;
  WideLabeller labeller_;
  Buffer travel_;
};

/// The pass of a resident iteration, which never leaves this process. Its first step sets up the iterations, so that
/// the shard can make room for them.
struct ResidentLloydPass {
  static constexpr auto name = "kmeans.resident_lloyd";

  const Assignment& start;
  const LloydParams& params;
  std::optional<ResidentLloyd>& iterations;

  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 8 + start.centres.count(); }
};

std::unique_ptr<Step> cuda_step(const ResidentLloydPass& pass, Shard& shard) {
  ResidentLloyd& iterations =
      pass.iterations ? *pass.iterations : pass.iterations.emplace(shard, pass.start, pass.params);
  iterations.begin();
  return step_from([&iterations](const Block& block, Reduction& /*reduction*/) { iterations.process(block); });
}

std::unique_ptr<Step> cpu_step(const ResidentLloydPass& /*pass*/, Shard& /*shard*/) {
  throw std::logic_error("only a GPU keeps its own centres");
}

}  // namespace

void iterate_on_gpu(Shard& shard, Assignment& assignment, const LloydParams& params, Convergence& convergence) {
  const gpu::DeviceGuard selection(shard.place());
  std::optional<ResidentLloyd> iterations;
  while (!convergence.is_done()) {
    shard.fold(ResidentLloydPass{assignment, params, iterations});
    const std::vector<double> squared_steps = iterations->move_centres();
    if (squared_steps.empty()) break;
    convergence.record(squared_steps);
  }
  iterations->end(assignment.centres);
}

}  // namespace orefold::kmeans
