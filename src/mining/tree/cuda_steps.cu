#include <numeric>

#include "mining/tree/cuda_sorted_lists.cuh"
#include "mining/tree/passes.hpp"

namespace orefold::tree {
namespace {

using gpu::first_item;
using gpu::item_step;

template <class T>
__device__ const T* row_of(const Block& block, Index row) {
  return static_cast<const T*>(block.values) + row * block.columns;
}

/// Points to both groups of a HistogramPass on the GPU, which lie one after the other.
struct DeviceHistograms {
  std::int64_t* weights;
  long long* extremes;
  Index second_group;
  Index lanes;
  bool counts_rows;
};

void reset_extremes(long long* extremes, Index count) {
  gpu::for_items(count, [=] __device__(Index item) { extremes[item] = Min<Index>::top; });
}

template <class T>
__global__ void count_rows(const __grid_constant__ HistogramView view, const __grid_constant__ Block block,
                           DeviceHistograms cells) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const Weight weight = view.quantiser.weight(block, row);
    if (weight == 0) continue;
    const T* values = row_of<T>(block, row);
    view.count(values, view.flat_tree.leaf_of(values), [&](const HistogramLayout& histogram, Index cell, double value) {
      cell += histogram.group * cells.second_group;
      Weight& total = cells.weights[cell * cells.lanes + block.labels[row]];
      if (weight == 1 && histogram.cells <= gpu::warp_size) {
        gpu::count_up(&total);
      } else {
        CountBy::update<true>(total, weight);
      }
      if (cells.counts_rows) CountBy::update<true>(cells.weights[(cell + 1) * cells.lanes - 1], 1);
      if (histogram.is_whole) return;
      atomicMin(cells.extremes + 2 * cell, key_of(value));
      atomicMin(cells.extremes + 2 * cell + 1, -key_of(value));
    });
  }
}

class CudaHistogramStep final : public Step {
 public:
  CudaHistogramStep(const HistogramPass& pass, Shard& shard)
      : pass_(pass), shard_(shard), device_arrays_(shard.budget()), view_(pass.view(device_arrays_)) {
    const Index count = pass.cells[0] + pass.cells[1];
    memory_ = shard.budget().allocate(count * (pass.lanes() + 2) * Index{sizeof(Weight)}, "the counts of values");
    cells_ = {memory_.data<Weight>(), memory_.data<long long>() + count * pass.lanes(), pass.cells[0], pass.lanes(),
              pass.quantiser.is_weighted()};
    gpu::clear(cells_.weights, count * pass.lanes() * Index{sizeof(Weight)});
    reset_extremes(cells_.extremes, 2 * count);
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    visit_real(block.type,
               [&]<class T>(T) { gpu::launch(count_rows<T>, gpu::grid_for(block.rows), view_, block, cells_); });
  }

  void finish(Reduction& reduction) override {
    Context& context = shard_.context();
    const auto download = [&](OperationGroup& group, const void* from, Index items) {
      gpu::download(context.pool(), shard_.place(), group.overwrite(context), from, items * Index{sizeof(Weight)});
    };
    for (std::size_t group = 0; group < HistogramPass::groups; ++group) {
      const Index first = static_cast<Index>(group) * cells_.second_group;
      download(HistogramPass::weights(reduction, group), cells_.weights + first * cells_.lanes,
               pass_.cells[group] * cells_.lanes);
      download(HistogramPass::extremes(reduction, group), cells_.extremes + 2 * first, 2 * pass_.cells[group]);
    }
  }

 private:
  const HistogramPass& pass_;
  Shard& shard_;
  DeviceArrays device_arrays_;
  HistogramView view_;
  Buffer memory_;
  DeviceHistograms cells_{};
};

template <class T>
__global__ void gather_node_rows(FlatTreeView flat_tree, QuantiserView quantiser, const __grid_constant__ Block block,
                                 const std::int32_t* slots_of_leaves, const NodeRowsView* nodes, Index* counts) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const T* values = row_of<T>(block, row);
    const std::int32_t number = slots_of_leaves[flat_tree.leaf_of(values)];
    const Weight weight = quantiser.weight(block, row);
    if (number < 0 || weight == 0) continue;
    const NodeRowsView node_rows = nodes[number];
    const Index place = gpu::count_up(counts + number);
    if (place >= node_rows.capacity) continue;
    if (node_rows.shape.is_weighted) node_rows.weights()[place] = weight;
    node_rows.labels()[place] = block.labels[row];
    for (Index column = 0; column < block.columns; ++column) {
      node_rows.values<T>(column)[place] = static_cast<T>(quantiser.value(values[column], column));
    }
  }
}

class CudaNodeRowsStep final : public Step {
 public:
  CudaNodeRowsStep(const NodeRowsPass& pass, Shard& shard)
      : shard_(shard),
        device_arrays_(shard.budget()),
        flat_tree_(pass.flat_tree.view(device_arrays_)),
        quantiser_(pass.quantiser.view(device_arrays_)),
        slots_of_leaves_(device_arrays_(pass.slots)),
        counts_(device_arrays_(std::vector<Index>(pass.sizes.size()))) {
    const NodeRowsShape shape{pass.type, shard.columns(), pass.quantiser.is_weighted()};
    held_ = shard.budget().reserve(std::reduce(pass.sizes.begin(), pass.sizes.end()) * shape.row_bytes(),
                                   "the rows of nodes");
  }

  void process(const Block& block, Reduction& reduction) override {
    if (nodes_ == nullptr) open(reduction.get<NodeRowsGroup>());
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(gather_node_rows<T>, gpu::grid_for(block.rows), flat_tree_, quantiser_, block, slots_of_leaves_,
                  nodes_, counts_);
    });
  }

  void finish(Reduction& reduction) override {
    if (nodes_ == nullptr) return;
    NodeRowsGroup& group = reduction.get<NodeRowsGroup>();
    for (Index number = 0; const Index count : gpu::to_host(counts_, group.size())) group[number++].claim(count);
  }

 private:
  void open(NodeRowsGroup& group) {
    held_ = {};
    group.allocate(shard_.budget());
    std::vector<NodeRowsView> views;
    for (Index number = 0; number < group.size(); ++number) views.push_back(group[number].view());
    nodes_ = device_arrays_(views);
  }

  Shard& shard_;
  DeviceArrays device_arrays_;
  FlatTreeView flat_tree_;
  QuantiserView quantiser_;
  const std::int32_t* slots_of_leaves_;
  Index* counts_;
  Reservation held_;  // This reserves the nodes' rows, or the shard would give their room to its blocks.
  const NodeRowsView* nodes_ = nullptr;
};

template <class T>
__global__ void predict_by_leaf(FlatTreeView flat_tree, const std::int32_t* predictions, Index words,
                                const __grid_constant__ Block block) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const std::int32_t* prediction = predictions + flat_tree.leaf_of(row_of<T>(block, row)) * words;
    std::int32_t* out = reinterpret_cast<std::int32_t*>(block.output) + row * words;
    for (Index word = 0; word < words; ++word) out[word] = prediction[word];
  }
}

}  // namespace

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaHistogramStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const NodeRowsPass& pass, Shard& shard) {
  return std::make_unique<CudaNodeRowsStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const LeafPass& pass, Shard& shard) {
  DeviceArrays device_arrays(shard.budget());
  const FlatTreeView flat_tree = pass.flat_tree.view(device_arrays);
  const std::int32_t* predictions = device_arrays(pass.predictions);
  return step_from(
      [=, words = pass.words, device_arrays = std::move(device_arrays)](const Block& block, Reduction& /*reduction*/) {
        visit_real(block.type, [&]<class T>(T) {
          gpu::launch(predict_by_leaf<T>, gpu::grid_for(block.rows), flat_tree, predictions, words, block);
        });
      });
}

}  // namespace orefold::tree
