#pragma once

#include <memory>
#include <optional>

#include "kernels/box_tree.hpp"
#include "kernels/centre_search.hpp"
#include "mining/kmeans/drift.hpp"
#include "mining/kmeans/labeller.hpp"
#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// The cache that a CPU shard keeps from one LloydPass to the next.
struct CpuCache {
  /// A whole tree can be cut into so many equal runs of whole leaves. Threads share the search of a tree, because trees
  /// of half the size would even out the threads but cost 30% more work.
  static constexpr Index most_tree_parts = 8;

  Drift drift;  ///< Names the centres that the rest belongs to.
  ExactSums totals;
  Reservation room_for_totals{};
  Buffer labels{};  ///< There is one for each slot of the trees, or without trees for each row.
  bool filled = false;

  // Either the margins or the trees are kept.
  Buffer margins{};
  Buffer trees{};
  Index tree_rows = 0;  ///< Every tree but the last has this many rows.
  Index rows = 0;

  // These are kept along with the margins, if there are many centres.
  Buffer group_bounds{};
  std::optional<CentreGroups> groups{};  ///< The bounds belong to these groups. It is empty if there are none yet.

  /// Returns null if there is no room.
  static std::shared_ptr<CpuCache> allocate(Shard& shard, const Assignment& assignment);
};

/// Labels the blocks of one pass, by box trees in few columns and otherwise by bounds and filters.
class CpuLabeller final : public Labeller {
 public:
  /// `cache` may be null. If `refresh`, the labeller brings the cache's margins or trees up to date, and the caller
  /// must update its labels and totals. The arguments must outlive the labeller.
  CpuLabeller(Shard& shard, const Assignment& assignment, std::shared_ptr<const CpuCache> cache, bool refresh);

  /// Uses the shard's cache if that helps, and leaves it as it is.
  CpuLabeller(Shard& shard, const Assignment& assignment);

  const CpuKernels& kernels() const { return kernels_; }

  Needs needs() const override;

  /// Records in `cache`, after a pass that refreshed it, which centres and groups it now belongs to.
  void mark_current(CpuCache& cache) const;

  void label(const Block& block, Label* labels) override;

  /// Returns the cached tree that has the block's rows. In the first pass, which builds it, the block must be all of
  /// the tree's rows.
  template <class T>
  BoxTree<T> kept_tree(const Block& block, const T* rows) const;

  void measure(const Block& block, Label* labels, double* distances) override;

 private:
  /// Lists the rows whose labels may have changed, and gives the others theirs. Returns the length of the list.
  Index choose_rows(const Block& block, Label* labels, std::int32_t* chosen) const;
  template <class T>
  void label_by_tree(const Block& block, const T* rows, Label* labels) const;
  template <class T>
  void label_by_filter(const Block& block, const T* rows, Label* labels);

  const CpuKernels& kernels_;
  Budget& budget_;
  const Points& centres_;
  std::shared_ptr<const CpuCache> cache_;
  bool refresh_;
  Drift drift_;
  Index tree_rows_;  // With neither trees nor a search, each row is measured against every centre.
  std::optional<CentreSearch> search_;
};

inline std::unique_ptr<Labeller> cpu_labeller(Shard& shard, const Assignment& assignment, Distances distances) {
  if (shard.is_sparse()) return cpu_sparse_labeller(shard, assignment, distances);
  return std::make_unique<CpuLabeller>(shard, assignment);
}

}  // namespace orefold::kmeans
