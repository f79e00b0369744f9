#pragma once

#include <cstdint>
#include <vector>

#include "orefold/config.hpp"
#include "orefold/data.hpp"
#include "orefold/matrix.hpp"
#include "orefold/metric.hpp"

namespace orefold::neighbors {

struct Options {
  std::int64_t k = 5;
  Metric metric = Metric::euclidean;
  double p = 2;  ///< This is the power of `Metric::minkowski`.
};

/// The result of a search. It has `k` entries for each query in turn, the nearest first. The lowest row number wins a
/// tie.
struct Found {
  std::vector<double> distances;
  std::vector<std::int64_t> rows;
  /// A search within a radius has these in place of `k`: query i has the entries from `starts[i]` up to `starts[i +
  /// 1]`.
  std::vector<std::int64_t> starts{};
};

/// Returns the references that float64 arithmetic finds nearest to each query.
Found search(const Matrix& references, const Matrix& queries, const Options& options, const Config& config = {});
Found search(Data& references, const Matrix& queries, const Options& options);

/// Returns all the references whose distance from each query is at most `radius`.
Found search_within(Data& references, const Matrix& queries, double radius, const Options& options = {});

}  // namespace orefold::neighbors
