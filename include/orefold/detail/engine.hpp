#pragma once

// Declares the interface between a caller's templates and the compiled engine.

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/detail/layout.hpp"

namespace orefold::detail {

inline constexpr Index batch_updates = 512;

/// Every Ampere GPU can give a thread block this much shared memory, besides a kernel's static share.
inline constexpr int gpu_shared_bytes = 94 << 10;

/// An operation with its types erased. An update starts with the Index of its element.
struct Routines {
  Index state_bytes;
  Index alignment;
  Index update_bytes;
  Index hot_table_bytes;
  bool lock_free;

  void (*clear)(const Elements& elements, Index first, Index last);
  void (*merge)(const Elements& into, const Elements& from, Index first, Index last);
  /// Applies the updates by the group's technique, and may overwrite them. `hot_table` is null, or is the calling
  /// thread's own and starts as zeros.
  void (*apply)(const Elements& elements, void* updates, Index count, void* hot_table);
  void (*empty_hot_table)(const Elements& elements, void* hot_table);
};

/// A buffer for one thread's updates to a shared group.
class UpdateBatch {
 public:
  /// Takes the first `count` updates out of the batch, and applies them.
  virtual void submit(Index count) = 0;

  void* updates = nullptr;  ///< It has room for `batch_updates` updates.

 protected:
  ~UpdateBatch() = default;
};

/// One thread's access to one argument of a per-row function.
struct Binding {
  void* memory = nullptr;  ///< Points to the thread's own copy of a group, or to a constant array.
  Index size = 0;
  UpdateBatch* batch = nullptr;  ///< Replaces `memory` for a group that threads share.
};

/// A kernel's access to one argument of a per-row function.
struct DeviceBinding {
  void* memory = nullptr;
  Index size = 0;
  int* locks = nullptr;    ///< Each element has a lock, if the operation needs them.
  Index* fault = nullptr;  ///< Receives an element that is out of range.
  int copies = 0;          ///< Each thread block has this many in shared memory, from `shared_offset` on.
  int copy_bytes = 0;
  int shared_offset = 0;
};

/// An argument of a per-row function. It is a group, or a constant array if `routines` is null.
struct Argument {
  const Routines* routines = nullptr;
  Index size = 0;
  Technique technique = Technique::automatic;
  std::string_view name{};
  std::span<const std::byte> constants{};
};

/// Consecutive rows in row-major order, as a per-row function's loop receives them.
struct RowBlock {
  const void* values;
  Index rows;
  Index columns;
  Index first_row;
};

/// The launchers of a per-row function's kernels. Each queues its work on the calling thread's own stream, and returns
/// null or CUDA's error message.
struct CudaCalls {
  const char* (*clear)(const void* function, const DeviceBinding* bindings) = nullptr;
  const char* (*fold)(const void* function, const RowBlock& block, const DeviceBinding* bindings,
                      int shared_bytes) = nullptr;
};

/// A per-row function with its arguments and its compiled loops, with their types erased.
struct Program {
  const void* function;
  Scalar row_type;
  std::span<const Argument> arguments;
  void (*on_cpu)(const void* function, const RowBlock& block, const Binding* bindings);
  CudaCalls on_gpu;
};

/// A group's elements after its pass, with their owner and the plan that was used.
struct GroupResult {
  std::shared_ptr<const void> owner;
  Elements elements;
  Plan plan;
};

/// Runs the program, and returns one result for each argument. That of a constant array is empty.
std::vector<GroupResult> run(Data& data, const Program& program);

[[noreturn]] void reject_element(Index element, Index size);

}  // namespace orefold::detail
