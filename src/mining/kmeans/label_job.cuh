#pragma once

#include "kernels/cuda/centres.cuh"
#include "mining/kmeans/lloyd.hpp"
#include "reduce/device_sums.cuh"

namespace orefold::kmeans {

/// The arguments for labelling one block: the job skips the rows whose labels hold, labels the rest, and updates the
/// sums. Every array starts at the block's first row.
struct LabelJob {
  Block block;
  Label* labels = nullptr;    ///< It may be null if there are no previous labels.
  bool has_previous = false;  ///< It is true if `labels` and `margins` hold what the last pass left.
  float* margins = nullptr;
  bool writes_margins = false;
  const float* travel = nullptr;
  gpu::SumsView sums;  ///< If set, rows that change cluster move between these.

  LabelJob part(Index first, Index count) const {
    LabelJob job = *this;
    job.block = block.part(first, count, 0);
    if (labels != nullptr) job.labels += first;
    if (margins != nullptr) job.margins += first;
    return job;
  }
};

/// Queues the kernel that does a job on narrow rows, in one read.
template <class T>
void launch_labelling(const gpu::CentresView& centres, const LabelJob& job);

}  // namespace orefold::kmeans
