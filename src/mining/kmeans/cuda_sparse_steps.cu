// The GPU's steps for sparse rows. A warp takes a row, and its lanes take the centres.

#include "kernels/cuda/product_table.cuh"
#include "mining/kmeans/labeller.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::kmeans {
namespace {

template <class Real>
ProductView<Real> send_centres(Shard& shard, gpu::DeviceArrays& arrays, const Assignment& assignment) {
  const SparseRows& centres = assignment.centres.sparse();
  return gpu::send_product_table<Real>(shard.context(), arrays, centres.view(host_arrays), centres.columns,
                                       assignment.magnitude());
}

__device__ KeyedRow least_in_warp(KeyedRow own) {
  for (int distance = gpu::warp_size / 2; distance > 0; distance /= 2) {
    const KeyedRow other{__shfl_xor_sync(gpu::all_lanes, own.key, distance),
                         __shfl_xor_sync(gpu::all_lanes, own.row, distance)};
    if (other < own) own = other;
  }
  return own;
}

/// The least upper bound among some centres, and whether any other centre may be as near.
struct Narrowed {
  KeyedRow ceiling;
  bool has_rivals;
};

template <class IntervalOf>
__device__ Narrowed narrow_down(Index centres, const IntervalOf& interval_of) {
  KeyedRow best{HUGE_VAL, 0};
  double lowest = HUGE_VAL;
  double second_lowest = HUGE_VAL;
  for (Index centre = gpu::lane(); centre < centres; centre += gpu::warp_size) {
    const auto [lower, upper] = interval_of(centre);
    if (upper < best.key) best = {upper, centre};
    second_lowest = fmin(second_lowest, fmax(lowest, lower));
    lowest = fmin(lowest, lower);
  }
  const KeyedRow ceiling = least_in_warp(best);
  const int within = __popc(__ballot_sync(gpu::all_lanes, lowest <= ceiling.key)) +
                     __popc(__ballot_sync(gpu::all_lanes, second_lowest <= ceiling.key));
  return {ceiling, within > 1};
}

template <class Real>
__device__ Index nearest_centre(const ProductView<Real>& view, const SparseRow& row, const ProductBounds& bounds) {
  using Interval = typename ProductView<Real>::Interval;
  const auto by_table = [&](Index centre) { return view.interval(bounds, centre, view.product(row, centre)); };
  const Narrowed first = narrow_down(view.points.rows, by_table);
  if (!first.has_rivals) return first.ceiling.row;
  const auto by_search = [&](Index centre) {
    if (by_table(centre).lower > first.ceiling.key) return Interval{HUGE_VAL, HUGE_VAL};
    return view.close_interval(row, bounds.row_norm, centre);
  };
  const Narrowed second = narrow_down(view.points.rows, by_search);
  if (!second.has_rivals) return second.ceiling.row;
  const auto exactly = [&](Index centre) {
    const bool is_out = by_search(centre).lower > second.ceiling.key;
    const double distance = is_out ? HUGE_VAL : squared_distance(row, row_of(view.points, centre));
    return Interval{distance, distance};
  };
  return narrow_down(view.points.rows, exactly).ceiling.row;
}

/// `distances` may be null.
template <class Real>
__global__ void label_sparse_rows(ProductView<Real> view, Entries rows, Label* labels, double* distances) {
  for (Index number = gpu::first_item() / gpu::warp_size; number < rows.rows;
       number += gpu::item_step() / gpu::warp_size) {
    const SparseRow row = row_of(rows, number);
    const ProductBounds bounds = view.bounds_for(row);
    const Index label = nearest_centre(view, row, bounds);
    if (gpu::lane() != 0) continue;
    labels[number] = static_cast<Label>(label);
    if (distances != nullptr)
      distances[number] = view.squared_distance_from(row, bounds, label, view.product(row, label));
  }
}

template <class Real>
class CudaSparseLabeller final : public Labeller {
 public:
  CudaSparseLabeller(Shard& shard, const Assignment& assignment)
      : arrays_(shard.budget()), view_(send_centres<Real>(shard, arrays_, assignment)) {}

  void label(const Block& block, Label* labels) override { measure(block, labels, nullptr); }

  void measure(const Block& block, Label* labels, double* distances) override {
    gpu::launch(label_sparse_rows<Real>, gpu::grid_for(block.rows * gpu::warp_size), view_, block.entries, labels,
                distances);
  }

 private:
  gpu::DeviceArrays arrays_;
  ProductView<Real> view_;
};

__global__ void add_sparse_rows(Block block, const Label* labels, const std::int32_t* positions, Index width,
                                gpu::SumsView view) {
  extern __shared__ unsigned shared[];
  const gpu::BlockSums sums(view, shared);
  for (Index number = gpu::first_item() / gpu::warp_size; number < block.rows;
       number += gpu::item_step() / gpu::warp_size) {
    const SparseRow row = row_of(block.entries, number);
    const Index start = labels[number] * width;
    for (Index at = gpu::lane(); at < row.size; at += gpu::warp_size)
      sums.add_weighted(start + positions[row.columns[at]], row.values[at], block.weight(number));
    if (gpu::lane() == 0) sums.add(start + width - 1, block.weight(number));
  }
  sums.flush();
}

class CudaSparseLloydStep final : public Step {
 public:
  CudaSparseLloydStep(const SparseLloydPass& pass, Shard& shard)
      : shard_(shard),
        width_(std::ssize(pass.columns) + 1),
        labeller_(shard, pass.assignment),
        positions_(gpu::to_device(shard.budget(), positions_of(pass.columns, shard.width()), "the columns")),
        sums_(shard.context(), shard.place(), "cluster sums", pass.assignment.centres.count(), width_,
              pass.assignment.value_range.values.or_else({})
                  .times(pass.assignment.value_range.weights)
                  .summed(shard.rows())) {}

  void process(const Block& block, Reduction& /*reduction*/) override {
    const Buffer labels = shard_.budget().allocate(block.rows * Index{sizeof(Label)}, "labels");
    labeller_.label(block, labels.data<Label>());
    gpu::launch(add_sparse_rows, gpu::grid_for(block.rows * gpu::warp_size, sums_.view().shared_bytes()), block,
                labels.data<Label>(), positions_.data<std::int32_t>(), width_, sums_.view());
  }

  void finish(Reduction& reduction) override { sums_.add_to(shard_.context(), reduction.get<SumGroup>().totals()); }

 private:
  Shard& shard_;
  Index width_;
  CudaSparseLabeller<float> labeller_;
  Buffer positions_;
  gpu::DeviceSums sums_;
};

template <class Out>
__global__ void write_sparse_distances(ProductView<double> view, Entries rows, Out* out) {
  for (Index item = gpu::first_item(); item < rows.rows * view.points.rows; item += gpu::item_step()) {
    const SparseRow row = row_of(rows, item / view.points.rows);
    const Index centre = item % view.points.rows;
    out[item] = static_cast<Out>(
        sqrt(view.squared_distance_from(row, view.bounds_for(row), centre, view.product(row, centre))));
  }
}

}  // namespace

std::unique_ptr<Labeller> cuda_sparse_labeller(Shard& shard, const Assignment& assignment, Distances distances) {
  if (distances == Distances::exact) return std::make_unique<CudaSparseLabeller<float>>(shard, assignment);
  return std::make_unique<CudaSparseLabeller<double>>(shard, assignment);
}

std::unique_ptr<Step> cuda_sparse_transform(const TransformPass& pass, Shard& shard) {
  auto arrays = std::make_shared<gpu::DeviceArrays>(shard.budget());
  const ProductView<double> view = send_centres<double>(shard, *arrays, pass.assignment);
  return step_from([&pass, arrays, view](const Block& block, Reduction& /*reduction*/) {
    visit_real(pass.output, [&]<class Out>(Out) {
      gpu::launch(write_sparse_distances<Out>, gpu::grid_for(block.rows * view.points.rows), view, block.entries,
                  reinterpret_cast<Out*>(block.output));
    });
  });
}

std::unique_ptr<Step> cuda_step(const SparseLloydPass& pass, Shard& shard) {
  return std::make_unique<CudaSparseLloydStep>(pass, shard);
}

}  // namespace orefold::kmeans
