#pragma once

#include "cube/lookups.hpp"
#include "cube/result.hpp"

namespace orefold::cube {

/// Holds what a query's scans gave for one set of its keys.
struct GroupingSet {
  Mask keys;
  std::vector<const Cuboid*> scans;  ///< The first has every group.
  std::span<const int> scan_of;      ///< This gives each aggregate's scan.
};

/// Evaluates the aggregates, HAVING and the outputs for each group, on the host's threads.
void add_rows(keyed::Workspace& workspace, Lookups& lookups, const Schema& schema, const sql::Query& query,
              const GroupingSet& set, ResultBuilder& result);

}  // namespace orefold::cube
