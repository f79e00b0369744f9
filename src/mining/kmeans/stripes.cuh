#pragma once

// With few clusters, long rows would queue at the same sums in global memory. So their moves are listed, and then a
// thread block takes one stripe of the columns, whose sums it keeps in shared memory.

#include "mining/kmeans/moves.cuh"

namespace orefold::kmeans {

/// A list of moves on the GPU, to which a kernel appends.
struct MoveList {
  int* size = nullptr;
  detail::Move* moves = nullptr;
};

bool suits_stripes(const LabelJob& job);

/// Queues the kernel that applies the moves to the job's sums.
void move_in_stripes(const LabelJob& job, const MoveList& list);

}  // namespace orefold::kmeans
