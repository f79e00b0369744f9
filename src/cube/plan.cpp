#include "cube/plan.hpp"

#include <map>
#include <sstream>

#include "core/message.hpp"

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
  std::map<std::pair<Mask, Coarsening>, std::pair<Index, Index>> totals;
  for (const Cuboid* source : sources) {
    if (source->pieces.empty()) continue;
    auto& [cells, segments] = totals[{source->axes, source->coarsening}];
    cells += source->cells();
    ++segments;
  }
  for (const auto& [kind, total] : totals) {
    const auto& [axes, coarsening] = kind;
    std::vector<std::string> names = declarations_of(schema, axes, coarsening);
    if (axes >> schema.dimensions != 0) names.push_back(schema.names_of(axes).back());
    const bool is_base = std::ranges::count(schema.bases, axes) > 0 && coarsening.grain == Grain::none;
    text << "    reads " << (is_base ? "the base " : "the roll-up ") << in_brackets(names) << ": " << total.first
         << " cells in " << total.second << (total.second == 1 ? " segment\n" : " segments\n");
  }
}

void require_cuboid(const Schema& schema, Mask axes) {
  if (schema.has_cuboid_for(axes)) return;
  const std::string values =
      axes >> schema.dimensions != 0 ? message(" with the values of '", schema.names_of(axes).back(), "'") : "";
  throw sql::UnsupportedQuery(
      message("The cube keeps no cuboid that has ", listing(schema.declarations_of(axes)), " together", values, "."),
      0);
}

/// Returns each segment's smallest cuboid that determines these expressions, of which some may be null.
std::vector<const Cuboid*> sources_for(const Snapshot& snapshot, std::span<const sql::Expr> read) {
  Mask axes = 0;
  for (const sql::Expr expression : read) axes |= axes_of(expression);
  require_cuboid(snapshot.schema, axes);
  std::map<Coarsening, bool> known;
  const auto suffices = [&](const Coarsening& coarsening) {
    const auto holds = [&](sql::Expr each) {
      return is_determined_by(snapshot.schema, each, coarsening.axis, coarsening.grain);
    };
    if (!known.contains(coarsening)) known[coarsening] = std::ranges::all_of(read, holds);
    return known[coarsening];
  };
  std::vector<const Cuboid*> sources;
  sources.reserve(snapshot.segments.size());
  for (const SharedSegment& segment : snapshot.segments)
    sources.push_back(&segment->covering(snapshot.schema, axes, suffices));
  return sources;
}

}  // namespace

QueryPlan plan_query(const Snapshot& snapshot, const sql::Query& query) {
  QueryPlan plan{{AggregateScan{}}, {}};
  const Schema& schema = snapshot.schema;
  for (const sql::Aggregate& aggregate : query.aggregates) {
    const auto serves = [&](const AggregateScan& scan) {
      return scan.filter == aggregate.filter && scan.distinct_of == aggregate.distinct_of &&
             scan.quantiles.empty() != is_quantile(aggregate.function);
    };
    auto scan = std::ranges::find_if(plan.scans, serves);
    if (scan == plan.scans.end()) scan = plan.scans.insert(scan, {aggregate.filter, aggregate.distinct_of});
    plan.scan_of.push_back(static_cast<int>(scan - plan.scans.begin()));
    scan->kept.resize(schema.measures.size());
    for (const int measure : {aggregate.measure, aggregate.partner}) {
      if (measure >= 0) scan->kept[measure] |= needs_of(aggregate.function);
    }
    if (is_quantile(aggregate.function)) scan->quantiles.push_back(&aggregate);
  }
  const std::vector<AggregateScan::Step> steps = order_sets(snapshot, query);
  for (AggregateScan& scan : plan.scans) {
    scan.kept.resize(schema.measures.size());
    scan.steps = steps;
    for (AggregateScan::Step& step : scan.steps) {
      if (!scan.quantiles.empty()) step.parent.reset();  // A parent keeps only its own groups' quantiles.
      if (step.parent) continue;
      std::vector<sql::Expr> read{query.where, scan.filter, scan.distinct_of};
      for (const int key : members_of(step.set)) read.push_back(query.keys[key]);
      step.sources = sources_for(snapshot, read);
    }
  }
  return plan;
}

std::string describe(const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan) {
  std::ostringstream text;
  for (const AggregateScan& scan : plan.scans) {
    const std::string kind = scan.quantiles.empty() ? "Distinct values of " : "Quantiles of ";
    text << (scan.distinct_of != nullptr ? kind + scan.distinct_of->location.excerpt() : "Aggregates");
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
