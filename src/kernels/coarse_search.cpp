#include "kernels/coarse_search.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/filter_bound.hpp"

namespace orefold {
namespace {

/// Each group takes only some of a batch's rows, and those should still fill whole tiles.
constexpr int batch_rows = 4 * filter_batch;

/// The centre that has the lowest upper bound so far, and the bounds on a row's distance to it.
struct BestCentre {
  Label centre = -1;
  float at_least = 0;
  float at_most = HUGE_VALF;
};

Index stride_of(Index columns) {
  return round_up(columns, 32);
}

Index tile_bytes(Index columns) {
  return filter_batch * stride_of(columns) * Index{sizeof(std::int16_t)};
}

}  // namespace

/// The search of up to `batch_rows` rows through all the groups.
template <class T>
class CoarseSearch::Batch {
 public:
  Batch(const CoarseSearch& search, const Buffer& scratch, const SearchRows<T>& rows,
        std::span<const std::int32_t> chosen)
      : search_(search), groups_(search.groups_), rows_(rows), chosen_(chosen), tiles_(scratch.data<float>()) {
    const Index columns = search.fine_.columns;
    quantised_ = {reinterpret_cast<std::int16_t*>(scratch.data() + tile_bytes(columns)), stride_of(columns),
                  norms_.data(), units_.data()};
  }

  void run() {
    const int count = static_cast<int>(chosen_.size());
    for (int slot = 0; slot < count; ++slot) begin(slot);
    std::array<std::int32_t, batch_rows> slots{};
    for (int group = 0; group < groups_.count(); ++group) {
      int open = 0;
      for (int slot = 0; slot < count; ++slot) {
        slots[open] = slot;
        open += !rows_.bounds_hold || least_distance(slot, group) <= best_[slot].at_most ? 1 : 0;
      }
      for (int first = 0; first < open; first += filter_batch) {
        search_group(group, std::span(slots).subspan(first, std::min(filter_batch, open - first)));
      }
    }
    for (int slot = 0; slot < count; ++slot) finish(slot);
  }

 private:
  float& bound(int slot, int group) {
    return rows_.bounds != nullptr ? rows_.bounds[Index{chosen_[slot]} * groups_.count() + group] : only_bounds_[slot];
  }

  float least_distance(int slot, int group) { return bound(slot, group) - groups_.travel[group]; }

  void begin(int slot) {
    const RowKernels<T>& kernels = search_.kernels_.template rows<T>();
    const T* row = rows_.values + chosen_[slot] * search_.fine_.columns;
    kernels.quantise(view_of(search_.fine_), row, tiles_, quantised_, slot);
    if (!rows_.bounds_hold) return;
    const Label own = rows_.labels[chosen_[slot]];
    double squared = 0;
    kernels.distances_to_own(view_of(search_.centres_), row, 1, &own, &squared);
    const double distance = std::sqrt(squared) * search_.fine_.scale;
    best_[slot] = {own, static_cast<float>(distance * (1 - 0x1p-20)),
                   static_cast<float>(distance * (1 + 0x1p-20) + 0x1p-48)};
  }

  /// Lowers the bound of the best centre's group so that it covers that centre too.
  void demote_best(int slot) {
    const BestCentre& best = best_[slot];
    if (best.centre < 0) return;
    const int group = groups_.group_of[best.centre];
    bound(slot, group) = std::min(bound(slot, group), margin_of(best.at_least, groups_.travel[group]));
  }

  void search_group(int group, std::span<const std::int32_t> slots) {
    const auto first = static_cast<Label>(group * groups_.size);
    const auto last = static_cast<Label>(std::min(first + groups_.size, search_.fine_.padded_count));
    DistanceBounds found;  // NOLINT(*-member-init): filled by the kernel.
    search_.kernels_.coarse_filter(view_of(search_.tables_), quantised_,
                                   {slots.data(), static_cast<int>(slots.size()), first, last, tiles_}, found);
    for (std::size_t index = 0; index < slots.size(); ++index) {
      const int slot = slots[index];
      const BestCentre best{groups_.order[found.best[index]], found.best_at_least[index], found.best_at_most[index]};
      const bool leads = best.centre == best_[slot].centre;
      const bool overtakes = !leads && best.at_most < best_[slot].at_most;
      bound(slot, group) =
          margin_of(leads || overtakes ? found.others_at_least[index] : best.at_least, groups_.travel[group]);
      if (!overtakes) continue;
      demote_best(slot);
      best_[slot] = best;
    }
  }

  void finish(int slot) {
    float others = HUGE_VALF;
    for (int group = 0; group < groups_.count(); ++group) others = std::min(others, least_distance(slot, group));
    const float gap = others - best_[slot].at_most;
    rows_.labels[chosen_[slot]] = best_[slot].centre;
    rows_.gaps[chosen_[slot]] = gap > 0 ? gap : undecided;
    if (gap <= 0) demote_best(slot);  // A finer search may choose another.
  }

  const CoarseSearch& search_;
  const CentreGroups& groups_;
  const SearchRows<T> rows_;
  std::span<const std::int32_t> chosen_;
  float* tiles_;
  CoarseRows quantised_{};
  std::array<float, batch_rows> norms_{};
  std::array<float, batch_rows> units_{};
  std::array<float, batch_rows> only_bounds_{};  // These serve the single group of a search that keeps no bounds.
  std::array<BestCentre, batch_rows> best_{};
};

bool CoarseSearch::pays(const Points& centres) {
  // Quantising a row costs as much as a few dozen centres.
  if (CoarseTables::suit(centres.columns)) return centres.count() >= 48;
  // Narrower rows gain mostly from the groups' bounds.
  const bool is_narrow = centres.columns >= CoarseTables::least_columns && centres.columns < 32;
  return is_narrow && centres.count() >= 384;
}

CoarseSearch::CoarseSearch(Context& context, const Points& centres, const FilterTables& fine,
                           const CentreGroups& groups)
    : kernels_(cpu_kernels(context.instruction_set())),
      budget_(context.budget(host)),
      centres_(centres),
      fine_(fine),
      groups_(groups),
      tables_(context, fine, groups.order),
      scratch_(context.threads()) {}

Index CoarseSearch::worker_bytes() const {
  return (1 + batch_rows / filter_batch) * tile_bytes(fine_.columns);
}

template <class T>
void CoarseSearch::find(int worker, const SearchRows<T>& rows, std::span<const std::int32_t> chosen) {
  Buffer& scratch = scratch_[worker];
  if (!scratch) scratch = budget_.allocate(worker_bytes(), "row tiles");
  for (std::size_t first = 0; first < chosen.size(); first += batch_rows) {
    Batch<T>(*this, scratch, rows, chosen.subspan(first, std::min<std::size_t>(batch_rows, chosen.size() - first)))
        .run();
  }
}

template void CoarseSearch::find(int, const SearchRows<float>&, std::span<const std::int32_t>);
template void CoarseSearch::find(int, const SearchRows<double>&, std::span<const std::int32_t>);

}  // namespace orefold
