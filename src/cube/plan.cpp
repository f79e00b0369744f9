#include "cube/plan.hpp"

#include <map>
#include <sstream>

namespace orefold::cube {
namespace {

Mask axes_of(sql::Expr expression) {
  return expression != nullptr ? expression->axes : 0;
}

Mask axes_of(const sql::Query& query, Mask set) {
  Mask axes = 0;
  for (const int key : members_of(set)) axes |= query.keys[key]->axes;
  return axes;
}

/// Lists each grouping set once, with its smallest parent if it has one. Parents come first.
std::vector<AggregateScan::Step> order_sets(const Snapshot& snapshot, const sql::Query& query) {
  std::vector<double> members(snapshot.schema.axes.size(), 1);
  for (const SharedSegment& segment : snapshot.segments) {
    for (std::size_t axis = 0; axis < members.size(); ++axis) {
      members[axis] = std::max(members[axis], static_cast<double>(segment->dictionaries[axis]->size()));
    }
  }
  std::vector<Mask> sets = query.sets;
  std::ranges::sort(sets, std::greater{});
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  std::vector<AggregateScan::Step> steps;
  std::vector<double> sizes;
  for (const Mask set : sets) {
    std::optional<std::size_t> parent;
    for (std::size_t earlier = 0; earlier < steps.size(); ++earlier) {
      if (covers(steps[earlier].set, set) && (!parent || sizes[earlier] <= sizes[*parent])) parent = earlier;
    }
    steps.push_back({set, parent ? std::optional(steps[*parent].set) : std::nullopt, {}});
    double& size = sizes.emplace_back(1);
    for (const int axis : members_of(axes_of(query, set))) size *= members[axis];
  }
  return steps;
}

std::string in_brackets(std::span<const std::string> names) {
  std::string text;
  for (const std::string& name : names) text += (text.empty() ? "" : ", ") + name;
  return "(" + text + ")";
}

std::string describe_set(const sql::Query& query, Mask set) {
  std::vector<std::string> names;
  for (const int key : members_of(set)) names.push_back(query.keys[key]->location.excerpt());
  return in_brackets(names);
}

void describe_sources(std::ostream& text, const Schema& schema, std::span<const Cuboid* const> sources) {
  std::map<Mask, std::pair<Index, Index>> totals;
  for (const Cuboid* source : sources) {
    totals[source->axes].first += source->cells();
    ++totals[source->axes].second;
  }
  for (const auto& [axes, total] : totals) {
    text << "    reads " << (covers(axes, schema.all_dimensions()) ? "the base " : "the roll-up ")
         << in_brackets(schema.names_of(axes)) << ": " << total.first << " cells in " << total.second
         << (total.second == 1 ? " segment\n" : " segments\n");
  }
}

}  // namespace

QueryPlan plan_query(const Snapshot& snapshot, const sql::Query& query) {
  QueryPlan plan{{AggregateScan{}}, {}};
  for (const auto& [function, measure, distinct_of, filter] : query.aggregates) {
    const auto serves = [&, distinct_of = distinct_of, filter = filter](const AggregateScan& scan) {
      return scan.filter == filter && scan.distinct_of == distinct_of;
    };
    auto scan = std::ranges::find_if(plan.scans, serves);
    if (scan == plan.scans.end()) scan = plan.scans.insert(scan, {filter, distinct_of});
    plan.scan_of.push_back(static_cast<int>(scan - plan.scans.begin()));
    scan->kept.resize(snapshot.schema.measures.size());
    if (measure >= 0) scan->kept[measure] |= needs_of(function);
  }
  const std::vector<AggregateScan::Step> steps = order_sets(snapshot, query);
  for (AggregateScan& scan : plan.scans) {
    scan.kept.resize(snapshot.schema.measures.size());
    scan.steps = steps;
    for (AggregateScan::Step& step : scan.steps) {
      if (step.parent) continue;
      const Mask axes =
          axes_of(query, step.set) | axes_of(query.where) | axes_of(scan.filter) | axes_of(scan.distinct_of);
      for (const SharedSegment& segment : snapshot.segments)
        step.sources.push_back(&segment->covering(axes, scan.distinct_of == nullptr));
    }
  }
  return plan;
}

std::string describe(const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan) {
  std::ostringstream text;
  for (const AggregateScan& scan : plan.scans) {
    text << (scan.distinct_of != nullptr ? "Distinct values of " + scan.distinct_of->location.excerpt() : "Aggregates");
    if (query.where != nullptr) text << ", where " << query.where->location.excerpt();
    if (scan.filter != nullptr) text << ", filtered by " << scan.filter->location.excerpt();
    text << '\n';
    for (const auto& [set, parent, sources] : scan.steps) {
      text << "  by " << describe_set(query, set) << (parent ? ", from " + describe_set(query, *parent) : "") << '\n';
      describe_sources(text, snapshot.schema, sources);
    }
  }
  return text.str();
}

}  // namespace orefold::cube
