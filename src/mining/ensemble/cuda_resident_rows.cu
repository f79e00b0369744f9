#include "mining/ensemble/cuda_grower.cuh"
#include "mining/ensemble/cuda_partition.cuh"
#include "mining/ensemble/cuda_resident_rows.hpp"

namespace orefold::ensemble {
namespace {

/// Views a ResidentCopy on the GPU, with its margins in planes.
struct DeviceRows {
  ObjectiveView objective;
  Index count;
  DeviceBins bins;
  const double* responses;
  const double* weights;
  double* margins;

  OREFOLD_SHARED double* plane(Index output) const { return margins + output * count; }

  __device__ Term term(Index row, Index output) const {
    return term_of(objective.kind, static_cast<double>(output), plane(output)[row],
                   plane(objective.state_size() - 1)[row], responses[row], weights != nullptr ? weights[row] : 1,
                   objective.quantile(output));
  }

  __device__ Index leaf(const BinnedNode* root, Index row) const {
    return leaf_of(root, [&](Index column) { return __ldg(bins.of(row, column)); });
  }
};

/// Adds the amounts of a whole warp to a total.
__device__ void add_for_warp(Index* total, Index amount) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2)
    amount += __shfl_down_sync(gpu::all_lanes, amount, distance);
  if (gpu::lane() == 0 && amount != 0) atomicAdd(reinterpret_cast<unsigned long long*>(total), amount);
}

/// Raises a maximum to the largest key of a whole warp.
__device__ void raise_for_warp(Index* maximum, Index key) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2)
    key = std::max(key, __shfl_down_sync(gpu::all_lanes, key, distance));
  if (gpu::lane() == 0 && key > __ldcg(maximum)) atomicMax(reinterpret_cast<long long*>(maximum), key);
}

/// These are the totals of a measurement. Each output's largest gradient and Hessian follow them.
enum Measured : std::uint8_t { training_loss, validation_loss, largest_loss, first_derivative };

__global__ void measure_rows(const __grid_constant__ DeviceRows rows, bool measures_loss, FixedPoint fixed,
                             Index* totals) {
  const ObjectiveView& objective = rows.objective;
  for (Index row = gpu::first_item(); row < rows.count && objective.kind == LossKind::multinomial;
       row += gpu::item_step())
    log_sum_exp<1>(rows.margins + row, rows.count, objective.outputs, rows.plane(objective.outputs) + row);
  Index losses[first_derivative] = {};
  for (Index output = 0; output < objective.outputs; ++output) {
    Index gradient = 0;
    Index hessian = 0;
    for (Index row = gpu::first_item(); row < rows.count; row += gpu::item_step()) {
      const Term term = rows.term(row, output);
      const Derivatives derivatives = derivatives_of(objective.kind, term);
      gradient = std::max(gradient, magnitude_key(derivatives.gradient));
      hessian = std::max(hessian, magnitude_key(derivatives.hessian));
      if (!measures_loss) continue;
      const double loss = loss_of(objective.kind, term);
      losses[largest_loss] = std::max(losses[largest_loss], magnitude_key(loss));
      losses[training_loss] += objective.is_held_out(row) ? 0 : fixed(loss);
      losses[validation_loss] += objective.is_held_out(row) ? fixed(loss) : 0;
    }
    raise_for_warp(totals + first_derivative + 2 * output, gradient);
    raise_for_warp(totals + first_derivative + 2 * output + 1, hessian);
  }
  add_for_warp(totals + training_loss, losses[training_loss]);
  add_for_warp(totals + validation_loss, losses[validation_loss]);
  raise_for_warp(totals + largest_loss, losses[largest_loss]);
}

/// Holds the totals of a tree's rows.
struct RootTotals {
  Index gradient;
  Index hessian;
  Index squares;
  unsigned rows;
};

/// Lists the rows that the quantiser takes.
__global__ void __launch_bounds__(partition_threads)
    quantise_rows(const __grid_constant__ DeviceRows rows, Quantiser quantiser, QuantisedRow* list,
                  RootTotals* totals) {
  RootTotals own{};
  for (Index first = blockIdx.x * partition_rows; first < rows.count; first += gridDim.x * partition_rows) {
    QuantisedRow quantised[partition_items];
    unsigned flags = 0;
#pragma unroll
    for (int item = 0; item < partition_items; ++item) {
      const Index row = std::min(first + partition_position(item), rows.count - 1);
      const Term term = rows.term(row, quantiser.output);
      quantised[item] =
          quantiser.quantised(derivatives_of(rows.objective.kind, term), row, static_cast<std::uint32_t>(row));
      if (first + partition_position(item) > row || !quantiser.takes(rows.objective, row, term.weight)) continue;
      flags |= 1U << item;
      own.gradient += quantised[item].gradient;
      own.hessian += quantised[item].hessian;
      own.squares += quantised[item].gradient * quantised[item].gradient;
    }
    append_rows(quantised, flags, list, &totals->rows);
  }
  add_for_warp(&totals->gradient, own.gradient);
  add_for_warp(&totals->hessian, own.hessian);
  add_for_warp(&totals->squares, own.squares);
}

void fill_margins(double* margins, Index count, double value) {
  gpu::for_items(count, [=] __device__(Index row) { margins[row] = value; });
}

void add_leaf_values(const DeviceRows& rows, Index output, const BinnedNode* root) {
  gpu::for_items<1>(rows.count,
                    [=] __device__(Index row) { rows.plane(output)[row] += root[rows.leaf(root, row)].value; });
}

void weigh_digits(const DeviceRows& rows, const Quantiser& quantiser, const BinnedNode* root, const DigitQuery& query,
                  const std::uint32_t* prefixes, Index* weights) {
  gpu::for_items<1>(rows.count, [=, known = query.known_digits, fixed = query.weights] __device__(Index row) {
    const Term term = rows.term(row, quantiser.output);
    if (!quantiser.takes(rows.objective, row, term.weight)) return;
    const Index leaf = rows.leaf(root, row);
    const Index digit = next_digit(residual_key(term.target - term.margin), known, prefixes[leaf]);
    if (digit >= 0)
      atomicAdd(reinterpret_cast<unsigned long long*>(weights) + leaf * digit_values + digit, fixed(term.weight));
  });
}

/// Gives zeroed totals to `queue`, and returns them when its work is done.
template <class T, class Queue>
std::vector<T> totals_of(gpu::DeviceArrays& scratch, Index count, const Queue& queue) {
  scratch.reuse();
  T* totals = scratch.allocate<T>(count);
  gpu::clear(totals, count * Index{sizeof(T)});
  queue(totals);
  return gpu::to_host(totals, count);
}

class CudaTreeBuilder final : public TreeBuilder {
 public:
  CudaTreeBuilder(Shard& shard, const ResidentCopy& copy, const DeviceRows& rows, const HistogramLayout& layout,
                  const Options& options, Index histogram_bytes)
      : rows_(rows), scratch_(shard.budget()), grower_(shard, copy, layout, options, histogram_bytes) {}

  void grow(GrowingTree& tree, const Quantiser& quantiser) override {
    quantiser_ = quantiser;
    const RootTotals root = totals_of<RootTotals>(scratch_, 1, [&](RootTotals* out) {
      gpu::launch(quantise_rows, {divide_up(rows_.count, partition_rows), partition_threads}, rows_, quantiser,
                  grower_.root_rows(), out);
    })[0];
    tree.start({root.gradient, root.hessian, root.rows}, root.squares);
    grower_.grow(tree);
  }

  std::vector<Index> count_digits(const GrowingTree::Finished& tree, const DigitQuery& query) override {
    return totals_of<Index>(scratch_, std::ssize(tree.nodes) * digit_values, [&](Index* out) {
      weigh_digits(rows_, quantiser_, scratch_(tree.nodes), query, scratch_(query.prefixes), out);
    });
  }

  void add(const GrowingTree::Finished& tree) override {
    scratch_.reuse();
    add_leaf_values(rows_, quantiser_.output, scratch_(tree.nodes));
  }

 private:
  DeviceRows rows_;
  gpu::DeviceArrays scratch_;
  CudaGrower grower_;
  Quantiser quantiser_;
};

/// Keeps a ResidentCopy and its margins on one GPU. One tree leaves the GPU idle while the host plans each level, so
/// the trees of a round are built by several threads, each on its own stream.
class CudaResidentRows final : public TrainingRows {
 public:
  CudaResidentRows(Shard& shard, const Objective& objective, const HistogramLayout& layout, const Options& options)
      : selection_(shard.place()),
        shard_(shard),
        arrays_(shard.budget()),
        scratch_(shard.budget()),
        objective_(objective.view(arrays_)),
        copy_(shard, objective_),
        rows_{objective_,        copy_.rows(),    bins_of(copy_),
              copy_.responses(), copy_.weights(), arrays_.allocate<double>(copy_.rows() * objective_.state_size())} {
    constexpr Index most_builders = 8;
    const Index room = shard.budget().available();
    // The search among categories needs the threads for itself.
    const bool has_categories = std::ranges::any_of(options.categories, [](Index count) { return count > 0; });
    const auto with_room = static_cast<Index>(static_cast<double>(room) / 4 / cuda_grower_bytes(copy_.rows(), layout));
    const int count =
        shard.context().workers_for(has_categories ? 1 : std::min({objective.outputs, most_builders, with_room}));
    for (int builder = 0; builder < count; ++builder)
      builders_.emplace_back(shard, copy_, rows_, layout, options, room / 8 / count);
  }

  void reset(std::span<const double> baseline, const BinnedTrees& trees) override {
    for (Index output = 0; output < objective_.outputs; ++output)
      fill_margins(rows_.plane(output), rows_.count, baseline[output]);
    scratch_.reuse();
    const BinnedNode* nodes = scratch_(trees.nodes.items);
    for (Index tree = 0; tree < std::ssize(trees.roots); ++tree) {
      add_leaf_values(rows_, tree % objective_.outputs, nodes + trees.roots[tree]);
      shard_.context().poll();
    }
  }

  Measurements measure(const std::optional<FixedPoint>& loss) override {
    const std::vector<Index> totals =
        totals_of<Index>(scratch_, first_derivative + 2 * objective_.outputs, [&](Index* out) {
          gpu::launch(measure_rows, gpu::grid_for(rows_.count), rows_, loss.has_value(), loss.value_or(FixedPoint{}),
                      out);
        });
    Measurements found{{}, {}, totals[largest_loss], {totals[training_loss], totals[validation_loss]}};
    for (Index at = first_derivative; at < std::ssize(totals); at += 2) {
      found.largest_gradients.push_back(totals[at]);
      found.largest_hessians.push_back(totals[at + 1]);
    }
    return found;
  }

  void for_each_output(Index outputs, const BuildTree& build) override {
    Context& context = shard_.context();
    if (builders_.size() == 1) {
      for (Index output = 0; output < outputs; ++output) {
        context.poll();
        build(output, builders_.front());
      }
      return;
    }
    gpu::wait();
    context.run(outputs, static_cast<int>(builders_.size()), [&](Index output, int worker) {
      const gpu::DeviceGuard selection(shard_.place());
      try {
        build(output, builders_[worker]);
      } catch (...) {
        gpu::wait_for_all(shard_.place());
        throw;
      }
      gpu::wait();
    });
  }

 private:
  gpu::DeviceGuard selection_;
  Shard& shard_;
  gpu::DeviceArrays arrays_;
  gpu::DeviceArrays scratch_;
  ObjectiveView objective_;
  ResidentCopy copy_;
  DeviceRows rows_;
  std::deque<CudaTreeBuilder> builders_;
};

}  // namespace

std::unique_ptr<TrainingRows> cuda_resident_rows(Shard& shard, const Objective& objective,
                                                 const HistogramLayout& layout, const Options& options) {
  return std::make_unique<CudaResidentRows>(shard, objective, layout, options);
}

}  // namespace orefold::ensemble
