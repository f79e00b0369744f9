#pragma once

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// Draws rows without replacement, in proportion to their weights.
Points seed_randomly(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random);

/// Seeds by k-means|| (Bahmani et al., 2012): a few passes draw candidates as k-means++ would, but many at a time. The
/// candidates, weighted by the rows nearest to each, then stand in for the data while the centres are chosen.
Points seed_plus_plus(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random);

/// Returns the most rows that `seed_plus_plus` usually holds at once.
Index rows_held_by_plus_plus(Index clusters);

}  // namespace orefold::kmeans
