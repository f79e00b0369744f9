#include "mining/kmeans/cpu_labeller.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/select.hpp"
#include "kernels/tile_memory.hpp"

namespace orefold::kmeans {
namespace {

/// Returns the number of rows in each box tree, or 0 if the filter is faster. Building a tree costs as much as
/// filtering several hundred centres. Larger trees prune better, but each thread needs as many as the others.
Index tree_rows_for(const Shard& shard, Index clusters, bool kept) {
  if (shard.columns() > box_max_columns || clusters < (kept ? 16 : 128) << shard.columns()) return 0;
  constexpr Index unit = CpuCache::most_tree_parts * box_leaf_rows;
  const Index trees =
      round_up(std::max<Index>(divide_up(shard.rows(), BoxTree<float>::max_rows), 1), shard.context().threads());
  const Index rows = std::max<Index>(round_up(divide_up(shard.rows(), trees), unit), 8192);
  const Index allowed = shard.longest_block() / unit * unit;
  return allowed >= 2048 ? std::min(rows, allowed) : 0;
}

Index tree_bytes(Scalar type, Index rows, Index columns) {
  return visit_real(type, [&]<class T>(T) { return BoxTree<T>::bytes_for(rows, columns); });
}

bool has_room_to_filter(const Shard& shard) {
  return CentreSearch::tile_bytes(shard.columns()) <= tile_allowance(shard.budget());
}

std::shared_ptr<const CpuCache> usable_cache(const Shard& shard, const Assignment& assignment) {
  auto cache = shard.peek_cache<CpuCache>();
  return cache && cache->drift.applies_to(assignment.centres, assignment.scale(shard.type())) ? cache : nullptr;
}

}  // namespace

std::shared_ptr<CpuCache> CpuCache::allocate(Shard& shard, const Assignment& assignment) {
  if (!has_room_to_filter(shard)) return nullptr;  // The margins come from the filter.
  const Index clusters = assignment.centres.count();
  auto cache = std::make_shared<CpuCache>(CpuCache{
      .drift = Drift(assignment.centres, assignment.scale(shard.type())),
      .totals = ExactSums(clusters, shard.columns() + 1),
      .labels = shard.budget().allocate_if_spare(round_up(shard.rows(), box_leaf_rows) * Index{sizeof(Label)}),
      .rows = shard.rows(),
  });
  const Index totals_bytes =
      clusters * (Index{sizeof(ExactVector)} + ExactVector::usual_heap_bytes(shard.columns() + 1));
  if (!cache->labels || totals_bytes > shard.budget().available() / 2) return nullptr;
  cache->room_for_totals = shard.budget().reserve(totals_bytes, "cluster sums");
  if (const Index tree_rows = tree_rows_for(shard, clusters, true); tree_rows > 0) {
    cache->trees = shard.budget().allocate_if_spare(tree_bytes(shard.type(), shard.rows(), shard.columns()));
    if (cache->trees) cache->tree_rows = tree_rows;
  }
  if (!cache->trees) cache->margins = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(float)});
  if (const int groups = CentreGroups::count_for(assignment.centres);
      groups > 1 && CoarseSearch::pays(assignment.centres)) {
    cache->group_bounds = shard.budget().allocate_if_spare(shard.rows() * groups * Index{sizeof(float)});
  }
  return cache->trees || cache->margins ? cache : nullptr;
}

CpuLabeller::CpuLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CpuCache> cache,
                         bool refresh)
    : kernels_(cpu_kernels(shard.context().instruction_set())),
      budget_(shard.budget()),
      centres_(assignment.centres),
      cache_(std::move(cache)),
      refresh_(refresh && cache_),
      drift_(cache_ ? cache_->drift.moved_to(assignment.centres)
                    : Drift(assignment.centres, assignment.scale(shard.type()))),
      tree_rows_(cache_ ? cache_->tree_rows : tree_rows_for(shard, centres_.count(), false)) {
  // A filter's tables take as long to make as measuring this many rows.
  constexpr Index most_unfiltered_rows = 16;
  if (tree_rows_ > 0 || !has_room_to_filter(shard) || (!cache_ && shard.rows() <= most_unfiltered_rows)) return;
  const bool keeps_groups = cache_ && cache_->groups;
  const bool forms_groups = refresh_ && cache_->group_bounds;
  CentreGroups groups =
      keeps_groups ? *cache_->groups : CentreGroups(centres_, forms_groups ? CentreGroups::count_for(centres_) : 1);
  if (keeps_groups) groups.advance(drift_.steps);
  search_.emplace(shard.context(), centres_, drift_.scale, std::move(groups));
}

Needs CpuLabeller::needs() const {
  if (search_) return {0, search_->worker_bytes()};
  if (tree_rows_ == 0) return {};
  const Index own_tree = cache_ ? 0 : BoxTree<double>::bytes_for(tree_rows_, centres_.columns);
  return {tree_rows_, own_tree + BoxTree<double>::search_bytes(tree_rows_, centres_)};
}

void CpuLabeller::mark_current(CpuCache& cache) const {
  cache.drift = drift_;
  cache.filled = true;
  if (cache.group_bounds) cache.groups = search_->groups();
}

CpuLabeller::CpuLabeller(Shard& shard, const Assignment& assignment)
    : CpuLabeller(shard, assignment, usable_cache(shard, assignment), false) {}

void CpuLabeller::label(const Block& block, Label* labels) {
  block.visit([&]<class T>(const T* rows) {
    if (search_) return label_by_filter(block, rows, labels);
    if (tree_rows_ > 0) return label_by_tree(block, rows, labels);
    for (Index row = 0; row < block.rows; ++row) {
      labels[row] = kernels_.rows<T>().nearest_exactly(view_of(centres_), rows + row * block.columns);
    }
  });
}

void CpuLabeller::measure(const Block& block, Label* labels, double* distances) {
  label(block, labels);
  block.visit([&]<class T>(const T* rows) {
    kernels_.rows<T>().distances_to_own(view_of(centres_), rows, block.rows, labels, distances);
  });
}

template <class T>
BoxTree<T> CpuLabeller::kept_tree(const Block& block, const T* rows) const {
  // Earlier trees hold whole leaves, so together they are as long as one over all their rows.
  const Index start = block.offset / tree_rows_ * tree_rows_;
  std::byte* storage = cache_->trees.data() + BoxTree<T>::bytes_for(start, block.columns);
  BoxTree<T> tree(storage, std::min(tree_rows_, cache_->rows - start), block.columns);
  if (!cache_->filled) tree.build(rows, centres_.count());
  return tree;
}

template BoxTree<float> CpuLabeller::kept_tree(const Block&, const float*) const;
template BoxTree<double> CpuLabeller::kept_tree(const Block&, const double*) const;

template <class T>
void CpuLabeller::label_by_tree(const Block& block, const T* rows, Label* labels) const {
  if (cache_) return kept_tree(block, rows).label_rows(kernels_, budget_, centres_, labels);
  const Buffer storage = budget_.allocate(BoxTree<T>::bytes_for(block.rows, block.columns), "a tree of boxes");
  BoxTree<T> tree(storage.data(), block.rows, block.columns);
  tree.build(rows, centres_.count());
  tree.label_rows(kernels_, budget_, centres_, labels);
}

Index CpuLabeller::choose_rows(const Block& block, Label* labels, std::int32_t* chosen) const {
  // New groups need a bound from every row.
  if (!cache_ || !cache_->filled || (cache_->group_bounds && !cache_->groups)) {
    std::iota(chosen, chosen + block.rows, 0);
    return block.rows;
  }
  std::copy_n(cache_->labels.data<Label>() + block.offset, block.rows, labels);
  const float* margins = cache_->margins.data<float>() + block.offset;
  const float* travel = drift_.travel.data();
  Index count = 0;
  for_each_where(
      block.rows, [=](Index row) { return !label_holds(margins[row], travel[labels[row]]); },
      [&](Index row) { chosen[count++] = static_cast<std::int32_t>(row); });
  return count;
}

// The filter reads the float32 rows: a 16-bit copy would save about what it costs to make.
template <class T>
void CpuLabeller::label_by_filter(const Block& block, const T* rows, Label* labels) {
  const auto list = std::make_unique_for_overwrite<std::int32_t[]>(block.rows);
  const auto gaps = std::make_unique_for_overwrite<float[]>(block.rows);
  const std::span chosen(list.get(), choose_rows(block, labels, list.get()));
  SearchRows<T> search_rows{rows, labels, gaps.get()};
  std::vector<float> own_bounds;
  if (const Index groups = search_->groups().count(); groups > 1) {
    float* bounds = cache_->group_bounds.data<float>() + block.offset * groups;
    if (!refresh_) own_bounds.assign(bounds, bounds + block.rows * groups);
    search_rows.bounds = refresh_ ? bounds : own_bounds.data();
    search_rows.bounds_hold = cache_->groups.has_value();
  }
  search_->find(block.worker, search_rows, chosen);
  if (!refresh_) return;
  float* margins = cache_->margins.data<float>() + block.offset;
  for (const Index row : chosen) margins[row] = margin_of(gaps[row], drift_.travel[labels[row]]);
}

}  // namespace orefold::kmeans
