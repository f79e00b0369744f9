#pragma once

#include "reduce/operation_group.hpp"

namespace orefold {

/// A count that goes up by any amount at once. The caller must know that the total fits.
struct CountBy : detail::AtomicAware {
  using Value = std::int64_t;
  using State = std::int64_t;

  template <bool atomic = false>
  OREFOLD_SHARED static void update(State& state, Value amount) {
    detail::fetch_add<atomic>(state, amount);
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void merge(State& state, State other) {
    Count::merge<atomic>(state, other);
  }
};

using Tallies = GroupOf<CountBy>;

}  // namespace orefold
