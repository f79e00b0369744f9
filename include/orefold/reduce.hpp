#pragma once

// Write an algorithm as a function of one row. docs/reductions.md is the guide.

#include <array>
#include <tuple>
#include <type_traits>
#include <utility>

#include "orefold/data.hpp"
#include "orefold/detail/program.hpp"
#include "orefold/error.hpp"

namespace orefold {

// The linker must not take a call that was compiled without its kernel for one that was compiled with it.
#ifdef __CUDACC__
inline namespace by_nvcc {
#else
inline namespace by_host_compiler {
#endif

/// Calls `function(row, arguments...)` once for each row, from several threads and in any order, and returns a tuple
/// with the Results of each group.
///
/// An argument is a `Group<Op>`, which the function receives as `Updates<Op>&`, or a contiguous array of T, which it
/// receives as `Span<T>`. An exception from the function ends the pass, and is rethrown here.
template <class Function, class... Arguments>
auto reduce(Data& data, Function function, const Arguments&... arguments) {
  using T = std::conditional_t<detail::takes_rows_of<double, Function, Arguments...>, double, float>;
  static_assert(detail::takes_rows_of<T, Function, Arguments...>,
                "the function must be const, and take a Row<double> or Row<float>, and then Updates<Op>& for each "
                "Group<Op> and Span<T> for each array");
  using Loop = detail::CpuLoop<T, Function, Arguments...>;
  const std::array<detail::Argument, sizeof...(Arguments)> described{
      detail::Parameter<Arguments>::describe(arguments)...};
  const Scalar row_type = std::is_same_v<T, float> ? Scalar::float32 : Scalar::float64;
  auto group_results = detail::run(data, {&function, row_type, described, Loop::run, cuda_calls(Loop{})});
  return [&]<std::size_t... number>(std::index_sequence<number...>) {
    return std::tuple_cat(detail::Parameter<Arguments>::results(group_results[number])...);
  }(std::index_sequence_for<Arguments...>{});
}

}  // inline namespace
}  // namespace orefold
