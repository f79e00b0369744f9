// Runs a plan's scans as vector operators on the device.

#include <deque>

#include "cube/lookups.hpp"
#include "cube/plan.hpp"
#include "cube/quantiles.hpp"
#include "cube/rows.hpp"

namespace orefold::cube {
namespace {

using sql::Expr;

/// Holds a scan's result for each grouping set. The axes of these cuboids are the query's keys.
using CuboidsBySet = std::map<Mask, Cuboid>;

/// Computes one scan's cuboid for each grouping set. It must outlive them.
class ScanExecutor {
 public:
  ScanExecutor(keyed::Workspace& workspace, Lookups& lookups, const sql::Query& query, const AggregateScan& scan)
      : workspace_(workspace), lookups_(lookups), query_(query), scan_(scan), keys_(query.keys) {
    if (scan.distinct_of != nullptr) keys_.push_back(scan.distinct_of);
  }

  CuboidsBySet run() {
    const Mask value = scan_.distinct_of != nullptr ? bit(std::ssize(query_.keys)) : 0;
    CuboidsBySet groupings;
    CuboidsBySet summaries;
    for (const AggregateScan::Step& step : scan_.steps) {
      const Mask keys = step.set | value;
      std::vector<CuboidView> views;
      if (step.parent) views.push_back(projection(groupings.at(*step.parent), keys));
      for (Index segment = 0; segment < std::ssize(step.sources); ++segment) {
        if (!step.sources[segment]->pieces.empty()) views.push_back(read(*step.sources[segment], segment, keys));
      }
      if (std::optional<Cuboid> counted = counted_in_bitmap(step.set, keys, views)) {
        summaries[step.set] = *std::move(counted);
        continue;
      }
      if (scan_.quantiles.empty()) {
        groupings[step.set] = regroup(workspace_, target_of(keys), views);
        continue;
      }
      const Index values = lookups_.key(scan_.distinct_of).null_code();
      groupings[step.set] =
          selections_.emplace_back(workspace_, target_of(keys), views, values, scan_.quantiles).cuboid();
    }
    if (scan_.distinct_of == nullptr || !scan_.quantiles.empty()) return groupings;
    for (const auto& [set, pairs] : groupings) summaries[set] = summarise_values(pairs, set);
    return summaries;
  }

 private:
  CuboidSpec target_of(Mask keys) {
    CuboidSpec target{keys};
    for (const int key : members_of(keys)) target.sizes.push_back(lookups_.key(keys_[key]).size());
    if (scan_.distinct_of == nullptr || !scan_.quantiles.empty()) target.kept = scan_.kept;
    return target;
  }

  CuboidView read(const Cuboid& source, Index segment, Mask keys) {
    CuboidView view{&source, lookups_.filter(query_.where, segment, source)};
    std::ranges::move(lookups_.filter(scan_.filter, segment, source), std::back_inserter(view.filter));
    if (query_.where != nullptr && scan_.filter != nullptr)
      view.filter.push_back({keyed::Instruction::Action::logical_and});
    for (const int key : members_of(keys)) view.key.push_back(lookups_.codes(keys_[key], segment, source));
    return view;
  }

  /// Gives what `summarise_values` would, without the pairs. So it does not serve a set from which others are made.
  std::optional<Cuboid> counted_in_bitmap(Mask set, Mask keys, std::span<const CuboidView> views) {
    const auto is_child = [&](const AggregateScan::Step& step) { return step.parent == set; };
    if (scan_.distinct_of == nullptr || !scan_.quantiles.empty() || std::ranges::any_of(scan_.steps, is_child))
      return std::nullopt;
    std::vector<keyed::ReduceInput> inputs;
    inputs.reserve(views.size());
    for (const auto& [cuboid, filter, key] : views) inputs.push_back({cuboid->pieces, filter, key});
    std::optional<keyed::Pieces> pieces = keyed::count_distinct_in_bitmap(
        workspace_, target_of(keys).key(), lookups_.key(scan_.distinct_of).null_code(), inputs);
    if (!pieces) return std::nullopt;
    return Cuboid{set, {{}, {0, AggregatePart::min}, {0, AggregatePart::max}}, *std::move(pieces)};
  }

  /// Reduces (group, value) pairs to each group's number of values and its least and greatest code.
  Cuboid summarise_values(const Cuboid& pairs, Mask set) {
    const GroupKey& values = lookups_.key(scan_.distinct_of);
    const int column = std::popcount(set);
    keyed::ReduceInput input{pairs.pieces, {}, projection(pairs, set).key, {column}};
    std::vector<Integer> is_value;
    if (values.null_code() < values.size()) {
      is_value.resize(values.size(), 1);
      is_value.back() = 0;
      input.filter.push_back({.lookup = {table_term(column, is_value)}});
    }
    LaneList list;
    list.add({}, {.term = {.values = {keyed::Column::constant(1)}}});
    for (const AggregatePart part : {AggregatePart::min, AggregatePart::max})
      list.add_extreme({0, part}, 0, keyed::absent, keyed::absent);
    return {set, list.ids, keyed::reduce_by_key(workspace_, {target_of(set).key(), list.lanes}, {&input, 1})};
  }

  keyed::Workspace& workspace_;
  Lookups& lookups_;
  const sql::Query& query_;
  const AggregateScan& scan_;
  std::vector<Expr> keys_;
  std::deque<QuantileSelection> selections_;  // The cuboids of quantiles are views of these.
};

}  // namespace

Result execute(keyed::Workspace& workspace, const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan,
               Index max_bytes) {
  workspace.context().begin_stage("Querying", 1);
  Lookups lookups(workspace.context(), snapshot, query.tables);
  std::deque<ScanExecutor> executors;
  std::vector<CuboidsBySet> scans;
  scans.reserve(plan.scans.size());
  for (const AggregateScan& scan : plan.scans)
    scans.push_back(executors.emplace_back(workspace, lookups, query, scan).run());
  workspace.move_to(host);
  ResultBuilder result(workspace.context(), query, max_bytes);
  for (const Mask set : query.sets) {
    GroupingSet grouped{set, {}, plan.scan_of};
    for (const CuboidsBySet& groupings : scans) grouped.scans.push_back(&groupings.at(set));
    add_rows(workspace, lookups, snapshot.schema, query, grouped, result);
  }
  return result.finish();
}

}  // namespace orefold::cube
