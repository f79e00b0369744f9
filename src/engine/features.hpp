#pragma once

// Gets a dataset ready for an algorithm that needs numbers. Both functions check every value first.

#include "engine/survey.hpp"

namespace orefold {

/// Learns the encoding from the rows, with their weights, and applies it. A constant column gets scale 1.
Extent learn_features(Dataset& data, bool standardize, bool unit_length);

/// Applies an encoding that was learnt earlier.
Extent apply_features(Dataset& data, const Encoding& encoding);

}  // namespace orefold
