#pragma once

// This file declares the passes of a search for neighbours. Their steps are in cpu_steps.cpp and cuda_steps.cu.

#include <memory>

#include "engine/shard.hpp"
#include "reduce/top_lists.hpp"

namespace orefold::neighbors {

/// Maps each row to its encoded values.
struct CopyPass {
  static constexpr auto name = "neighbors.copy";

  Scalar type = Scalar::float64;
  Index columns = 0;

  /// Adds a column that is 1 for a row of zeros. Among rows of length 1, that puts it at right angles to all others.
  bool flags_zeros = false;

  Index output_columns() const { return columns + (flags_zeros ? 1 : 0); }

  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 2; }
  Index output_bytes() const { return output_columns() * size_of(type); }

  template <class T>
  OREFOLD_SHARED static T copied(const T* row, Index columns, Index column) {
    if (column < columns) return row[column];
    for (Index other = 0; other < columns; ++other) {
      if (row[other] != 0) return 0;
    }
    return 1;
  }

  static void fields(auto& self, auto&& visit) {
    visit("type", self.type);
    visit("columns", self.columns);
    visit("flags_zeros", self.flags_zeros);
  }
};

/// Finds each query's nearest rows, by squared distance. A query or a row that starts with a NaN takes no part.
struct NearestPass {
  static constexpr auto name = "neighbors.nearest";

  Queries queries;
  Index length = 0;
  double magnitude = 0;  ///< No value on either side exceeds this magnitude.

  /// There are none, or one for each query. Rows beyond a query's ceiling may be left out.
  std::vector<double> ceilings{};

  double ceiling(Index query) const { return ceilings.empty() ? never : ceilings[query]; }

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(TopLists(queries.rows.rows, length, "nearest rows"));
  }
  Index work_per_value() const { return 4 + queries.rows.rows; }

  static void fields(auto& self, auto&& visit) {
    visit("queries", self.queries);
    visit("length", self.length);
    visit("magnitude", self.magnitude);
    visit("ceilings", self.ceilings);
  }
};

std::unique_ptr<Step> cpu_step(const CopyPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const NearestPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const CopyPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const NearestPass& pass, Shard& shard);

}  // namespace orefold::neighbors
