#pragma once

// Some passes only add integers and raise maxima. Such a pass has `sum_count()`, `maximum_slots()` and `rows(place,
// shard)`. The last returns a functor of (block, row, totals), which calls `totals.add(slot, amount)` and
// `totals.raise(slot, key)` on either device.

#include "engine/shard.hpp"
#include "reduce/tallies.hpp"

namespace orefold {

/// Reads the sums and the maxima that a reduction begins with. Maxima are kept negated, as minima.
struct RowTotals {
  const Reduction& reduction;

  static Reduction of_size(Index sums, Index maxima) {
    return Reduction::of(Tallies(sums, "sums over rows"), Minima(maxima, "maxima over rows"));
  }

  Index sum(Index slot) const { return reduction.get<Tallies>(0).state(slot); }
  Index maximum(Index slot) const { return -reduction.get<Minima>(1).state(slot).value; }
};

/// Updates the sums and the maxima of a reduction, for one block.
class HostTotals {
 public:
  HostTotals(const Reduction& reduction, int worker)
      : sums_(reduction.get<Tallies>(0).binding(worker)), maxima_(reduction.get<Minima>(1).binding(worker)) {}

  void add(Index slot, Index amount) { sums_[slot].update(amount); }
  void raise(Index slot, Index key) { maxima_[slot].update(-key); }

  void flush() {
    sums_.flush();
    maxima_.flush();
  }

 private:
  detail::ThreadUpdates<CountBy> sums_;
  detail::ThreadUpdates<Min<Index>> maxima_;
};

template <class P>
std::unique_ptr<Step> totalling_step(const P& pass, Shard& shard) {
  return step_from([rows = pass.rows(host_arrays, shard)](const Block& block, Reduction& reduction) {
    HostTotals totals(reduction, block.worker);
    for (Index row = 0; row < block.rows; ++row) rows(block, row, totals);
    totals.flush();
  });
}

}  // namespace orefold
