#include "cube/rows.hpp"

#include <variant>

#include "cube/cancellation.hpp"
#include "cube/quantiles.hpp"
#include "cube/statistics.hpp"
#include "orefold/error.hpp"

namespace orefold::cube {
namespace {

constexpr Index most_window_groups = 60'000;  // A power of two would put its columns in the same cache sets.
constexpr Index most_window_values = 2'000'000;
constexpr Index most_task_groups = 1024;
constexpr Index most_task_values = 32'768;

/// Turns groups into rows. Threads may share it.
class RowEvaluator {
 public:
  RowEvaluator(Lookups& lookups, const Schema& schema, const sql::Query& query, const GroupingSet& set)
      : query_(query), set_(set.keys) {
    for (const int key : members_of(set.keys)) keys_.emplace_back(key, &lookups.key(query.keys[key]));
    std::vector<int> earlier(set.scans.size());  // It counts the aggregates that each scan has given.
    for (std::size_t number = 0; const sql::Aggregate& aggregate : query.aggregates) {
      const auto& [function, measure, distinct_of, filter, partner, fraction] = aggregate;
      const int scan = set.scan_of[number++];
      const Cuboid& cells = *set.scans[scan];
      if (is_quantile(function)) {
        aggregates_.push_back({QuantileFinaliser(cells, aggregate, earlier[scan]++, lookups.key(distinct_of)), scan});
      } else if (takes_pair(function)) {
        aggregates_.push_back({PairFinaliser(cells, schema, function, measure, partner), scan});
      } else {
        const Type type = measure >= 0 ? schema.measures[measure].type : Type{Kind::integer};
        const bool gives_code = distinct_of != nullptr && function != AggregateFunction::count;
        aggregates_.push_back({AggregateFinaliser(cells, function, distinct_of != nullptr ? 0 : measure, type), scan,
                               gives_code ? &lookups.key(distinct_of) : nullptr});
      }
    }
  }

  /// Evaluates a range of groups. `windows` has each scan's cell for group 0.
  ResultRows make(std::span<const Cell> windows, Index first, Index last, sql::WorkCounter& work) const {
    ResultRows rows(query_);
    for (ResultColumn& column : rows.columns) column.reserve(last - first);
    std::vector<Value> slots(query_.first_code_slot() + query_.keys.size());
    slots[query_.keys.size()] = Value(Wide{set_});
    std::vector<Value> row(query_.outputs.size());
    try {
      for (Index group = first; group < last; ++group) {
        fill_slots(windows, group, slots);
        if (query_.having != nullptr && !evaluate(*query_.having, slots.data(), work).is_true()) continue;
        for (std::size_t column = 0; const sql::Expr output : query_.outputs) {
          row[column++] = output->op == sql::Op::slot ? slots[output->number] : evaluate(*output, slots.data(), work);
        }
        rows.push_back(row);
      }
    } catch (const InputError&) {
      rows.failure = std::current_exception();
    }
    return rows;
  }

 private:
  /// Tells how one aggregate is read from its scan's cells.
  struct AggregateSource {
    std::variant<AggregateFinaliser, PairFinaliser, QuantileFinaliser> finaliser;
    int scan;
    const GroupKey* members = nullptr;  // It is set if the aggregate's value is a code.
  };

  void fill_slots(std::span<const Cell> windows, Index group, std::vector<Value>& slots) const {
    const auto cell_in = [&](int scan) { return Cell{windows[scan].first + group, windows[scan].stride}; };
    for (int column = 0; const auto& [slot, key] : keys_) {
      const Integer code = cell_in(0)[column++];
      slots[slot] = (*key)[code];
      slots[query_.first_code_slot() + slot] = slots[slot].is_null ? Value() : Value(Wide{code});
    }
    Value* slot = &slots[query_.keys.size()];
    for (const auto& [finaliser, scan, members] : aggregates_) {
      *++slot = std::visit([cell = cell_in(scan)](const auto& own) { return own.of(cell); }, finaliser);
      if (members != nullptr && !slot->is_null) *slot = (*members)[static_cast<Index>(slot->exact)];
    }
  }

  const sql::Query& query_;
  Mask set_;
  std::vector<std::pair<int, const GroupKey*>> keys_;
  std::vector<AggregateSource> aggregates_;
};

/// Walks a scan that may lack some groups, and aligns its cells with those of the first scan.
class AlignedCursor {
 public:
  AlignedCursor(keyed::Workspace& workspace, const Cuboid& cuboid, Index most_groups)
      : cursor_(workspace, cuboid, most_groups),
        window_(workspace.context().budget(host).allocate(8 * most_groups * cuboid.columns(), "cells")) {}

  /// Returns the cells for `count` groups. A missing group gets zeros, which is a count of none.
  Cell align(Cell groups, Index count, int keys) {
    auto* const out = window_.data<Integer>();
    std::fill_n(out, count * cursor_.columns(), 0);
    for (Index group = 0; group < count && !cursor_.has_ended(); ++group, ++groups.first) {
      const Cell own = cursor_.current();
      int key = 0;
      while (key < keys && own[key] == groups[key]) ++key;
      if (key < keys) continue;
      for (int column = keys; column < cursor_.columns(); ++column) out[column * count + group] = own[column];
      cursor_.advance(1);
    }
    return {out, count};
  }

 private:
  Cursor cursor_;
  Buffer window_;
};

Index window_groups(const keyed::Workspace& workspace, const sql::Query& query, const GroupingSet& set) {
  Index values = 2 * std::ssize(query.outputs);
  for (const Cuboid* scan : set.scans) values += Index{2} * scan->columns();
  const Index affordable = workspace.work_bytes() / 8 / (8 * values);
  const Index most_groups = std::min(most_window_groups, most_window_values / std::ssize(query.outputs));
  return std::max<Index>(std::min({affordable, most_groups, set.scans.front()->cells()}), 1);
}

}  // namespace

void add_rows(keyed::Workspace& workspace, Lookups& lookups, const Schema& schema, const sql::Query& query,
              const GroupingSet& set, ResultBuilder& result) {
  const RowEvaluator evaluator(lookups, schema, query, set);
  if (set.keys == 0 && set.scans.front()->pieces.empty()) {  // A total has its row even if nothing matches.
    const Integer zero = 0;
    sql::WorkCounter work = polling_counter(workspace.context());
    const ResultRows total = evaluator.make(std::vector(set.scans.size(), Cell{&zero, 0}), 0, 1, work);
    return result.add({&total, 1});
  }
  const Index most_groups = window_groups(workspace, query, set);
  const Index task_groups = std::min(most_task_groups, most_task_values / std::ssize(query.outputs));
  result.expect(set.scans.front()->cells());
  Cursor groups(workspace, *set.scans.front(), most_groups);
  std::vector<AlignedCursor> aligned;
  for (const Cuboid* scan : std::span(set.scans).subspan(1)) aligned.emplace_back(workspace, *scan, most_groups);

  for (; !groups.has_ended() && result.wants_more(); groups.advance(groups.left())) {
    const Index count = groups.left();
    std::vector windows{groups.current()};
    for (AlignedCursor& cursor : aligned) windows.push_back(cursor.align(windows[0], count, std::popcount(set.keys)));
    std::vector<ResultRows> parts(divide_up(count, task_groups));
    for_cancellable_ranges(workspace.context(), count, task_groups,
                           [&](Index first, Index last, sql::WorkCounter& work) {
                             parts[first / task_groups] = evaluator.make(windows, first, last, work);
                           });
    result.add(parts);
  }
}

}  // namespace orefold::cube
