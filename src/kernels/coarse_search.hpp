#pragma once

#include <span>
#include <vector>

#include "core/context.hpp"
#include "kernels/centre_groups.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/filter_tables.hpp"

namespace orefold {

/// The rows of one block that need a search, and where the answers go. All arrays are indexed by row.
template <class T>
struct SearchRows {
  const T* values;
  Label* labels;
  float* gaps;  ///< Each is a lower bound, in scaled units, on how much farther the other centres are.

  /// A search with groups has bounds, as [row][group]. Each is a `margin_of` the least distance to that group's
  /// centres, leaving out the row's own. The search updates them. If `bounds_hold`, it also reads them, along with the
  /// labels.
  float* bounds = nullptr;
  bool bounds_hold = false;
};

/// The filter in 16-bit integers, of which a CPU multiplies twice as many at once. It takes the centres a group at a
/// time, and skips a group for each row whose bound rules it out, as in Yinyang k-means (Ding et al., 2015).
class CoarseSearch {
 public:
  static bool pays(const Points& centres);

  /// The arguments must outlive the search.
  CoarseSearch(Context& context, const Points& centres, const FilterTables& fine, const CentreGroups& groups);

  Index worker_bytes() const;

  /// Sets the label and gap of each chosen row. The gap may be `undecided`.
  template <class T>
  void find(int worker, const SearchRows<T>& rows, std::span<const std::int32_t> chosen);

 private:
  template <class T>
  class Batch;

  const CpuKernels& kernels_;
  Budget& budget_;
  const Points& centres_;
  const FilterTables& fine_;
  const CentreGroups& groups_;
  CoarseTables tables_;
  std::vector<Buffer> scratch_;  // Each worker has one.
};

}  // namespace orefold
