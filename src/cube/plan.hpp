#pragma once

// Which cuboids a query reads, and which of its groupings come from others.

#include "cube/snapshot.hpp"
#include "cube/sql/query.hpp"

namespace orefold::cube {

/// The aggregates that share a FILTER and, if they are over distinct values, their argument.
struct Scan {
  struct Step {
    Mask set;
    std::optional<Mask> parent;          ///< An earlier step's set, from whose result this is made.
    std::vector<const Cuboid*> sources;  ///< Otherwise, one for each segment.
  };

  sql::Expr filter = nullptr;
  sql::Expr of = nullptr;  ///< It follows the keys in this scan's cuboids.
  std::vector<int> kept{};
  std::vector<Step> steps{};
};

struct QueryPlan {
  std::vector<Scan> scans;   ///< The first has no FILTER, and so every group.
  std::vector<int> scan_of;  ///< For each aggregate.
};

QueryPlan plan_query(const Snapshot& snapshot, const sql::Query& query);

std::string describe(const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan);

/// It throws a LimitError for a result of more than `max_bytes`, before that memory is taken.
Result execute(keyed::Workspace& workspace, const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan,
               Index max_bytes = INT64_MAX);

}  // namespace orefold::cube
