#pragma once

// This file declares the passes of a search for neighbours. Their steps are in cpu_steps.cpp, cuda_steps.cu and
// cuda_scans.cu.

#include <memory>

#include "engine/shard.hpp"
#include "kernels/measure.hpp"
#include "reduce/row_lists.hpp"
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

/// A batch of queries, and how to compare them with rows. A query or a row that starts with a NaN takes no part.
struct Comparison {
  Queries queries;
  Measure measure;
  double magnitude = 0;  ///< No value on either side exceeds this magnitude.

  static void fields(auto& self, auto&& visit) {
    visit("queries", self.queries);
    visit("measure", self.measure);
    visit("magnitude", self.magnitude);
  }
};

/// Finds each query's nearest rows, with their keys.
struct NearestPass {
  static constexpr auto name = "neighbors.nearest";
  static constexpr auto layouts = dense_or_sparse;

  Comparison comparison;
  Index length = 0;

  /// There are none, or one for each query. Rows beyond a query's ceiling may be left out.
  std::vector<double> ceilings{};

  double ceiling(Index query) const { return ceilings.empty() ? never : ceilings[query]; }

  Index count() const { return comparison.queries.rows.rows; }

  Reduction reduction(Index /*columns*/) const { return Reduction::of(TopLists(count(), length, "nearest rows")); }
  Index work_per_value() const { return 4 + count(); }

  static void fields(auto& self, auto&& visit) {
    visit("comparison", self.comparison);
    visit("length", self.length);
    visit("ceilings", self.ceilings);
  }
};

/// Finds the rows whose keys with each query are at most a ceiling, and maybe a few others.
struct RadiusPass {
  static constexpr auto name = "neighbors.radius";
  static constexpr auto layouts = dense_or_sparse;

  Comparison comparison;
  double ceiling = 0;

  Index count() const { return comparison.queries.rows.rows; }
  RowLists lists() const { return {count(), "the rows within the radius"}; }

  Reduction reduction(Index /*columns*/) const { return Reduction::of(lists()); }
  Index work_per_value() const { return 4 + count(); }

  static void fields(auto& self, auto&& visit) {
    visit("comparison", self.comparison);
    visit("ceiling", self.ceiling);
  }
};

std::unique_ptr<Step> cpu_step(const CopyPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const NearestPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const RadiusPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const CopyPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const NearestPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const RadiusPass& pass, Shard& shard);

}  // namespace orefold::neighbors
