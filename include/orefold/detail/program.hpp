#pragma once

// Turns a per-row function and its arguments into what the engine runs.

#include <algorithm>
#include <ranges>
#include <tuple>
#include <type_traits>
#include <utility>

#include "orefold/group.hpp"
#include "orefold/updates.hpp"

// For the shortest functions, unrolling pays for checking each element's number. GCC does not unroll a loop that holds
// others.
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC__)
#define OREFOLD_UNROLL_ROWS _Pragma("GCC unroll 4")
#else
#define OREFOLD_UNROLL_ROWS
#endif

namespace orefold::detail {

/// How an argument of `reduce` reaches the function, and what result it gives. This primary template is for a constant
/// array.
template <class Array>
struct Parameter {
  static_assert(std::ranges::contiguous_range<Array>, "an argument must be a Group, or a contiguous array to read");
  using Item = std::ranges::range_value_t<Array>;
  static_assert(std::is_trivially_copyable_v<Item>, "an array's items are copied as bytes");
  using Received = Span<Item>;

  static Argument describe(const Array& array) {
    const std::span<const Item> items(array);
    return {.size = std::ssize(items), .constants = std::as_bytes(items)};
  }
  static Span<Item> open(const Binding& binding, bool /*maybe_shared*/) {
    return {static_cast<Item*>(binding.memory), binding.size};
  }
  static void close(Span<Item> /*array*/) {}
  static std::tuple<> results(GroupResult& /*nothing*/) { return {}; }
};

template <class Op>
struct Parameter<Group<Op>> {
  using Received = Updates<Op>&;

  static Argument describe(const Group<Op>& group) {
    return {&routines_of<Op>, group.size, group.technique, group.name};
  }
  static ThreadUpdates<Op> open(const Binding& binding, bool maybe_shared) {
    return ThreadUpdates<Op>(binding, maybe_shared);
  }
  static void close(ThreadUpdates<Op>& updates) { updates.flush(); }
  static std::tuple<Results<Op>> results(GroupResult& group_result) {
    return std::tuple(Results<Op>(std::move(group_result)));
  }
};

template <class T, class Function, class... Arguments>
inline constexpr bool takes_rows_of =
    std::is_invocable_v<const Function&, Row<T>, typename Parameter<Arguments>::Received...>;

/// The loop of a per-row function on the CPU.
template <class T, class Function, class... Arguments>
struct CpuLoop {
  static void run(const void* function, const RowBlock& block, const Binding* bindings) {
    const auto& typed = *static_cast<const Function*>(function);
    constexpr std::index_sequence_for<Arguments...> numbers;
    if (std::any_of(bindings, bindings + sizeof...(Arguments),
                    [](const Binding& binding) { return binding.batch != nullptr; })) {
      open<true>(typed, block, bindings, numbers);
    } else {
      open<false>(typed, block, bindings, numbers);
    }
  }

  /// Inlining everything keeps the groups in registers, and leaves the loop that one would write by hand.
  template <bool maybe_shared, std::size_t... number>
  [[gnu::flatten, gnu::noinline]] static void open(const Function& function, const RowBlock& block,
                                                   const Binding* bindings,
                                                   std::index_sequence<number...> /*numbers*/) {
    // The compiler knows that a local copy does not change when an element does.
    constexpr bool is_cheap = std::is_trivially_copy_constructible_v<Function> && sizeof(Function) <= 256;
    const std::conditional_t<is_cheap, Function, const Function&> local = function;
    fold(local, block, Parameter<Arguments>::open(bindings[number], maybe_shared)...);
  }

  template <class... Opened>
  static void fold(const Function& function, const RowBlock block, Opened&&... opened) {
    const T* values = static_cast<const T*>(block.values);

    OREFOLD_UNROLL_ROWS
    for (Index row = block.first_row; row < block.first_row + block.rows; ++row, values += block.columns) {
      function(Row<T>(values, block.columns, row), static_cast<typename Parameter<Arguments>::Received>(opened)...);
    }
    (Parameter<Arguments>::close(opened), ...);
  }
};

/// orefold/cuda.cuh adds a closer overload, which argument-dependent lookup finds.
template <class Loop>
CudaCalls cuda_calls(Loop /*loop*/) {
  return {};
}

}  // namespace orefold::detail
