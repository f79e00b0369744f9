#pragma once

// Names the built-in operations at run time, for a per-row function that is compiled after the engine.

#include <cstdint>
#include <type_traits>

#include "orefold/operations.hpp"

/// Calls `macro(name, operation, type of the value in an update)` for each operation. A count ignores its value.
#define OREFOLD_FOR_EACH_OPERATION(macro)            \
  macro(count_int64, Count, std::int64_t);           \
  macro(sum_int64, Sum<std::int64_t>, std::int64_t); \
  macro(sum_float32, Sum<float>, float);             \
  macro(sum_float64, Sum<double>, double);           \
  macro(min_int64, Min<std::int64_t>, std::int64_t); \
  macro(min_float32, Min<float>, float);             \
  macro(min_float64, Min<double>, double);           \
  macro(max_int64, Max<std::int64_t>, std::int64_t); \
  macro(max_float32, Max<float>, float);             \
  macro(max_float64, Max<double>, double)

namespace orefold::jit {

/// What an argument of the function is: a constant array, or a group of one of the operations.
enum class ArgumentKind : std::uint8_t {
  array,
  count_int64,
  sum_int64,
  sum_float32,
  sum_float64,
  min_int64,
  min_float32,
  min_float64,
  max_int64,
  max_float32,
  max_float64
};

/// Calls `use(Op{})` with a group's operation. It does nothing for an array.
template <class Use>
OREFOLD_SHARED void with_operation(ArgumentKind kind, const Use& use) {
#define OREFOLD_CASE(name, Op, Term) \
  case ArgumentKind::name: return use(Op())
  switch (kind) {
    OREFOLD_FOR_EACH_OPERATION(OREFOLD_CASE);
    case ArgumentKind::array: return;
  }
#undef OREFOLD_CASE
}

}  // namespace orefold::jit
