#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "kernels/coarse_search.hpp"

namespace orefold {

/// Finds exact nearest centres on the CPU. Each row is tried in 16-bit integers (where that pays), then in float32,
/// then in float64, and leaves at the first that is certain.
class CentreSearch {
 public:
  /// `scale` comes from `filter_scale`. `centres` must outlive the search. With more than one group, the coarse
  /// search must pay, and rows must come with bounds.
  CentreSearch(Context& context, const Points& centres, double scale, CentreGroups groups);

  /// Returns the bytes of the tile in which a worker lays out rows of this width for the filter.
  static Index tile_bytes(Index columns) { return Index{sizeof(float)} * filter_batch * columns; }

  const CentreGroups& groups() const { return groups_; }

  /// Returns the bytes that each worker allocates.
  Index worker_bytes() const { return tile_bytes(fine_.columns) + (coarse_ ? coarse_->worker_bytes() : 0); }

  /// Sets the label and gap of each chosen row. Workers may call it at the same time.
  template <class T>
  void find(int worker, const SearchRows<T>& rows, std::span<const std::int32_t> chosen);

 private:
  template <class T>
  std::vector<std::int32_t> filter_coarsely(int worker, const SearchRows<T>& rows,
                                            std::span<const std::int32_t> chosen);

  const CpuKernels& kernels_;
  Budget& budget_;
  const Points& centres_;
  CentreGroups groups_;
  FilterTables fine_;
  std::optional<CoarseSearch> coarse_;
  // This counts the rows that the coarse search decided, less those that it did not. Below zero, it is skipped.
  std::atomic<Index> coarse_credit_;
  std::vector<Buffer> scratch_;  // Each worker has one.
};

}  // namespace orefold
