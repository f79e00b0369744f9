#pragma once

#include "mining/tree/binned/lowest_cost.hpp"
#include "mining/tree/growing_tree.hpp"

namespace orefold::tree {

/// Searches nodes for splits, on one thread.
class NodeSearch {
 public:
  /// Unless the rows keep their raw values, they have their bins in place of those.
  NodeSearch(const Quantiser& quantiser, InstructionSet set, bool keeps_raw_values);

  /// Chooses one of so many parts of a node's present draw of columns, for the next search.
  void choose_columns(const ColumnSampler& sampler, const Node& node, Index part, Index parts);

  /// Has a context's threads share the rows of the histograms that follow, or with null the calling thread alone.
  void share_rows(Context* context) { shared_ = context; }

  /// Offers the splits in those columns. In a regression tree, `uppers` has the part of each row's weight that counts
  /// for the upper class.
  void search(const BinnedRowsView& data, const HostSplitParams& params, std::span<const SampledRow> rows,
              const Weight* uppers, BestSplit& best_split);

 private:
  /// Holds one column of a small node, and the cost of sending the rows up to each value left.
  struct SmallColumn {
    static constexpr double missing = -HUGE_VAL;
    using Numbers = std::array<double, most_small_rows + candidate_batch>;

    std::int32_t column;
    bool has_missing;
    Numbers values;
    std::array<Numbers, 2> costs;  ///< In the second, the missing values go left.
  };

  template <class Lanes>
  void search_small(const Lanes& lanes);

  template <class Lanes>
  void search_large(const Lanes& lanes);

  template <class Lanes>
  void offer_sorted(const Lanes& lanes, std::int32_t column);

  void list_addends();
  double lowest_in_values(std::int32_t column, SmallColumn& found);
  double lowest_in_cells(const Weight* cells, Index count);

  template <class Lanes>
  void fill_histograms(const Lanes& lanes, std::span<const std::int32_t> columns);

  template <class Lanes>
  void add_rows(const Lanes& lanes, std::span<const std::int32_t> columns, Index first, Index last,
                Weight* histograms) const;

  template <class Lanes>
  void offer_values(const Lanes& lanes, const SmallColumn& found, bool missing_goes_left);

  template <class Lanes>
  void offer_few_categories(const Lanes& lanes, std::int32_t column);

  template <class Lanes>
  void offer_many_categories(const Lanes& lanes, std::int32_t column);

  void offer_cells(std::int32_t column, const Weight* cells, Index count);

  template <class ValueOf>
  void offer_stretches(std::int32_t column, const StretchSums& stretches, const ValueOf& value_of);

  const Quantiser& quantiser_;
  InstructionSet set_;
  bool keeps_raw_values_;
  bool ignores_bins_ = false;
  Context* shared_ = nullptr;
  std::vector<std::int32_t> columns_;
  std::vector<double> lowest_;  // It has the lowest cost in each of those columns.
  Totals cells_;
  std::vector<Totals> worker_cells_;
  Totals sums_;
  LaneAddends addends_;
  std::array<SmallColumn, 2> small_columns_{};
  std::vector<std::int32_t> codes_;
  std::vector<std::int32_t> slots_;  // It has each category's cell, and is -1 between searches.

  BinnedRowsView data_{};
  const HostSplitParams* params_ = nullptr;
  std::span<const SampledRow> rows_;
  const Weight* uppers_ = nullptr;
  BestSplit* best_split_ = nullptr;
};

}  // namespace orefold::tree
