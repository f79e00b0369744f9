#pragma once

// Turns expressions over dimensions into tables, so that a cell costs one lookup however involved they are.

#include "cube/snapshot.hpp"
#include "cube/sql/expression.hpp"

namespace orefold::cube {

/// The values that an expression takes, in order, with NULL last.
struct Key {
  Index size() const { return dictionary != nullptr ? dictionary->size() : std::ssize(values); }
  Value operator[](Index code) const { return dictionary != nullptr ? dictionary->member(*axis, code) : values[code]; }

  const Axis* axis = nullptr;  ///< These two are for an axis as it is.
  const Dictionary* dictionary = nullptr;
  std::vector<Value> values;
  std::vector<Integer> codes;  ///< For each combination of the members of its axes.
};

/// It owns the tables of the lookups that it gives.
class Lookups {
 public:
  Lookups(Context& context, const Snapshot& snapshot) : context_(context), snapshot_(snapshot) {}

  const Key& key(sql::Expr expression);

  /// Gives each cell of a segment's cuboid its code in `key(expression)`.
  keyed::Lookup codes(sql::Expr expression, Index segment, const Cuboid& cuboid);

  /// Passes the cells for which the condition is true, or with `is_inverted` all the others.
  std::vector<keyed::Condition> filter(sql::Expr condition, Index segment, const Cuboid& cuboid,
                                       bool is_inverted = false);

 private:
  /// Whether all of some conditions have the value `truth`, or any has.
  struct Test {
    std::vector<sql::Expr> conditions;
    bool truth;
    bool needs_all;
    bool is_inverted;

    auto operator<=>(const Test&) const = default;
  };

  using UseCombination = std::function<void(Index combination, const Value* leaves, sql::WorkCounter& work)>;

  const Union& members(int axis) { return snapshot_.members(context_.budget(host), axis); }
  Index count_combinations(Mask axes, const sql::Where& where, Index bytes_each);
  void for_combinations(Mask axes, Index count, Index steps_each, const UseCombination& use);
  const std::vector<Integer>& table_of(const Test& test, Mask axes);
  keyed::Lookup lookup(const std::vector<Integer>& table, Mask axes, Index segment, const Cuboid& cuboid);
  void add_tests(const Test& test, Index segment, const Cuboid& cuboid, std::vector<keyed::Condition>& filter);

  Context& context_;
  const Snapshot& snapshot_;
  std::map<sql::Expr, Key> keys_;
  std::map<Test, std::vector<Integer>> tests_;
  std::map<std::pair<const void*, Index>, std::vector<Integer>> for_segments_;
  std::vector<Reservation> memory_;
};

}  // namespace orefold::cube
