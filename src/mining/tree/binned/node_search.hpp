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

  /// Offers the splits in those columns. In a regression tree, `uppers` has the part of each row's weight that counts
  /// for the upper class.
  void search(const BinnedRowsView& data, const HostSplitParams& params, std::span<const SampledRow> rows,
              const Weight* uppers, BestSplit& best_split);

 private:
  template <class Lanes>
  void search_small(const Lanes& lanes);

  template <class Lanes>
  void search_large(const Lanes& lanes);

  template <class Lanes>
  void offer_sorted(const Lanes& lanes, std::int32_t column);

  void list_addends();
  double lowest_in_values(std::int32_t column);
  double lowest_in_cells(const Weight* cells, Index count);
  std::span<double> gather_values(std::int32_t column);

  template <class Lanes>
  void fill_histograms(const Lanes& lanes, std::span<const std::int32_t> columns);

  template <class Lanes>
  void offer_values(const Lanes& lanes, std::int32_t column);

  template <class Lanes>
  void offer_few_categories(const Lanes& lanes, std::int32_t column);

  template <class Lanes>
  void offer_many_categories(const Lanes& lanes, std::int32_t column);

  template <class ValueOf>
  void offer_cells(std::int32_t column, const Weight* cells, Index count, const ValueOf& value_of);

  template <class ValueOf>
  void offer_stretches(std::int32_t column, const StretchSums& stretches, const ValueOf& value_of);

  const Quantiser& quantiser_;
  InstructionSet set_;
  bool keeps_raw_values_;
  bool ignores_bins_ = false;
  std::vector<std::int32_t> columns_;
  std::vector<double> lowest_;  // It has the lowest cost in each of those columns.
  Totals cells_;
  Totals sums_;
  LaneAddends addends_;
  std::array<double, most_small_rows + candidate_batch> values_{};
  std::vector<std::int32_t> codes_;
  std::vector<std::int32_t> slots_;  // It has each category's cell, and is -1 between searches.

  BinnedRowsView data_{};
  const HostSplitParams* params_ = nullptr;
  std::span<const SampledRow> rows_;
  const Weight* uppers_ = nullptr;
  BestSplit* best_split_ = nullptr;
};

}  // namespace orefold::tree
