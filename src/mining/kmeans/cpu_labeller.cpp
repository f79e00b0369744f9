#include "mining/kmeans/cpu_labeller.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "kernels/box_tree.hpp"

namespace orefold::kmeans {
namespace {

/// The rows in each box tree, or 0 if the filter is faster. Building a tree costs as much as filtering several
/// hundred centres. Larger trees prune better, but there must be several for each thread.
Index tree_rows_for(const Shard& shard, Index clusters, bool kept) {
  if (shard.columns() > box_max_columns || clusters < (kept ? 16 : 128) << shard.columns()) return 0;
  const auto share = std::bit_floor(static_cast<std::uint64_t>(shard.rows() / (Index{4} * shard.context().threads())));
  return std::clamp<Index>(static_cast<Index>(share), 8192, BoxTree<float>::max_rows);
}

Index tree_bytes(Scalar type, Index rows, Index columns) {
  return visit_real(type, [&]<class T>(T) { return BoxTree<T>::bytes_for(rows, columns); });
}

std::shared_ptr<const CpuMemory> usable_memory(const Shard& shard, const Assignment& assignment) {
  auto memory = shard.peek_cache<CpuMemory>();
  return memory && memory->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? memory : nullptr;
}

}  // namespace

std::shared_ptr<CpuMemory> CpuMemory::allocate(Shard& shard, const Assignment& assignment) {
  const Index clusters = assignment.centres.count();
  auto memory = std::make_shared<CpuMemory>(CpuMemory{
      .drift = Drift(assignment.centres, assignment.scale(shard.type())),
      .totals = ExactSums(clusters, shard.columns() + 1),
      .labels = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)}),
      .margins = {},
      .trees = {},
  });
  if (!memory->labels) return nullptr;
  if (const Index tree_rows = tree_rows_for(shard, clusters, true); tree_rows > 0) {
    memory->trees = shard.budget().allocate_if_spare(tree_bytes(shard.type(), shard.rows(), shard.columns()));
    if (memory->trees) memory->tree_rows = tree_rows;
  }
  if (!memory->trees) memory->margins = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(float)});
  return memory->trees || memory->margins ? memory : nullptr;
}

CpuLabeller::CpuLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CpuMemory> memory,
                         bool refresh)
    : kernels_(cpu_kernels(shard.context().instruction_set())),
      budget_(shard.budget()),
      centres_(assignment.centres),
      memory_(std::move(memory)),
      refresh_(refresh && memory_),
      drift_(memory_ ? memory_->drift.moved_to(centres_) : Drift(centres_, assignment.scale(shard.type()))),
      tree_rows_(memory_ ? memory_->tree_rows : tree_rows_for(shard, centres_.count(), false)) {
  if (tree_rows_ == 0) search_.emplace(shard.context(), centres_, drift_.scale);
}

CpuLabeller::CpuLabeller(Shard& shard, const Assignment& assignment)
    : CpuLabeller(shard, assignment, usable_memory(shard, assignment), false) {}

void CpuLabeller::label(const Block& block, Label* labels) {
  block.visit([&](const auto* rows) {
    if (search_) return label_by_filter(block, rows, labels);
    label_by_tree(block, rows, labels);
  });
}

void CpuLabeller::measure(const Block& block, Label* labels, double* distances) {
  label(block, labels);
  block.visit([&]<class T>(const T* rows) {
    kernels_.rows<T>().distances_to_own(view_of(centres_), rows, block.rows, labels, distances);
  });
}

template <class T>
void CpuLabeller::label_by_tree(const Block& block, const T* rows, Label* labels) const {
  Buffer temporary;
  if (!memory_) temporary = budget_.allocate(BoxTree<T>::bytes_for(block.rows, block.columns), "a tree of boxes");
  // Whole trees take a multiple of 64 bytes, so the earlier blocks' trees are as long as one over all their rows.
  std::byte* storage =
      memory_ ? memory_->trees.data() + BoxTree<T>::bytes_for(block.offset, block.columns) : temporary.data();
  BoxTree<T> tree(storage, block.rows, block.columns);
  if (!memory_ || !memory_->filled) tree.build(rows);
  tree.find_nearest(kernels_, centres_, labels);
}

template <class T>
void CpuLabeller::label_by_filter(const Block& block, const T* rows, Label* labels) {
  const auto chosen = std::make_unique_for_overwrite<std::int32_t[]>(2 * block.rows);
  const auto gaps = std::make_unique_for_overwrite<float[]>(block.rows);
  float* margins = memory_ ? memory_->margins.data<float>() + block.offset : nullptr;
  const float* travel = drift_.travel.data();
  Index count = 0;
  if (memory_ && memory_->filled) {
    std::copy_n(memory_->labels.data<Label>() + block.offset, block.rows, labels);
    for (std::int32_t row = 0; row < block.rows; ++row) {
      chosen[count] = row;
      count += label_holds(margins[row], travel[labels[row]]) ? 0 : 1;
    }
  } else {
    count = block.rows;
    std::iota(&chosen[0], &chosen[count], 0);
  }
  const std::span pending(&chosen[block.rows], count);
  std::copy_n(chosen.get(), count, pending.begin());
  search_->find(block.worker, rows, pending, labels, gaps.get());
  if (!refresh_) return;
  for (const std::int32_t row : std::span(chosen.get(), count))
    margins[row] = margin_of(gaps[row], travel[labels[row]]);
}

}  // namespace orefold::kmeans
