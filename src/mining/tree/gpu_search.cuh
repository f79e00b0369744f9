#pragma once

#include "mining/tree/contest.hpp"
#include "mining/tree/gpu_lists.cuh"

namespace orefold::tree {

/// What a node's costs depend on.
struct GpuJudge {
  Label one;  ///< The node's two classes if Gini's impurity has only those to judge, and otherwise -1.
  Label other;
};

/// A node's first split on numbers that costs little enough.
struct Finding {
  double cost = impossible;
  double low = 0;  ///< The values on either side.
  double high = 0;
  std::int32_t column = 0;
  bool missing_goes_left = false;
  bool has_missing = false;
};

/// The categories of each node in each categorical column. A record has a code, or -1 for missing values, and the
/// totals of the entries before that code's.
struct CategoryRecords {
  std::vector<Index> starts;  ///< [node][column], or nothing without such columns.
  std::vector<Index> ends;
  std::vector<Weight> words;
};

/// The search of one round. Its totals have every class.
class GpuSearch {
 public:
  struct View {
    Round round;
    Rules rules;
    Index classes;
    const std::int32_t* categories;
    const Weight* totals;  ///< [node][lane]
    const GpuJudge* judges;
    Weight* sums;    ///< [column][lane][tile], running over the entries that have a value.
    double* lowest;  ///< For each task.
  };

  GpuSearch(Budget& budget, keyed::Vectors& vectors, const Round& round, const Rules& rules,
            const Categories& categories, const Totals& totals, const std::vector<GpuJudge>& judges);

  /// For each node, of all its splits on numbers.
  std::vector<double> lowest_costs();

  /// After `lowest_costs`. `lefts` receives the totals of each finding's left side.
  std::vector<Finding> first_within(const std::vector<double>& ceilings, Totals& lefts);

  /// Fills the records from their starts, which leave room for `count` in all.
  void list_categories(CategoryRecords& records, Index count);

 private:
  SentLists sent_;
  View view_;
};

}  // namespace orefold::tree
