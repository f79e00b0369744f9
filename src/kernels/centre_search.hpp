#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/context.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/filter_tables.hpp"

namespace orefold {

/// Finds exact nearest centres on the CPU. Each row is tried in 16-bit integers (where that pays), then in float32,
/// then in float64, and leaves at the first that is certain.
class CentreSearch {
 public:
  /// `scale` comes from `filter_scale`. `centres` must outlive the search.
  CentreSearch(Context& context, const Points& centres, double scale);

  /// Sets labels[row] for each of the `chosen` rows, and gaps[row] to a lower bound, in scaled units, on how much
  /// farther the other centres are. Overwrites `chosen`. Workers may call it at the same time.
  template <class T>
  void find(int worker, const T* rows, std::span<std::int32_t> chosen, Label* labels, float* gaps);

 private:
  FilterView view(const CoarseTables* coarse) const;

  const CpuKernels& kernels_;
  Budget& budget_;
  const Points& centres_;
  FilterTables fine_;
  std::optional<CoarseTables> coarse_;
  std::vector<Buffer> scratch_;  // One for each worker.
};

}  // namespace orefold
