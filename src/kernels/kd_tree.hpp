#pragma once

#include <span>

#include "core/context.hpp"
#include "core/host_array.hpp"
#include "kernels/keyed_row.hpp"
#include "kernels/measure.hpp"
#include "kernels/screens.hpp"

namespace orefold {

/// A balanced k-d tree (Friedman, Bentley and Finkel, 1977) with a copy of its rows, and a tight box at every node.
template <class T>
class KdTree {
 public:
  static constexpr Index most_columns = 15;

  /// Returns the most memory that building a tree takes.
  static Index bytes(Index rows, Index columns);

  /// Rows that start with a NaN are left out.
  KdTree(Context& context, const T* rows, Index count, Index columns);

  Index leaves() const { return divide_up(rows_.size(), leaf_rows); }

  /// A query, and how to measure it. The metric must be a distance, and not the inner product.
  struct Query {
    const Context& context;
    const Measure& measure;
    const double* values;
  };

  /// Fills `list` with the nearest rows, in order, and returns the number of leaves that it measured.
  Index find(const Query& query, std::span<KeyedRow> list) const;

  /// Sets `found` to the rows whose keys are at most `ceiling`, in any order, and returns what `find` does.
  Index find_within(const Query& query, double ceiling, std::vector<KeyedRow>& found) const;

 private:
  static constexpr Index leaf_rows = direct_tile_rows;

  /// A subtree, which has the leaves from `first` up to `last`.
  struct Node {
    Index first;
    Index last;

    bool is_leaf() const { return last - first == 1; }
    Node left() const { return {first, (first + last) / 2}; }
    Node right() const { return {(first + last) / 2, last}; }

    /// Returns the node's index in an in-order traversal.
    Index number() const { return is_leaf() ? 2 * first : 2 * left().last - 1; }
  };

  class Builder;
  template <class MetricTerms>
  class Search;

  T* box(const Node& node) const { return &boxes_[2 * columns_ * node.number()]; }

  Index columns_;
  HostArray<Index> rows_;        // Lists the row numbers in the order of the leaves.
  HostArray<T> tiles_;           // Each leaf has one tile.
  HostArray<T> boxes_;           // Each node has its lowest values, and then its highest.
  HostArray<Index> first_rows_;  // Each node's lowest row number breaks ties without a visit.
};

}  // namespace orefold
