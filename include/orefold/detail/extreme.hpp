#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "orefold/detail/portable.hpp"

namespace orefold::detail {

/// The operation that keeps the least or the greatest value. Floats have a total order here, so that NaN and the two
/// zeros come out the same whichever arrives first.
template <class T, bool least>
struct Extreme {
  using Value = T;
  using Limits = std::numeric_limits<T>;
  static constexpr T top = Limits::has_infinity ? Limits::infinity() : Limits::max();
  static constexpr T bottom = Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  static constexpr T missing = Limits::quiet_NaN();

  struct State {
    T value = least ? top : bottom;
  };

  OREFOLD_SHARED static void update(State& state, T value) {
    if (least ? value < state.value : value > state.value) {
      state.value = value;
    } else if constexpr (std::is_floating_point_v<T>) {
      const bool negative = bits_as<std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>>(value) < 0;
      if (value == state.value && negative == least) state.value = value;
      if (value != value) state.value = missing;
    }
  }

  OREFOLD_SHARED static void merge(State& state, const State& other) { update(state, other.value); }

  static T result(const State& state) { return state.value; }
};

}  // namespace orefold::detail
