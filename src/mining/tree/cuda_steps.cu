#include <numeric>

#include "mining/tree/gpu_lists.cuh"
#include "mining/tree/passes.hpp"

namespace orefold::tree {
namespace {

using gpu::first_item;
using gpu::item_step;

template <class T>
__device__ const T* row_of(const Block& block, Index row) {
  return static_cast<const T*>(block.values) + row * block.columns;
}

/// Both groups of a CountPass, one after the other.
struct GpuCells {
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
__global__ void count_rows(const __grid_constant__ CountView view, const __grid_constant__ Block block,
                           GpuCells cells) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const Weight weight = view.reading.weight(block, row);
    if (weight == 0) continue;
    const T* values = row_of<T>(block, row);
    view.count(values, view.routes.leaf_of(values), [&](const Ruler& ruler, Index cell, double value) {
      cell += ruler.group * cells.second_group;
      Weight& total = cells.weights[cell * cells.lanes + block.labels[row]];
      if (weight == 1 && ruler.cells <= gpu::warp_size) {
        gpu::count_up(&total);
      } else {
        CountBy::update<true>(total, weight);
      }
      if (cells.counts_rows) CountBy::update<true>(cells.weights[(cell + 1) * cells.lanes - 1], 1);
      if (ruler.is_whole) return;
      atomicMin(cells.extremes + 2 * cell, key_of(value));
      atomicMin(cells.extremes + 2 * cell + 1, -key_of(value));
    });
  }
}

class CountOnGpu final : public Step {
 public:
  CountOnGpu(const CountPass& pass, Shard& shard)
      : pass_(pass), shard_(shard), sent_(shard.budget()), view_(pass.view(sent_)) {
    const Index count = pass.cells[0] + pass.cells[1];
    memory_ = shard.budget().allocate(count * (pass.lanes() + 2) * Index{sizeof(Weight)}, "the counts of values");
    cells_ = {memory_.data<Weight>(), memory_.data<long long>() + count * pass.lanes(), pass.cells[0], pass.lanes(),
              pass.reading.is_weighted()};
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
    for (std::size_t group = 0; group < CountPass::groups; ++group) {
      const Index first = static_cast<Index>(group) * cells_.second_group;
      download(CountPass::weights(reduction, group), cells_.weights + first * cells_.lanes,
               pass_.cells[group] * cells_.lanes);
      download(CountPass::extremes(reduction, group), cells_.extremes + 2 * first, 2 * pass_.cells[group]);
    }
  }

 private:
  const CountPass& pass_;
  Shard& shard_;
  SentLists sent_;
  CountView view_;
  Buffer memory_;
  GpuCells cells_{};
};

template <class T>
__global__ void pile_rows(RoutesView routes, ReadingView reading, const __grid_constant__ Block block,
                          const std::int32_t* piles_of_leaves, const PileView* piles, Index* counts) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const T* values = row_of<T>(block, row);
    const std::int32_t number = piles_of_leaves[routes.leaf_of(values)];
    const Weight weight = reading.weight(block, row);
    if (number < 0 || weight == 0) continue;
    const PileView pile = piles[number];
    const Index place = gpu::count_up(counts + number);
    if (place >= pile.capacity) continue;
    if (pile.shape.is_weighted) pile.weights()[place] = weight;
    pile.labels()[place] = block.labels[row];
    for (Index column = 0; column < block.columns; ++column) {
      pile.values<T>(column)[place] = static_cast<T>(reading.value(values[column], column));
    }
  }
}

class PileOnGpu final : public Step {
 public:
  PileOnGpu(const PilePass& pass, Shard& shard)
      : shard_(shard),
        sent_(shard.budget()),
        routes_(pass.routes.view(sent_)),
        reading_(pass.reading.view(sent_)),
        piles_of_leaves_(sent_(pass.piles)),
        counts_(sent_(std::vector<Index>(pass.sizes.size()))) {
    const PileShape shape{pass.type, shard.columns(), pass.reading.is_weighted()};
    held_ = shard.budget().reserve(std::reduce(pass.sizes.begin(), pass.sizes.end()) * shape.row_bytes(),
                                   "the rows of nodes");
  }

  void process(const Block& block, Reduction& reduction) override {
    if (piles_ == nullptr) open(reduction.get<Piles>());
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(pile_rows<T>, gpu::grid_for(block.rows), routes_, reading_, block, piles_of_leaves_, piles_, counts_);
    });
  }

  void finish(Reduction& reduction) override {
    if (piles_ == nullptr) return;
    Piles& group = reduction.get<Piles>();
    for (Index number = 0; const Index count : gpu::to_host(counts_, group.size())) group[number++].claim(count);
  }

 private:
  void open(Piles& group) {
    held_ = {};
    group.allocate(shard_.budget());
    std::vector<PileView> views;
    for (Index number = 0; number < group.size(); ++number) views.push_back(group[number].view());
    piles_ = sent_(views);
  }

  Shard& shard_;
  SentLists sent_;
  RoutesView routes_;
  ReadingView reading_;
  const std::int32_t* piles_of_leaves_;
  Index* counts_;
  Reservation held_;  // For the piles, or the shard would give their room to its blocks.
  const PileView* piles_ = nullptr;
};

template <class T>
__global__ void answer_by_leaf(RoutesView routes, const std::int32_t* answers, Index words,
                               const __grid_constant__ Block block) {
  for (Index row = first_item(); row < block.rows; row += item_step()) {
    const std::int32_t* answer = answers + routes.leaf_of(row_of<T>(block, row)) * words;
    std::int32_t* out = reinterpret_cast<std::int32_t*>(block.output) + row * words;
    for (Index word = 0; word < words; ++word) out[word] = answer[word];
  }
}

}  // namespace

std::unique_ptr<Step> cuda_step(const CountPass& pass, Shard& shard) {
  return std::make_unique<CountOnGpu>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const PilePass& pass, Shard& shard) {
  return std::make_unique<PileOnGpu>(pass, shard);
}

std::unique_ptr<Step> cuda_step(const LeafPass& pass, Shard& shard) {
  SentLists sent(shard.budget());
  const RoutesView routes = pass.routes.view(sent);
  const std::int32_t* answers = sent(pass.answers);
  return step_from([=, words = pass.words, sent = std::move(sent)](const Block& block, Reduction& /*reduction*/) {
    visit_real(block.type, [&]<class T>(T) {
      gpu::launch(answer_by_leaf<T>, gpu::grid_for(block.rows), routes, answers, words, block);
    });
  });
}

}  // namespace orefold::tree
