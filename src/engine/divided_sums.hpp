#pragma once

#include <span>
#include <utility>
#include <vector>

#include "core/context.hpp"
#include "reduce/reduction.hpp"
#include "reduce/sum_group.hpp"

namespace orefold {

/// Returns the first key of a rank's share. The share ends where that of the next rank starts.
inline Index first_key_of(int rank, const Ranks& ranks, const ExactSums& sums) {
  return sums.keys() * rank / ranks.size();
}

/// The result of a pass whose one group is of sums. Ranks may have divided its keys, and each then has the totals of
/// its own keys alone.
class DividedSums {
 public:
  /// Without `owners`, every key is this process's own.
  explicit DividedSums(Reduction result, Ranks* owners = nullptr) : result_(std::move(result)), owners_(owners) {}

  ExactSums& totals() { return result_.get<SumGroup>().totals(); }

  /// Calls `finish(key)` for its own keys, in parallel, and gives every rank what all the calls wrote. `values` has an
  /// equal part for each key, and a call may write to that of its key.
  template <class T>
  void finish_keys(Context& context, Index work_per_key, std::vector<T>& values, const auto& finish) {
    Ranks alone;
    Ranks& ranks = owners_ != nullptr ? *owners_ : alone;
    const auto start = [&](int rank) { return first_key_of(rank, ranks, totals()); };
    const Index own = start(ranks.rank());
    context.for_ranges(start(ranks.rank() + 1) - own, work_per_key, [&](Index first, Index last) {
      for (Index key = own + first; key < own + last; ++key) finish(key);
    });
    const Index each = std::ssize(values) / totals().keys();
    ranks.all_gather_in_place([&](int rank) {
      const Index keys = start(rank + 1) - start(rank);
      return std::as_writable_bytes(std::span(values).subspan(start(rank) * each, keys * each));
    });
  }

 private:
  Reduction result_;
  Ranks* owners_;
};

}  // namespace orefold
