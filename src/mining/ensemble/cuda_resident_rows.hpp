#pragma once

#include "engine/shard.hpp"
#include "mining/ensemble/training_rows.hpp"

namespace orefold::ensemble {

/// Returns the least GPU memory in which trees can grow: two lists of the rows, and a few histograms.
inline double cuda_grower_bytes(Index rows, const HistogramLayout& layout) {
  constexpr Index histograms = 8;
  return static_cast<double>(2 * rows * Index{sizeof(QuantisedRow)} +
                             histograms * layout.cells() * Index{sizeof(Sums)});
}

/// Returns a copy of the rows on the shard's GPU, which is this thread's current one for as long as the copy lives.
std::unique_ptr<TrainingRows> cuda_resident_rows(Shard& shard, const Objective& objective,
                                                 const HistogramLayout& layout, const Options& options);

}  // namespace orefold::ensemble
