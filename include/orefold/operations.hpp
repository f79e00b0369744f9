#pragma once

// An operation defines the elements of a group. No result depends on the order of the updates.

#include <concepts>
#include <cstdint>
#include <type_traits>

#include "orefold/detail/extreme.hpp"
#include "orefold/detail/float_operations.hpp"
#include "orefold/detail/integer_operations.hpp"

namespace orefold {

/// An element starts as `State{}`. `update` folds one value into it, and `merge` another element. If the outcome does
/// not depend on their order, it is the same under every technique and on every device. With a static
/// `result(const State&)`, that is what the caller reads, and otherwise the state itself.
template <class Op>
concept Operation = std::is_trivially_copyable_v<typename Op::State> && alignof(typename Op::State) <= 64 &&
                    std::is_trivially_copyable_v<typename Op::Value> && alignof(typename Op::Value) <= 64 &&
                    requires(typename Op::State state, const typename Op::State other, const typename Op::Value value) {
                      { typename Op::State{} };
                      Op::update(state, value);
                      Op::merge(state, other);
                    };

namespace detail {

template <class T>
concept Number = std::same_as<T, float> || std::same_as<T, double> || std::same_as<T, std::int64_t>;

}  // namespace detail

/// A count, updated as `++counts[element]`.
struct Count : detail::AtomicAware {
  struct Value {};
  using State = std::int64_t;

  template <bool atomic = false>
  OREFOLD_SHARED static void update(State& state, Value /*one*/) {
    if constexpr (atomic) {
      detail::increment_atomically(state);
    } else {
      ++state;
    }
  }

  template <bool atomic = false>
  OREFOLD_SHARED static void merge(State& state, State other) {
    if (!atomic || other != 0) detail::fetch_add<atomic>(state, other);
  }
};

/// A sum, updated as `sums[element] += term`. For float and double, the result is the double nearest to the true sum.
/// For std::int64_t, reading a sum that does not fit throws an InputError.
template <detail::Number T>
struct Sum : std::conditional_t<std::is_integral_v<T>, detail::IntegerSum, detail::FloatSum<T>> {};

/// A product, updated as `products[element] *= factor`. For float and double, the result is a double: each factor adds
/// a relative error below 2^-61, and nothing overflows or underflows on the way. For std::int64_t, reading a product of
/// 2^63 or more in magnitude throws an InputError.
template <detail::Number T>
struct Product : std::conditional_t<std::is_integral_v<T>, detail::IntegerProduct, detail::FloatProduct> {};

/// A minimum, updated as `lows[element].update(value)`. Any NaN makes the result NaN, and -0 is below 0. With no value,
/// the result is infinity or the largest integer.
template <detail::Number T>
struct Min : detail::Extreme<T, true> {};

/// A maximum, which is the mirror image of Min.
template <detail::Number T>
struct Max : detail::Extreme<T, false> {};

}  // namespace orefold
