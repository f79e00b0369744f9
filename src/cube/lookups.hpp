#pragma once

// Turns expressions over dimensions into tables, so that a cell costs one lookup however involved they are.

#include "cube/member_runs.hpp"
#include "cube/snapshot.hpp"
#include "cube/sql/expression.hpp"

namespace orefold::cube {

/// Holds the values that a GROUP BY expression takes, in order, with NULL last.
struct GroupKey {
  Index size() const { return dictionary != nullptr ? dictionary->size() : std::ssize(values); }
  Value operator[](Index code) const { return dictionary != nullptr ? dictionary->member(*axis, code) : values[code]; }

  /// Returns the number of values that are not NULL.
  Index null_code() const { return size() > 0 && (*this)[size() - 1].is_null ? size() - 1 : size(); }

  const Axis* axis = nullptr;  ///< These two are set if the expression is just an axis.
  const Dictionary* dictionary = nullptr;
  std::vector<Value> values;
  std::vector<Integer> codes;  ///< Each combination of the members of its axes has one.
};

/// Evaluates expressions on the members of dictionaries, and owns the tables of the lookups that it returns.
class Lookups {
 public:
  Lookups(Context& context, const Snapshot& snapshot, std::span<const sql::MemberTable> tables = {});

  const GroupKey& key(sql::Expr expression);

  /// Returns a lookup that gives each cell of a segment's cuboid its code in `key(expression)`.
  keyed::Lookup codes(sql::Expr expression, Index segment, const Cuboid& cuboid);

  /// Returns a filter that passes the cells for which the condition is true, or with `is_inverted` all the others.
  std::vector<keyed::Condition> filter(sql::Expr condition, Index segment, const Cuboid& cuboid,
                                       bool is_inverted = false);

 private:
  /// A predicate tests whether all of some conditions have the value `truth`, or whether any has.
  struct Predicate {
    std::vector<sql::Expr> conditions;
    bool truth;
    bool needs_all;
    bool is_inverted;

    auto operator<=>(const Predicate&) const = default;
  };

  using UseCombination = std::function<void(Index combination, const Value* leaves, sql::WorkCounter& work)>;

  const MergedDictionary& members(int axis) { return snapshot_.members(context_.budget(host), axis); }
  Index count_combinations(Mask axes, const sql::QueryLocation& location, Index bytes_each);
  std::optional<Runs> runs_for(std::span<const sql::Expr> expressions, Mask axes);
  void for_combinations(Mask axes, const std::optional<Runs>& runs, Index count, Index steps_each,
                        const UseCombination& use);
  const std::vector<Integer>& table_of(const Predicate& test, Mask axes);
  keyed::Lookup lookup(const std::vector<Integer>& table, Mask axes, Index segment, const Cuboid& cuboid);
  void add_tests(const Predicate& test, Index segment, const Cuboid& cuboid, std::vector<keyed::Condition>& filter);

  Context& context_;
  const Snapshot& snapshot_;
  std::span<const sql::MemberTable> tables_;
  std::map<sql::Expr, GroupKey> keys_;
  std::map<Predicate, std::vector<Integer>> tests_;
  std::map<std::pair<const void*, Index>, std::vector<Integer>> for_segments_;
  std::vector<Reservation> memory_;
};

}  // namespace orefold::cube
