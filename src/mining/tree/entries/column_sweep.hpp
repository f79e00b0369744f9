#pragma once

#include "mining/tree/entries/median_tree.hpp"

namespace orefold::tree {

/// Holds an entry of one of a node's rows, as the search sees it.
struct NodeEntry {
  double value;
  Index position;  ///< It locates the row among the node's.
};

/// Offers the splits of one node, a column at a time. Its work follows the entries, since the sums of a column's zeros
/// are what the entries leave of the node's totals.
class ColumnSweep {
 public:
  explicit ColumnSweep(const Quantiser& quantiser) : quantiser_(quantiser) {}

  /// `is_raw` is that of the conditions that it will offer.
  void begin(const GrowingTree& tree, const Node& node, const DrawnRows& rows, bool is_raw, BestSplit& best_split);

  /// The entries ascend, and the missing values come last. The node's other rows have the value `zero`.
  void offer(std::int32_t column, std::span<const NodeEntry> entries, double zero);

 private:
  /// Locates the entries that have one value. The boundary that has a stretch's number follows it.
  struct Stretch {
    double value;
    Index end;
  };

  void list_stretches(double zero);
  void add_row(Index position, Weight* sums) const;
  void add_stretches(Index first, Index last, Totals& sums) const;
  std::span<const NodeEntry> entries_of(Index first, Index last) const;

  void offer_categories();
  void offer_random_categories();
  void offer_random_threshold();
  void offer_boundaries(bool missing_goes_left, std::optional<double> threshold = {});

  void find_costs(bool missing_goes_left);
  void find_absolute_errors(bool missing_goes_left);
  double absolute_error(bool is_left_moved) const;
  bool keeps_order(const Totals& left) const;
  bool keeps_order(double left, double right) const;

  const Quantiser& quantiser_;
  const Options* options_ = nullptr;
  const Node* node_ = nullptr;
  DrawnRows rows_{};
  bool is_raw_ = false;
  BestSplit* best_split_ = nullptr;
  const SplitEvaluator* evaluator_ = nullptr;
  std::vector<MedianTree> medians_;  // With the absolute error, there is one for each output.

  std::int32_t column_ = 0;
  int direction_ = 0;  // This is the column's monotonic constraint.
  std::span<const NodeEntry> entries_;
  std::span<const NodeEntry> missing_entries_;
  std::vector<Stretch> stretches_;
  Index zero_stretch_ = 0;  // It also has the rows without an entry. If there are none, it is past the last.
  Totals zeros_;
  Totals missing_;
  Totals left_;
  Totals ahead_;
  std::vector<double> costs_;  // [boundary]
};

}  // namespace orefold::tree
