#pragma once

#include "engine/dataset.hpp"

namespace orefold {

/// Gives the sink each dense row as doubles. Throws an InputError unless all the values are valid.
void widen_rows(Dataset& data, Sink& sink);

}  // namespace orefold
