#pragma once

#include "mining/forest/lowest_cost.hpp"
#include "mining/tree/growing_tree.hpp"

namespace orefold::forest {

/// Searches the nodes of a forest for splits, on one thread.
class NodeSearch {
 public:
  NodeSearch(const tree::Quantiser& quantiser, InstructionSet set);

  /// Offers the splits in the columns of a node's present draw. In a regression tree, `uppers` has the part of each
  /// row's weight that counts for the upper class.
  void search(const BinnedRowsView& data, const tree::HostSplitParams& params, const tree::Node& node,
              std::span<const SampledRow> rows, const Weight* uppers, tree::BestSplit& best_split);

 private:
  template <class Lanes>
  void search_small(const Lanes& lanes);

  template <class Lanes>
  void search_large(const Lanes& lanes);

  void list_addends();
  double lowest_in_values(std::int32_t column);
  double lowest_in_cells(const Weight* cells, Index count);
  std::span<double> gather_values(std::int32_t column);

  template <class Lanes>
  void fill_histograms(const Lanes& lanes, std::span<const std::int32_t> columns);

  template <class Lanes>
  void offer_values(const Lanes& lanes, std::int32_t column);

  template <class Lanes>
  void offer_categories(const Lanes& lanes, std::int32_t column);

  template <class ValueOf>
  void offer_cells(std::int32_t column, const Weight* cells, Index count, const ValueOf& value_of);

  const tree::Quantiser& quantiser_;
  InstructionSet set_;
  std::vector<std::int32_t> columns_;
  std::vector<double> lowest_;  // It has the lowest cost in each of those columns.
  tree::Totals cells_;
  tree::Totals sums_;
  LaneAddends addends_;
  std::array<double, most_small_rows + candidate_batch> values_{};
  std::vector<std::int32_t> codes_;
  std::vector<std::int32_t> slots_;  // It has each category's cell, and is -1 between searches.

  BinnedRowsView data_{};
  const tree::HostSplitParams* params_ = nullptr;
  std::span<const SampledRow> rows_;
  const Weight* uppers_ = nullptr;
  tree::BestSplit* best_split_ = nullptr;
};

}  // namespace orefold::forest
