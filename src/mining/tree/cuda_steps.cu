#include <numeric>

#include "engine/cuda_row_totals.cuh"
#include "mining/tree/cuda_sorted_lists.cuh"
#include "mining/tree/entries/entry_passes.hpp"

namespace orefold::tree {
namespace {

using gpu::first_item;
using gpu::item_step;

/// Points to both groups of a HistogramPass on the GPU, which lie one after the other.
struct DeviceHistograms {
  std::int64_t* weights;
  long long* extremes;
  Index second_group;
  Index lanes;
  bool counts_rows;
};

template <class T>
__global__ void count_rows(const __grid_constant__ HistogramView view, const __grid_constant__ Block block,
                           DeviceHistograms cells) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const Weight weight = view.quantiser.weight(block, row);
    if (weight == 0) continue;
    const auto values = features_of<T>(block, row);
    const std::int32_t leaf = view.flat_tree.leaf_of(values);
    const Label label = view.scales != nullptr ? 0 : block.labels[row];
    const Weight upper = view.scales != nullptr ? view.scales[leaf].upper(block.targets[row], weight) : 0;
    view.count(values, leaf, [&](const HistogramLayout& histogram, Index cell, double value) {
      cell += histogram.group * cells.second_group;
      Weight& total = cells.weights[cell * cells.lanes + label];
      if (weight - upper == 1 && histogram.cells <= gpu::warp_size) {
        gpu::count_up(&total);
      } else {
        CountBy::update<true>(total, weight - upper);
      }
      if (upper > 0) CountBy::update<true>(cells.weights[cell * cells.lanes + 1], upper);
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
    reset_minima(cells_.extremes, 2 * count);
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    visit_feature_type(
        block, [&]<class T>(T) { gpu::launch(count_rows<T>, gpu::grid_for(block.rows), view_, block, cells_); });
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
    const T* values = features_of<T>(block, row);
    const std::int32_t number = slots_of_leaves[flat_tree.leaf_of(values)];
    const Weight weight = quantiser.weight(block, row);
    if (number < 0 || weight == 0) continue;
    const NodeRowsView node_rows = nodes[number];
    const Index place = gpu::count_up(counts + number);
    if (place >= node_rows.capacity) continue;
    node_rows.describe(place, block, row, weight);
    for (Index column = 0; column < block.columns; ++column) {
      node_rows.at<T>(column, place) =
          node_rows.shape.is_by_rows ? values[column] : static_cast<T>(quantiser.value(values[column], column));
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
    const NodeRowsShape shape = pass.shape(shard.columns());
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

/// `size` counts the words that are claimed, and goes past the capacity if the data has changed.
__global__ void gather_row_records(const __grid_constant__ RowRecordPass::Rows rows,
                                   const __grid_constant__ Block block, Index* words, Index capacity, Index* size) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    rows(block, row, [=](Index count) -> Index* {
      const auto first = static_cast<Index>(
          atomicAdd(reinterpret_cast<unsigned long long*>(size), static_cast<unsigned long long>(count)));
      return first + count <= capacity ? words + first : nullptr;
    });
  }
}

/// Gathers the records on the GPU, and then brings them to the host, where their trees grow.
class CudaRowRecordStep final : public Step {
 public:
  CudaRowRecordStep(const RowRecordPass& pass, Shard& shard)
      : shard_(shard),
        capacity_(pass.words),
        device_arrays_(shard.budget()),
        rows_(pass.rows(device_arrays_)),
        words_(device_arrays_.allocate<Index>(pass.words)),
        size_(device_arrays_.allocate<Index>(1)) {
    gpu::clear(size_, Index{sizeof(Index)});
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    gpu::launch(gather_row_records, gpu::grid_for(block.rows), rows_, block, words_, capacity_, size_);
  }

  void finish(Reduction& reduction) override {
    const Index size = gpu::to_host(size_, 1).front();
    if (size == 0) return;
    RowRecordGroup& group = reduction.get<RowRecordGroup>();
    group.allocate(shard_.context());
    gpu::download(shard_.context().pool(), shard_.place(), group.claim(size), words_, size * Index{sizeof(Index)});
  }

 private:
  Shard& shard_;
  Index capacity_;
  DeviceArrays device_arrays_;
  RowRecordPass::Rows rows_;
  Index* words_;
  Index* size_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard) {
  return std::make_unique<CudaHistogramStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const NodeRowsPass& pass, Shard& shard) {
  return std::make_unique<CudaNodeRowsStep>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const MomentsPass& pass, Shard& shard) {
  return std::make_unique<CudaTotallingStep<MomentsPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const EntryCountPass& pass, Shard& shard) {
  return std::make_unique<CudaTotallingStep<EntryCountPass>>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const RowRecordPass& pass, Shard& shard) {
  return std::make_unique<CudaRowRecordStep>(pass, shard);
}

}  // namespace orefold::tree
