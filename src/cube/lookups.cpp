#include "cube/lookups.hpp"

#include <ranges>

#include "core/message.hpp"
#include "cube/cancellation.hpp"
#include "cube/sql/parser.hpp"

namespace orefold::cube {
namespace {

using Action = keyed::Instruction::Action;
using sql::Op;

static_assert(sql::max_depth < keyed::max_flags, "each level of a condition may hold a flag");

constexpr double max_combinations = 1 << 24;
constexpr Index steps_per_range = 1 << 14;

}  // namespace

Lookups::Lookups(Context& context, const Snapshot& snapshot, std::span<const sql::MemberTable> tables)
    : context_(context), snapshot_(snapshot), tables_(tables) {
  for (const sql::MemberTable& table : tables) {
    if (!covers(snapshot.schema.all_dimensions(), table.axes) ||
        count_combinations(table.axes, {}, 0) != std::ssize(table.entries))
      throw InputError("A table does not fit the members of its dimensions.");
  }
}

Index Lookups::count_combinations(Mask axes, const sql::QueryLocation& location, Index bytes_each) {
  double count = 1;
  for (const int axis : members_of(axes)) count *= static_cast<double>(members(axis).all->size());
  if (std::popcount(axes) > 1 && count > max_combinations) {
    location.reject(message("This mixes ", listing(snapshot_.schema.names_of(axes)), ", whose members have more than ",
                            static_cast<Index>(max_combinations),
                            " combinations, which is the limit. Group by them apart."));
  }
  memory_.push_back(context_.budget(host).reserve(static_cast<Index>(count) * bytes_each, "an expression's values"));
  return static_cast<Index>(count);
}

/// A time has many members, and an expression of it alone often has few values.
std::optional<Runs> Lookups::runs_for(std::span<const sql::Expr> expressions, Mask axes) {
  if (!std::has_single_bit(axes)) return std::nullopt;
  const int axis = std::countr_zero(axes);
  return runs_of(expressions, snapshot_.schema.axes[axis], *members(axis).all);
}

/// Calls `use` on every combination of the axes' members in row-major order, or else on the first member of each run.
void Lookups::for_combinations(Mask axes, const std::optional<Runs>& runs, Index count, Index steps_each,
                               const UseCombination& use) {
  std::vector<std::pair<int, const Dictionary*>> last_first;
  for (const int axis : members_of(axes)) last_first.emplace(last_first.begin(), axis, members(axis).all.get());
  const Index length = divide_up(steps_per_range, steps_each);
  for_cancellable_ranges(context_, count, length, [&](Index first, Index last, sql::WorkCounter& work) {
    std::vector<Value> leaves(snapshot_.schema.axes.size() + tables_.size());
    std::vector<Index> codes(snapshot_.schema.axes.size());
    for (Index combination = first; combination < last; ++combination) {
      for (Index rest = runs ? (*runs)[combination] : combination; const auto& [axis, dictionary] : last_first) {
        codes[axis] = rest % dictionary->size();
        leaves[axis] = dictionary->member(snapshot_.schema.axes[axis], codes[axis]);
        rest /= dictionary->size();
      }
      for (std::size_t leaf = codes.size(); const sql::MemberTable& table : tables_) {
        Index position = 0;
        for (const auto& [axis, dictionary] : last_first | std::views::reverse)
          position = covers(table.axes, bit(axis)) ? position * dictionary->size() + codes[axis] : position;
        const bool has_entry = covers(axes, table.axes) && table.entries[position] >= 0;
        leaves[leaf++] = has_entry ? Value(Wide{table.entries[position]}) : Value();
      }
      use(combination, leaves.data(), work);
    }
  });
}

const GroupKey& Lookups::key(sql::Expr expression) {
  if (const auto found = keys_.find(expression); found != keys_.end()) return found->second;
  GroupKey& key = keys_[expression];
  if (expression->op == Op::axis) {
    key.axis = &snapshot_.schema.axes[expression->number];
    key.dictionary = members(expression->number).all.get();
    return key;
  }
  const Index count = count_combinations(expression->axes, expression->location, 2 * sizeof(Value) + 16);
  const std::optional<Runs> runs = runs_for({&expression, 1}, expression->axes);
  std::vector<Value> all(runs ? std::ssize(*runs) : count);
  for_combinations(expression->axes, runs, std::ssize(all), expression->size,
                   [&](Index combination, const Value* leaves, sql::WorkCounter& work) {
                     all[combination] = evaluate(*expression, leaves, work);
                   });
  const Kind kind = expression->type.kind;
  sql::WorkCounter sorting = polling_counter(context_);
  const auto order_of = [&](Index one, Index other) {
    sorting.add(kind == Kind::text && !all[one].is_null ? 1 + all[one].text.size() : 1);
    return compare(kind, all[one], all[other]);
  };
  // Neighbours are often equal, as the months of hours are, so only the first of each run is sorted.
  std::vector<Index> heads;
  for (Index next = 0; next < std::ssize(all); ++next) {
    if (next == 0 || order_of(next - 1, next) != 0) heads.push_back(next);
  }
  std::ranges::sort(heads, [&](Index one, Index other) { return order_of(one, other) < 0; });
  key.codes.assign(all.size(), -1);
  for (std::size_t rank = 0; rank < heads.size(); ++rank) {
    if (rank == 0 || order_of(heads[rank - 1], heads[rank]) != 0) key.values.push_back(all[heads[rank]]);
    key.codes[heads[rank]] = key.size() - 1;
  }
  for (std::size_t next = 1; next < all.size(); ++next) {
    if (key.codes[next] < 0) key.codes[next] = key.codes[next - 1];
  }
  if (runs) key.codes = repeated_over(*runs, key.codes, count);
  return key;
}

keyed::Lookup Lookups::codes(sql::Expr expression, Index segment, const Cuboid& cuboid) {
  if (expression->op != Op::axis) return lookup(key(expression).codes, expression->axes, segment, cuboid);
  const std::vector<Integer>& codes = members(expression->number).codes[segment];
  if (std::ssize(codes) == key(expression).size()) return cuboid.codes_of(expression->number);
  return {table_term(rank_in(cuboid.axes, expression->number), codes)};
}

/// Makes one segment's lookup from a table over the members of all segments.
keyed::Lookup Lookups::lookup(const std::vector<Integer>& table, Mask axes, Index segment, const Cuboid& cuboid) {
  if (axes == 0) return {{.values = {keyed::Column::constant(table.front())}}};
  const std::vector<int> numbers = members_of(axes);
  keyed::Lookup result;
  Index size = 1;
  for (std::size_t next = 0; next < numbers.size(); ++next) {
    const Index length = std::ssize(members(numbers[next]).codes[segment]);
    if (next > 0) result.outer.push_back({{rank_in(cuboid.axes, numbers[next - 1])}, length});
    size *= length;
  }
  std::vector<Integer>& own = for_segments_[{&table, segment}];
  if (size < std::ssize(table) && own.empty()) {
    memory_.push_back(context_.budget(host).reserve(8 * size, "an expression's values"));
    own = {0};
    for (const int axis : numbers) {
      const MergedDictionary& all = members(axis);
      for (const Integer outer : std::exchange(own, {})) {
        for (const Integer code : all.codes[segment]) own.push_back(outer * all.all->size() + code);
      }
    }
    for (Integer& entry : own) entry = table[entry];
  }
  result.term = table_term(rank_in(cuboid.axes, numbers.back()), size < std::ssize(table) ? own : table);
  return result;
}

const std::vector<Integer>& Lookups::table_of(const Predicate& test, Mask axes) {
  if (const auto found = tests_.find(test); found != tests_.end()) return found->second;
  const Index count = count_combinations(axes, test.conditions.front()->location, 8);
  const std::optional<Runs> runs = runs_for(test.conditions, axes);
  std::vector<Integer> table(runs ? std::ssize(*runs) : count);
  Index steps = 0;
  for (const sql::Expr condition : test.conditions) steps += condition->op == Op::in ? 16 : condition->size;
  for_combinations(
      axes, runs, std::ssize(table), steps, [&](Index combination, const Value* leaves, sql::WorkCounter& work) {
        const auto holds = [&](sql::Expr condition) {
          const Value value = evaluate(*condition, leaves, work);
          return !value.is_null && value.is_true() == test.truth;
        };
        const bool passes =
            test.needs_all ? std::ranges::all_of(test.conditions, holds) : std::ranges::any_of(test.conditions, holds);
        table[combination] = passes != test.is_inverted ? 1 : 0;
      });
  return tests_[test] = runs ? repeated_over(*runs, table, count) : std::move(table);
}

/// Appends a predicate to a filter. NOT moves down to the tests, where NULL can be told from false. Conditions on the
/// same axes share a table.
void Lookups::add_tests(const Predicate& test, Index segment, const Cuboid& cuboid,
                        std::vector<keyed::Condition>& filter) {
  const std::size_t start = filter.size();
  const auto join = [&](std::size_t before) {
    if (before > start)
      filter.push_back({test.needs_all != test.is_inverted ? Action::logical_and : Action::logical_or});
  };
  std::map<Mask, std::vector<sql::Expr>> by_axes;
  for (const sql::Expr condition : test.conditions) {
    const bool is_logic =
        condition->op == Op::logical_and || condition->op == Op::logical_or || condition->op == Op::logical_not;
    if (!is_logic || std::popcount(condition->axes) <= 1) {
      by_axes[condition->axes].push_back(condition);
      continue;
    }
    const std::size_t before = filter.size();
    const bool truth = test.truth != (condition->op == Op::logical_not);
    add_tests({condition->arguments, truth, (condition->op == Op::logical_and) == truth, test.is_inverted}, segment,
              cuboid, filter);
    join(before);
  }
  for (auto& [axes, conditions] : by_axes) {
    const std::vector<Integer>& table =
        table_of({std::move(conditions), test.truth, test.needs_all, test.is_inverted}, axes);
    filter.push_back({Action::test, lookup(table, axes, segment, cuboid)});
    join(filter.size() - 1);
  }
}

std::vector<keyed::Condition> Lookups::filter(sql::Expr condition, Index segment, const Cuboid& cuboid,
                                              bool is_inverted) {
  std::vector<keyed::Condition> filter;
  if (condition != nullptr) add_tests({{condition}, true, true, is_inverted}, segment, cuboid, filter);
  return filter;
}

}  // namespace orefold::cube
