#pragma once

#include "engine/dataset.hpp"
#include "engine/placement.hpp"

namespace orefold {

/// Opens the rows of all the context's ranks, in their order, as one dataset. The driver runs on every rank, and a fold
/// ends in an all-reduce.
std::unique_ptr<Dataset> open_on_ranks(Context& context, const std::shared_ptr<Source>& own, const Workload& workload);

}  // namespace orefold
