#pragma once

#include "engine/shard.hpp"
#include "orefold/detail/engine.hpp"

namespace orefold {

/// A caller's per-row function as a pass. It points into the caller's code, so it cannot be serialised.
struct UserPass {
  static constexpr auto name = "user";

  const detail::Program* program;
  bool checks_elements = false;  ///< If true, the program reports an element that is out of range by itself.

  /// Returns the program's groups, in their order.
  Reduction reduction(Index /*columns*/) const;

  /// The cost is unknown. This keeps a GPU's blocks short, and a CPU times the first rows.
  static Index work_per_value() { return 32; }
};

std::unique_ptr<Step> cpu_step(const UserPass& pass, Shard& shard);

/// The kernels are the caller's, so this step needs no CUDA compiler.
std::unique_ptr<Step> cuda_step(const UserPass& pass, Shard& shard);

/// Folds a pass that runs the program, and returns one result for each argument. That of a constant array is empty.
std::vector<detail::GroupResult> fold_program(Dataset& rows, const detail::Program& program, const Pass& pass);

}  // namespace orefold
