#pragma once

// Prediction uses flat trees, which route raw values. A threshold is a double, so float32 and float64 rows both go
// exactly where their bins would.

#include "mining/ensemble/model.hpp"

namespace orefold::ensemble {

/// Holds one node. A leaf is its own left child, and sends every row there.
struct FlatNode {
  double threshold;  ///< A value goes right if it is above this. For categories, it is the number of their BinSet.
  /// It is twice the column's position among those in use, plus 1 if a missing value goes right. For categories it is
  /// the complement of that, and so negative.
  std::int32_t source;
  std::int32_t left;
};

/// Locates one tree.
struct FlatTree {
  std::int32_t root;
  std::int32_t least_depth;  ///< No leaf lies higher than this.
};

/// Applies a FlatEnsemble on either device.
struct FlatEnsembleView {
  LossKind kind;
  Index outputs;
  Index tree_count;
  const double* baseline;
  const FlatTree* trees;
  const FlatNode* nodes;
  const double* values;
  const BinSet* sets;
  const std::int32_t* used_columns;
  const std::int32_t* categories;
  BinEdgesView bins;

  /// Returns what a node with this non-negative source compares: a category's bin, or the number itself. A missing
  /// number becomes the infinity on its side, so that routing needs no test for it.
  template <class T>
  OREFOLD_SHARED double input(const T* row, std::int32_t source) const {
    const std::int32_t column = used_columns[source >> 1];
    const double value = row[column];
    if (categories[column] > 0) return static_cast<double>(bins.bin_of(column, value));
    return !is_missing(value) ? value : (source & 1) != 0 ? HUGE_VAL : -HUGE_VAL;
  }

  /// Returns the child that a row goes to. `input_of(source)` gives its inputs.
  template <bool may_be_categorical = true, class InputOf>
  OREFOLD_SHARED Index next(const FlatNode& node, const InputOf& input_of) const {
    if (may_be_categorical && node.source < 0) {
      return node.left +
             (sets[static_cast<Index>(node.threshold)].has(static_cast<Index>(input_of(~node.source))) ? 0 : 1);
    }
    return node.left + Index{input_of(node.source) > node.threshold};
  }

  /// Adds the trees in their order, which is the same on every path.
  template <class T>
  OREFOLD_SHARED double margin(const T* row, Index output) const {
    double total = baseline[output];
    for (Index tree = output; tree < tree_count; tree += outputs) {
      Index at = trees[tree].root;
      for (FlatNode node = nodes[at]; node.left != at; node = nodes[at]) {
        at = next(node, [&](std::int32_t source) { return input(row, source); });
      }
      total += values[at];
    }
    return total;
  }
};

/// Holds an ensemble as arrays that a pass can carry.
struct FlatEnsemble {
  LossKind kind = LossKind::squared;
  std::vector<double> baseline{};
  Structs<FlatTree> trees{};
  Structs<FlatNode> nodes{};
  std::vector<double> values{};
  Structs<BinSet> sets{};
  std::vector<std::int32_t> used_columns{};
  Categories categories{};
  BinEdges bins{};

  /// Flattens the first `rounds` rounds of a valid model.
  static FlatEnsemble of(const Model& model, Index rounds);

  Index outputs() const { return std::ssize(baseline); }

  FlatEnsembleView view(auto&& place) const {
    return {kind,
            outputs(),
            std::ssize(trees.items),
            place(baseline),
            place(trees.items),
            place(nodes.items),
            place(values),
            place(sets.items),
            place(used_columns),
            place(categories),
            bins.view(place)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind);
    visit("baseline", self.baseline);
    visit("trees", self.trees);
    visit("nodes", self.nodes);
    visit("values", self.values);
    visit("sets", self.sets);
    visit("used_columns", self.used_columns);
    visit("categories", self.categories);
    visit("bins", self.bins);
  }
};

}  // namespace orefold::ensemble
