#pragma once

// A plan tells which cuboids a query reads, and which of its grouping sets are made from others.

#include "cube/snapshot.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// A scan computes the aggregates that share a FILTER and, if they are over an axis's values, their argument.
struct AggregateScan {
  /// A step makes the cuboid of one grouping set.
  struct Step {
    Mask set;
    std::optional<Mask> parent;          ///< The step is made from the result of this earlier step's set.
    std::vector<const Cuboid*> sources;  ///< Without a parent, it reads one cuboid of each segment.
  };

  sql::Expr filter = nullptr;
  sql::Expr distinct_of = nullptr;                 ///< It follows the keys in this scan's cuboids.
  std::vector<const sql::Aggregate*> quantiles{};  ///< A scan that has any computes nothing else.
  std::vector<int> kept{};
  std::vector<Step> steps{};
};

struct QueryPlan {
  std::vector<AggregateScan> scans;  ///< The first has no FILTER, and so has every group.
  std::vector<int> scan_of;          ///< This gives each aggregate's scan.
};

/// Throws an UnsupportedQuery if no cuboid has all that some part of the query needs.
QueryPlan plan_query(const Snapshot& snapshot, const sql::Query& query);

std::string describe(const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan);

/// Runs a plan. It throws a LimitError for a result of more than `max_bytes`, before that memory is taken.
Result execute(keyed::Workspace& workspace, const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan,
               Index max_bytes = INT64_MAX);

}  // namespace orefold::cube
