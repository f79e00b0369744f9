#pragma once

// Sums and products of integers report an overflow, and never wrap.

#include <cstdint>

#include "orefold/detail/long_integer.hpp"

namespace orefold::detail {

[[noreturn]] void reject_overflow(const char* operation);

struct IntegerSum : AtomicAware {
  using Value = std::int64_t;
  using State = LongInteger<2>;

  template <bool atomic = false>
  OREFOLD_SHARED static void update(State& state, std::int64_t term) {
    state.add<atomic>(0, term);
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void merge(State& state, const State& other) {
    state.add<atomic>(other);
  }

  static std::int64_t result(const State& state) {
    if (state.digits[1] != 0) reject_overflow("sum");
    return state.digits[0];
  }
};

/// A product's magnitude never falls except to zero, so an overflow is final in any order, unless a zero comes.
struct IntegerProduct {
  using Value = std::int64_t;
  static constexpr std::int64_t overflowed = INT64_MIN;

  struct State {
    std::int64_t product = 1;
  };

  OREFOLD_SHARED static void update(State& state, std::int64_t factor) {
    __extension__ using Wide = __int128;
    const Wide product = Wide{state.product} * factor;
    state.product = product > INT64_MAX || product < -INT64_MAX ? overflowed : static_cast<std::int64_t>(product);
  }

  OREFOLD_SHARED static void merge(State& state, const State& other) { update(state, other.product); }

  static std::int64_t result(const State& state) {
    if (state.product == overflowed) reject_overflow("product");
    return state.product;
  }
};

}  // namespace orefold::detail
