// Runs a plan: its scans as vector operators on the device, and then the grouped rows on the host.

#include "cube/lookups.hpp"
#include "cube/plan.hpp"
#include "cube/result.hpp"
#include "cube/statistics.hpp"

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

/// Makes the rows of one grouping set, by walking through the scans' results side by side.
class RowMaker {
 public:
  RowMaker(keyed::Workspace& workspace, Lookups& lookups, const Schema& schema, const sql::Query& query,
           const QueryPlan& plan, std::span<const Groupings> scans, Mask set)
      : query_(query), slots_(query.keys.size() + 1 + query.aggregates.size()), row_(query.outputs.size()) {
    slots_[query.keys.size()] = Value(Wide{set});
    for (const int key : members_of(set)) keys_.emplace_back(key, &lookups.key(query.keys[key]));
    for (const Groupings& groupings : scans) cursors_.emplace_back(workspace, groupings.at(set));
    for (std::size_t number = 0; const auto& [function, measure, of, filter] : query.aggregates) {
      const int scan = plan.scan_of[number++];
      const Type type = measure >= 0 ? schema.measures[measure].type : Type{Kind::integer};
      const bool gives_code = of != nullptr && function != Function::count;
      aggregates_.push_back({{scans[scan].at(set), function, of != nullptr ? 0 : measure, type},
                             scan,
                             gives_code ? &lookups.key(of) : nullptr,
                             function == Function::count ? Value(Wide{0}) : Value()});
    }
    has_group_.resize(scans.size());
  }

  void run(ResultBuilder& result) {
    Cursor& groups = cursors_.front();
    if (groups.has_ended() && keys_.empty()) emit(result);  // A total has its row even if nothing matches.
    while (!groups.has_ended() && result.wants_more()) {
      for (int column = 0; const auto& [slot, key] : keys_) slots_[slot] = (*key)[groups[column++]];
      for (std::size_t scan = 0; scan < cursors_.size(); ++scan)
        has_group_[scan] = scan == 0 || is_at_group(cursors_[scan]);
      emit(result);
      for (std::size_t scan = 0; scan < cursors_.size(); ++scan) {
        if (has_group_[scan] != 0) cursors_[scan].advance();
      }
    }
  }

 private:
  struct Source {
    Statistic statistic;
    int scan;
    const Key* members;  // If the statistic is a code.
    Value if_empty;
  };

  bool is_at_group(const Cursor& cursor) const {
    if (cursor.has_ended()) return false;
    for (int column = 0; column < std::ssize(keys_); ++column) {
      if (cursor[column] != cursors_.front()[column]) return false;
    }
    return true;
  }

  void emit(ResultBuilder& result) {
    Value* slot = &slots_[query_.keys.size()];
    for (const auto& [statistic, scan, members, if_empty] : aggregates_) {
      *++slot = has_group_[scan] != 0 ? statistic.of(cursors_[scan]) : if_empty;
      if (members != nullptr && !slot->is_null) *slot = (*members)[static_cast<Index>(slot->exact)];
    }
    if (query_.having != nullptr && !evaluate(*query_.having, slots_.data()).is_true()) return;
    for (std::size_t column = 0; const Expr output : query_.outputs) {
      row_[column++] = output->op == sql::Op::slot ? slots_[output->number] : evaluate(*output, slots_.data());
    }
    result.add(row_);
  }

  const sql::Query& query_;
  std::vector<std::pair<int, const Key*>> keys_;
  std::vector<Cursor> cursors_;
  std::vector<std::uint8_t> has_group_;
  std::vector<Source> aggregates_;
  std::vector<Value> slots_;
  std::vector<Value> row_;
};

}  // namespace

Result execute(keyed::Workspace& workspace, const Snapshot& snapshot, const sql::Query& query, const QueryPlan& plan) {
  workspace.context().begin_stage("Querying", 1);
  Lookups lookups(workspace.context(), snapshot);
  std::vector<Groupings> scans;
  scans.reserve(plan.scans.size());
  for (const Scan& scan : plan.scans) scans.push_back(Scanner(workspace, lookups, query, scan).run());
  workspace.move_to(host);
  ResultBuilder result(workspace.context(), query);
  for (const Mask set : query.sets) RowMaker(workspace, lookups, snapshot.schema, query, plan, scans, set).run(result);
  return result.finish();
}

}  // namespace orefold::cube
