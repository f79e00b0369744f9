#pragma once

// All that a caller's code and the compiled engine know of each other.

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/detail/layout.hpp"

namespace orefold::detail {

inline constexpr Index batch_updates = 512;

/// With a kernel's static share, the most shared memory that every Ampere GPU has for a thread block.
inline constexpr int gpu_shared_bytes = 94 << 10;

/// An operation with its types erased. An update starts with the Index of its element.
struct Routines {
  Index state_bytes;
  Index alignment;
  Index update_bytes;
  Index hot_table_bytes;
  bool lock_free;

  void (*clear)(const Cells& cells, Index first, Index last);
  void (*merge)(const Cells& into, const Cells& from, Index first, Index last);
  /// Applies the updates by the cells' technique, and may overwrite them. `hot_table` is null, or is the calling
  /// thread's own and starts as zeros.
  void (*apply)(const Cells& cells, void* updates, Index count, void* hot_table);
  void (*empty_hot_table)(const Cells& cells, void* hot_table);
};

/// Takes one thread's updates to a shared group.
class Batch {
 public:
  /// Empties the first `count` updates out of the batch.
  virtual void submit(Index count) = 0;

  void* updates = nullptr;  ///< Room for `batch_updates`.

 protected:
  ~Batch() = default;
};

/// One thread's way to one argument of a per-row function.
struct Port {
  void* memory = nullptr;  ///< The thread's own copy of a group, or a constant array.
  Index size = 0;
  Batch* batch = nullptr;  ///< In place of `memory`, for a group that threads share.
};

/// The same for a kernel.
struct GpuPort {
  void* memory = nullptr;
  Index size = 0;
  int* locks = nullptr;    ///< One for each element, if the operation needs them.
  Index* fault = nullptr;  ///< Receives an element that is out of range.
  int copies = 0;          ///< In each thread block's shared memory, from `shared_offset` on.
  int copy_bytes = 0;
  int shared_offset = 0;
};

/// A group, or a constant array if `routines` is null.
struct Argument {
  const Routines* routines = nullptr;
  Index size = 0;
  Technique technique = Technique::automatic;
  std::string_view name{};
  std::span<const std::byte> constants{};
};

struct RowBlock {
  const void* values;
  Index rows;
  Index columns;
  Index first_row;
};

/// Each of these queues its work on the calling thread's own stream, and returns null or CUDA's complaint.
struct GpuCalls {
  const char* (*clear)(const GpuPort* ports) = nullptr;
  const char* (*fold)(const void* function, const RowBlock& block, const GpuPort* ports, int shared_bytes) = nullptr;
};

struct Program {
  const void* function;
  Scalar row_type;
  std::span<const Argument> arguments;
  void (*on_cpu)(const void* function, const RowBlock& block, const Port* ports);
  GpuCalls on_gpu;
};

struct Outcome {
  std::shared_ptr<const void> owner;
  Cells cells;
  Plan plan;
};

/// One outcome for each argument, which is empty for a constant array.
std::vector<Outcome> run(Data& data, const Program& program);

[[noreturn]] void reject_element(Index element, Index size);

}  // namespace orefold::detail
