#pragma once

#include <cstdint>

#include "orefold/detail/atomics.hpp"

namespace orefold::detail {

/// Each digit counts units 2^56 times those of the digit below, which leaves room for many additions between carries.
inline constexpr int digit_bits = 56;

/// An integer in signed digits. Whoever overflows a digit carries into the next, so threads can add without a lock and
/// in any order.
template <int count>
struct LongInteger {
  std::int64_t digits[count]{};

  template <bool atomic>
  OREFOLD_SHARED void add(int place, std::int64_t amount) {
    if (atomic && amount == 0) return;
    while (true) {
      const std::int64_t before = fetch_add<atomic>(digits[place], amount);
      const auto after = static_cast<std::int64_t>(static_cast<std::uint64_t>(before) + amount);
      const bool wrapped = ((before ^ after) & (amount ^ after)) < 0;
      if (__builtin_expect(!wrapped, 1) || ++place == count) return;
      constexpr std::int64_t carry = std::int64_t{1} << (64 - digit_bits);
      amount = amount > 0 ? carry : -carry;
    }
  }

  template <bool atomic>
  OREFOLD_SHARED void add(const LongInteger& other) {
    for (int place = 0; place < count; ++place) add<atomic>(place, other.digits[place]);
  }
};

}  // namespace orefold::detail
