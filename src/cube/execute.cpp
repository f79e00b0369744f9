// Runs a plan's scans as vector operators on the device.

#include "cube/lookups.hpp"
#include "cube/plan.hpp"
#include "cube/rows.hpp"

namespace orefold::cube {
namespace {

using sql::Expr;

/// A scan's result for each grouping set. Their axes are the query's keys.
using Groupings = std::map<Mask, Cuboid>;

class Scanner {
 public:
  Scanner(keyed::Workspace& workspace, Lookups& lookups, const sql::Query& query, const Scan& scan)
      : workspace_(workspace), lookups_(lookups), query_(query), scan_(scan), keys_(query.keys) {
    if (scan.of != nullptr) keys_.push_back(scan.of);
  }

  Groupings run() {
    const Mask value = scan_.of != nullptr ? bit(std::ssize(query_.keys)) : 0;
    Groupings groupings;
    for (const Scan::Step& step : scan_.steps) {
      const Mask keys = step.set | value;
      std::vector<Reading> readings;
      if (step.parent) readings.push_back(projection(groupings.at(*step.parent), keys));
      for (Index segment = 0; segment < std::ssize(step.sources); ++segment) {
        if (!step.sources[segment]->pieces.empty()) readings.push_back(read(*step.sources[segment], segment, keys));
      }
      groupings[step.set] = regroup(workspace_, target_of(keys), readings);
    }
    if (scan_.of == nullptr) return groupings;
    for (auto& [set, cuboid] : groupings) cuboid = summarise_values(cuboid, set);
    return groupings;
  }

 private:
  Target target_of(Mask keys) {
    Target target{keys};
    for (const int key : members_of(keys)) target.sizes.push_back(lookups_.key(keys_[key]).size());
    if (scan_.of == nullptr) target.kept = scan_.kept;
    return target;
  }

  Reading read(const Cuboid& source, Index segment, Mask keys) {
    Reading reading{&source, lookups_.filter(query_.where, segment, source)};
    std::ranges::move(lookups_.filter(scan_.filter, segment, source), std::back_inserter(reading.filter));
    if (query_.where != nullptr && scan_.filter != nullptr)
      reading.filter.push_back({keyed::Instruction::Action::both});
    for (const int key : members_of(keys)) reading.key.push_back(lookups_.codes(keys_[key], segment, source));
    return reading;
  }

  /// From the pairs of a group and a value, to each group's number of values and its least and greatest code.
  Cuboid summarise_values(const Cuboid& pairs, Mask set) {
    const Key& values = lookups_.key(scan_.of);
    const int column = std::popcount(set);
    keyed::Input input{pairs.pieces, {}, projection(pairs, set).key, {column}};
    std::vector<Integer> is_value;
    if (values.size() > 0 && values[values.size() - 1].is_null) {
      is_value.resize(values.size(), 1);
      is_value.back() = 0;
      input.filter.push_back({.lookup = {translated(column, is_value)}});
    }
    LaneList list;
    list.add({}, {.term = {.values = {keyed::Column::constant(1)}}});
    for (const Part part : {Part::min, Part::max}) list.add_extreme({0, part}, 0, keyed::absent, keyed::absent);
    return {set, list.ids, keyed::reduce_by_key(workspace_, {target_of(set).key(), list.lanes}, {&input, 1})};
  }

  keyed::Workspace& workspace_;
  Lookups& lookups_;
  const sql::Query& query_;
  const Scan& scan_;
  std::vector<Expr> keys_;
};

}  // namespace

Result execute(keyed::Workspace& workspace, const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan,
               Index max_bytes) {
  workspace.context().begin_stage("Querying", 1);
  Lookups lookups(workspace.context(), snapshot);
  std::vector<Groupings> scans;
  scans.reserve(plan.scans.size());
  for (const Scan& scan : plan.scans) scans.push_back(Scanner(workspace, lookups, query, scan).run());
  workspace.move_to(host);
  ResultBuilder result(workspace.context(), query, max_bytes);
  for (const Mask set : query.sets) {
    GroupingSet grouped{set, {}, plan.scan_of};
    for (const Groupings& groupings : scans) grouped.scans.push_back(&groupings.at(set));
    add_rows(workspace, lookups, snapshot.schema, query, grouped, result);
  }
  return result.finish();
}

}  // namespace orefold::cube
