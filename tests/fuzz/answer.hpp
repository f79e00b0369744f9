#pragma once

#include <string_view>

#include "data/arrow_batch.hpp"
#include "orefold/cube.hpp"

namespace orefold::fuzz {

/// This small cube has most kinds of column.
inline const char* const sample_cube = OREFOLD_FIXTURES "/cube-v1";

inline Config small_config() {
  Config config;
  config.device = "cpu";
  config.threads = 1;
  config.memory_limit = 32 << 20;
  return config;
}

/// Runs a query, and reads its result in both ways.
inline void answer(const Cube& cube, std::string_view query) {
  cube.explain(query);
  const cube::Result result = cube.sql(query, small_config());
  for (Index row = 0; row < result.rows(); ++row) {
    for (Index column = 0; column < std::ssize(result.names()); ++column) result.at(row, column);
  }
  ArrowOwner<ArrowArrayStream> stream;
  ArrowOwner<ArrowArray> batch;
  result.to_arrow(&*stream);
  stream->get_next(&*stream, &*batch);
}

}  // namespace orefold::fuzz
