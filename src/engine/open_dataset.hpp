#pragma once

#include "engine/shard.hpp"

namespace orefold {

/// Opens all the rows as a dataset, on the devices that `choose_places` gives. With several ranks, the source has this
/// rank's rows.
std::unique_ptr<Dataset> open_dataset(Context& context, const std::shared_ptr<Source>& source,
                                      const Workload& workload);

/// The table's arrays must outlive the dataset.
std::unique_ptr<Dataset> open_dataset(Context& context, const Table& table, const Workload& workload);

}  // namespace orefold
