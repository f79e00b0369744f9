#include "kernels/centre_search.hpp"

#include <algorithm>

#include "kernels/filter_bound.hpp"

namespace orefold {
namespace {

/// Quantising a row costs as much as a few dozen centres, and its error grows with the number of columns.
bool coarse_filter_pays(const Points& centres) {
  return centres.count() >= 48 && centres.columns >= 24 && centres.columns <= 4096;
}

/// Moves the rows that are still undecided to `out`, and returns the new end. `out` may trail `rows`.
std::int32_t* keep_undecided(std::span<const std::int32_t> rows, const float* gaps, std::int32_t* out) {
  for (const std::int32_t row : rows) {
    if (gaps[row] == undecided) *out++ = row;
  }
  return out;
}

}  // namespace

CentreSearch::CentreSearch(Context& context, const Points& centres, double scale)
    : kernels_(cpu_kernels(context.instruction_set())),
      budget_(context.budget(host)),
      centres_(centres),
      fine_(context, centres, scale, filter_group),
      scratch_(context.threads()) {
  if (coarse_filter_pays(centres)) coarse_.emplace(context, fine_);
}

FilterView CentreSearch::view(const CoarseTables* coarse) const {
  const ScoreBounds& bounds = coarse != nullptr ? coarse->bounds : fine_.bounds;
  return {.columns = fine_.columns,
          .padded_count = fine_.padded_count,
          .scale = fine_.scale,
          .origin = fine_.origin.data(),
          .values = fine_.values.data(),
          .pairs = coarse != nullptr ? coarse->pairs.data() : nullptr,
          .units = coarse != nullptr ? coarse->units.data() : nullptr,
          .bias = bounds.bias.data(),
          .slack = bounds.slack.data(),
          .row_error = bounds.row_error};
}

template <class T>
void CentreSearch::find(int worker, const T* rows, std::span<std::int32_t> chosen, Label* labels, float* gaps) {
  const RowKernels<T>& kernels = kernels_.rows<T>();
  Buffer& scratch = scratch_[worker];
  if (!scratch) scratch = budget_.allocate(Index{sizeof(float)} * 2 * filter_batch * (fine_.columns + 1), "row tiles");

  const auto sift = [&](const CoarseTables* coarse) {
    const FilterView centres = view(coarse);
    std::int32_t* end = chosen.data();
    for (Index first = 0; first < std::ssize(chosen); first += filter_batch) {
      const auto batch = chosen.subspan(first, std::min<Index>(filter_batch, std::ssize(chosen) - first));
      const bool mostly_in_vain = 2 * (end - chosen.data()) > first;
      if (coarse != nullptr && mostly_in_vain) {
        for (const std::int32_t row : batch) gaps[row] = undecided;
      } else {
        kernels.filter(centres, rows,
                       {batch.data(), static_cast<int>(batch.size()), scratch.data<float>(), labels, gaps});
      }
      end = keep_undecided(batch, gaps, end);
    }
    chosen = chosen.first(end - chosen.data());
  };
  if (coarse_) sift(&*coarse_);
  sift(nullptr);
  for (const std::int32_t row : chosen) {
    labels[row] = kernels.nearest_exactly(view_of(centres_), rows + row * centres_.columns);
    gaps[row] = 0;
  }
}

template void CentreSearch::find(int, const float*, std::span<std::int32_t>, Label*, float*);
template void CentreSearch::find(int, const double*, std::span<std::int32_t>, Label*, float*);

}  // namespace orefold
