#pragma once

#include "engine/dataset.hpp"
#include "engine/placement.hpp"

namespace orefold {

/// The rows of all the context's ranks, in their order. The driver runs on every rank, and a fold ends in an
/// all-reduce.
std::unique_ptr<Dataset> open_on_ranks(Context& context, const std::shared_ptr<Source>& own, const Workload& workload);

}  // namespace orefold
