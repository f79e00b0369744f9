#pragma once

// Defines the binary interface between the engine and a compiled loop. python/orefold/_reduce has the other side.

#include <cstddef>

#include "orefold/detail/engine.hpp"
#include "orefold/operations.hpp"

namespace orefold::jit {

// A kernel takes the arguments and their shapes by value, so it has room for a fixed number.
inline constexpr int max_arguments = 32;
inline constexpr int max_dimensions = 128;

/// The row at which a loop stopped. The report is a constant of the loop's, on its device, and says why.
struct Failure {
  Index row = INT64_MAX;
  const std::byte* report = nullptr;
  Index report_bytes = 0;
};

/// Where a loop on the CPU writes a group's updates, each as a `detail::Update`. When it reaches `end`, and after its
/// last row, it calls `submit` with the end of what it has written, and starts again at `begin`.
struct UpdateQueue {
  std::byte* begin;
  std::byte* end;
  void (*submit)(UpdateQueue* queue, std::byte* written) noexcept;
  /// If this is not null, it is the thread's own copy of a group of counts. The loop then adds one in place, which
  /// costs less than queueing.
  Count::State* counts;
};

/// Calls the per-row function on the block's rows `first`, `first + step` and so on, until one fails. The rows are
/// doubles. An argument is an array's address, or for a group its UpdateQueue on the CPU and its DeviceBinding on a
/// GPU. `shapes` has the lengths of all their dimensions, against which the loop checks every index.
using RowLoop = void(const detail::RowBlock* block, Index first, Index step, void* const* arguments,
                     const Index* shapes, Failure* failure);

}  // namespace orefold::jit
