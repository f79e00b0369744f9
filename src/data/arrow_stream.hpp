#pragma once

#include "data/stream_source.hpp"

namespace orefold {

/// Takes over the stream. Its rows are float32 if every column is, and otherwise float64.
Stream stream_of(ArrowArrayStream* arrow);

}  // namespace orefold
