#pragma once

#include "core/cuda.cuh"
#include "engine/shard.hpp"
#include "reduce/operation_group.hpp"

namespace orefold::itemsets {

/// Holds a pass's counts in a GPU's memory.
class DeviceCounts {
 public:
  using Count = unsigned long long;

  DeviceCounts(Shard& shard, Index size)
      : shard_(shard), bytes_(size * Index{sizeof(Count)}), memory_(shard.budget().allocate(bytes_, "the counts")) {
    gpu::clear(memory_.data(), bytes_);
  }

  Count* data() const { return memory_.data<Count>(); }

  void download(OperationGroup& group) const {
    gpu::download(shard_.context().pool(), shard_.place(), group.overwrite(shard_.context()), data(), bytes_);
  }

 private:
  Shard& shard_;
  Index bytes_;
  Buffer memory_;
};

}  // namespace orefold::itemsets
