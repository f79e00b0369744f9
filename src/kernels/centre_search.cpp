#include "kernels/centre_search.hpp"

#include <algorithm>
#include <iterator>

#include "kernels/filter_bound.hpp"

namespace orefold {
namespace {

constexpr Index starting_credit = 4096;

}  // namespace

CentreSearch::CentreSearch(Context& context, const Points& centres, double scale, CentreGroups groups)
    : kernels_(cpu_kernels(context.instruction_set())),
      budget_(context.budget(host)),
      centres_(centres),
      groups_(std::move(groups)),
      fine_(context, centres, scale, filter_group),
      coarse_credit_(starting_credit),
      scratch_(context.threads()) {
  if (CoarseSearch::pays(centres)) coarse_.emplace(context, centres, fine_, groups_);
}

template <class T>
std::vector<std::int32_t> CentreSearch::filter_coarsely(int worker, const SearchRows<T>& rows,
                                                        std::span<const std::int32_t> chosen) {
  std::vector<std::int32_t> left;
  if (coarse_credit_ < 0) {
    for (const Index row : chosen) {
      if (rows.bounds != nullptr) std::fill_n(rows.bounds + row * groups_.count(), groups_.count(), 0.0F);
    }
    return {chosen.begin(), chosen.end()};
  }
  coarse_->find(worker, rows, chosen);
  std::ranges::copy_if(chosen, std::back_inserter(left), [&](Index row) { return rows.gaps[row] == undecided; });
  coarse_credit_ += std::ssize(chosen) - 2 * std::ssize(left);
  return left;
}

template <class T>
void CentreSearch::find(int worker, const SearchRows<T>& rows, std::span<const std::int32_t> chosen) {
  std::vector<std::int32_t> left;
  if (coarse_) chosen = left = filter_coarsely(worker, rows, chosen);

  const RowKernels<T>& kernels = kernels_.rows<T>();
  Buffer& scratch = scratch_[worker];
  if (!scratch) scratch = budget_.allocate(tile_bytes(fine_.columns), "row tiles");
  for (Index first = 0; first < std::ssize(chosen); first += filter_batch) {
    const Index listed = std::ssize(chosen) - first;
    const auto count = static_cast<int>(std::min<Index>(filter_batch, listed));
    kernels.filter(view_of(fine_), rows.values,
                   {&chosen[first], count, listed, scratch.data<float>(), rows.labels, rows.gaps});
  }
  for (const Index row : chosen) {
    if (rows.gaps[row] != undecided) [[likely]]
      continue;
    rows.labels[row] = kernels.nearest_exactly(view_of(centres_), rows.values + row * centres_.columns);
    rows.gaps[row] = 0;
  }
}

template void CentreSearch::find(int, const SearchRows<float>&, std::span<const std::int32_t>);
template void CentreSearch::find(int, const SearchRows<double>&, std::span<const std::int32_t>);

}  // namespace orefold
