#pragma once

// Every model of trees predicts through this one form: boosted trees, forests and single trees. Values are compared as
// the ordered keys of doubles, so float32 and float64 rows both go exactly where they went in training.

#include "core/ordered_key.hpp"
#include "kernels/bootstrap.hpp"
#include "kernels/row_features.hpp"
#include "mining/ensemble/model.hpp"

namespace orefold::ensemble {

/// Nodes compare these unsigned keys. A missing value has the lowest, or one above that of infinity.
using InputKey = std::uint64_t;

OREFOLD_SHARED InputKey input_key(double value) {
  return static_cast<InputKey>(key_of(value)) ^ InputKey { 1 } << 63;
}

OREFOLD_SHARED InputKey number_input(double value, bool missing_goes_right) {
  const InputKey key = input_key(value);
  return !is_missing(value) ? key : missing_goes_right ? input_key(HUGE_VAL) + 1 : 0;
}

/// Holds one node. A leaf is its own left child, and sends every row there.
struct alignas(16) FlatNode {
  /// No input has a key with all these bits.
  static constexpr InputKey leaf_bits = ~InputKey{0} << 51;

  /// The CPU keeps a source's inputs for this many rows side by side, and so finds them without a multiplication.
  static constexpr std::int32_t source_step = 8;

  /// A key goes right if it is above this. For categories, it is the number of their CategorySet. For a leaf, it is the
  /// complement of its first value's position.
  InputKey threshold;
  /// A column in use has two sources, and in the second a missing value goes right. This is the number of one, times
  /// `source_step`. For categories it is the complement of that, and so negative.
  std::int32_t source;
  std::uint32_t left;

  OREFOLD_SHARED static std::uint32_t position_of(std::uint32_t source) { return source / (2 * source_step); }
  OREFOLD_SHARED bool is_leaf() const { return threshold >= leaf_bits; }
};

/// Holds the categories that go left at a node. Those beyond its bits are in an ascending list.
struct CategorySet {
  BinSet bits{};
  std::int32_t first_code = 0;
  std::int32_t code_count = 0;
};

/// Locates one tree. A node's children follow it, side by side.
struct FlatTree {
  std::int32_t root;
  std::int32_t nodes;
  std::int32_t least_depth;  ///< Every leaf has a depth between these two.
  std::int32_t most_depth;
};

/// Applies a FlatEnsemble on either device.
struct FlatEnsembleView {
  LossKind kind;
  Index outputs;
  Index leaf_width;
  Index truth_width;
  bool is_mean;
  Index tree_count;
  Index used_count;
  Index set_count;
  const double* baseline;
  const FlatTree* trees;
  const FlatNode* nodes;
  const double* values;
  const CategorySet* sets;
  const std::int32_t* codes;
  const std::int32_t* used_columns;
  const std::int32_t* categories;
  BinEdgesView bins;
  const Bootstrap* bootstraps;
  RowWeightsView weights;

  /// An output is the sum over the trees from `first_tree` on, `tree_step` apart.
  OREFOLD_SHARED Index first_tree(Index output) const { return leaf_width == 1 ? output : 0; }
  OREFOLD_SHARED Index tree_step() const { return leaf_width == 1 ? outputs : 1; }

  OREFOLD_SHARED const double* values_of(const FlatNode& leaf) const { return values + ~leaf.threshold; }

  /// Returns whether a tree has a say in the prediction for one of a block's rows.
  OREFOLD_SHARED bool votes(Index tree, const Block& block, Index row) const {
    return bootstraps == nullptr || bootstraps[tree].count(block.first_row + row, weights(block, row)) == 0;
  }

  /// Returns what a node with this non-negative source compares: a category's bin or code, or a number's key.
  template <class Row>
  OREFOLD_SHARED InputKey input(const Row& row, std::int32_t source) const {
    const std::int32_t column = used_columns[FlatNode::position_of(source)];
    return input_of_value(row[column], column, source);
  }

  OREFOLD_SHARED InputKey input_of_value(double value, std::int32_t column, std::int32_t source) const {
    if (categories[column] == 0) return number_input(value, (source & FlatNode::source_step) != 0);
    if (bins.starts != nullptr) return bins.bin_of(column, value);
    const bool is_code = value >= 0 && value < categories[column] && value == floor(value);
    return is_code ? static_cast<InputKey>(value) : categories[column];
  }

  /// Keeps one input for each column in use, `stride` apart. A GPU reads those far faster than the row itself.
  template <class Row>
  OREFOLD_SHARED void stage(const Row& row, InputKey* staged, Index stride) const {
    for (std::int32_t position = 0; position < used_count; ++position)
      staged[position * stride] = input(row, (2 * position + 1) * FlatNode::source_step);
  }

  /// Returns a source's input, from the staged one of its column.
  OREFOLD_SHARED static InputKey unstaged(InputKey staged, std::int32_t source) {
    return (staged == number_input(NAN, true)) & ((source & FlatNode::source_step) == 0) ? 0 : staged;
  }

  OREFOLD_SHARED bool has(const CategorySet& set, Index code) const {
    if (code < most_bins) return set.bits.has(code);
    if (set.code_count == 0) return false;
    const std::int32_t* found = codes + set.first_code;
    for (std::int32_t size = set.code_count; size > 1; size -= size / 2)
      found += found[size / 2] <= code ? size / 2 : 0;
    return *found == code;
  }

  /// Returns the child that a row goes to. `input_of(source)` gives its inputs.
  template <bool may_be_categorical = true, class InputOf>
  OREFOLD_SHARED std::uint32_t next(const FlatNode& node, const InputOf& input_of) const {
    if (may_be_categorical && node.source < 0)
      return node.left + (has(sets[node.threshold], static_cast<Index>(input_of(~node.source))) ? 0 : 1);
    return node.left + std::uint32_t{node.threshold < input_of(node.source)};
  }

  /// Moves each of these nodes down to the row's leaf. They take their steps in turn, so that their loads overlap.
  template <Index count, class InputOf>
  OREFOLD_SHARED void descend(FlatNode (&reached)[count], const InputOf& input_of) const {
    while (true) {
      bool is_done = true;
      for (const FlatNode& node : reached) is_done &= node.is_leaf();
      if (is_done) return;
      if (set_count > 0) {
        for (FlatNode& node : reached) node = nodes[next(node, input_of)];
      } else {
        for (FlatNode& node : reached) node = nodes[next<false>(node, input_of)];
      }
    }
  }

  /// Returns a function that gives the inputs of a block's row. `T` is as for `features_of`.
  template <class T>
  OREFOLD_SHARED auto inputs_of(const Block& block, Index row) const {
    return [this, values = features_of<T>(block, row)](std::int32_t source) { return input(values, source); };
  }
};

/// Without any voter, the mean is a NaN that has the same bits on every device.
OREFOLD_SHARED double mean_of(double total, double voters) {
  return voters > 0 ? total / voters : __builtin_nan("");
}

/// Gives one row's margins, which must be asked for in order. The trees are added in their order on every path.
template <class InputOf, Index trees_together>
class RowMargins {
 public:
  OREFOLD_SHARED RowMargins(const FlatEnsembleView& model, const Block& block, Index row, InputOf input_of)
      : model_(model), block_(block), row_(row), input_of_(input_of) {}

  OREFOLD_SHARED double operator()(Index output) {
    if (model_.leaf_width == 1) {
      add_trees<1>(output);
      return totals_[0];
    }
    if (output % together == 0) add_trees<together>(output);
    return totals_[output % together];
  }

 private:
  static constexpr Index together = 8;

  template <Index most>
  OREFOLD_SHARED void add_trees(Index first) {
    const Index count = model_.outputs - first;
    double totals[most];
    for (Index at = 0; at < most; ++at) totals[at] = at < count ? model_.baseline[first + at] : 0;
    double voters = 0;
    const Index step = model_.tree_step();
    for (Index tree = model_.first_tree(first); tree < model_.tree_count;) {
      FlatNode reached[trees_together];  // Past the last tree, the first one fills the places that are left.
      Index found = 0;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (FlatNode& node : reached) {
        while (tree < model_.tree_count && !model_.votes(tree, block_, row_)) tree += step;
        found += tree < model_.tree_count ? 1 : 0;
        node = model_.nodes[tree < model_.tree_count ? model_.trees[tree].root : 0];
        tree += step;
      }
      model_.descend(reached, input_of_);
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
      for (Index number = 0; number < trees_together; ++number) {
        if (number >= found) continue;
        const double* values = model_.values_of(reached[number]) + (most == 1 ? 0 : first);
        for (Index at = 0; at < most; ++at) totals[at] += most == 1 || at < count ? values[at] : 0;
        ++voters;
      }
    }
    for (Index at = 0; at < most; ++at) totals_[at] = model_.is_mean ? mean_of(totals[at], voters) : totals[at];
  }

  const FlatEnsembleView& model_;
  const Block& block_;
  Index row_;
  InputOf input_of_;
  double totals_[together];
};

/// The row goes down `trees_together` trees at a time.
template <Index trees_together, class InputOf>
OREFOLD_SHARED auto row_margins(const FlatEnsembleView& model, const Block& block, Index row, InputOf input_of) {
  return RowMargins<InputOf, trees_together>(model, block, row, input_of);
}

/// Holds trees as arrays that a pass can carry.
struct FlatEnsemble {
  LossKind kind = LossKind::squared;
  std::vector<double> baseline{};
  /// With 1, tree t belongs to output t % outputs. Otherwise each leaf has a value for every output.
  Index leaf_width = 1;
  Index truth_width = 1;  ///< A training row has this many labels or targets.
  bool is_mean = false;   ///< If it is set, the sums are divided by the number of trees.
  Categories categories{};
  BinEdges bins{};                  ///< If there are any, the sets hold the bins of categories, and not their codes.
  Structs<Bootstrap> bootstraps{};  ///< If there are any, a tree votes only on the rows that it did not draw.
  RowWeights weights{};

  Structs<FlatTree> trees{};
  Structs<FlatNode> nodes{};
  std::vector<double> values{};
  Structs<CategorySet> sets{};
  std::vector<std::int32_t> codes{};
  std::vector<std::int32_t> used_columns{};

  /// Flattens the first `rounds` rounds of a valid model, whose nodes keep their numbers.
  static FlatEnsemble of(const Model& model, Index rounds);

  Index outputs() const { return std::ssize(baseline); }

  FlatEnsembleView view(auto&& place) const {
    return {kind,
            outputs(),
            leaf_width,
            truth_width,
            is_mean,
            std::ssize(trees.items),
            std::ssize(used_columns),
            std::ssize(sets.items),
            place(baseline),
            place(trees.items),
            place(nodes.items),
            place(values),
            place(sets.items),
            place(codes),
            place(used_columns),
            place(categories),
            bins.view(place),
            place(bootstraps.items),
            weights.view(place)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("kind", self.kind);
    visit("baseline", self.baseline);
    visit("leaf_width", self.leaf_width);
    visit("truth_width", self.truth_width);
    visit("is_mean", self.is_mean);
    visit("categories", self.categories);
    visit("bins", self.bins);
    visit("bootstraps", self.bootstraps);
    visit("weights", self.weights);
    visit("trees", self.trees);
    visit("nodes", self.nodes);
    visit("values", self.values);
    visit("sets", self.sets);
    visit("codes", self.codes);
    visit("used_columns", self.used_columns);
  }
};

/// Returns the highest number that goes left. If only the missing values go right, that is the largest finite one.
double threshold_of(std::span<const double> edges, const BinSet& left_bins);

/// Adds trees to a FlatEnsemble. Positions of nodes count from the root of the tree that was begun last.
class FlatEnsembleBuilder {
 public:
  /// `nodes` is the number to make room for.
  FlatEnsembleBuilder(FlatEnsemble& flat, Index nodes);

  /// Begins a tree. Each of its nodes must then be set, after its parent.
  void begin_tree(Index nodes);

  /// `first_value` is the position of the leaf's values in the ensemble's.
  void set_leaf(Index node, Index first_value);
  void set_threshold(Index node, Index left, std::int32_t column, double threshold, bool missing_goes_left);
  void set_categories(Index node, Index left, std::int32_t column, CategorySet set);

  /// Returns the set of some ascending codes.
  CategorySet set_of(std::span<const std::int32_t> codes);

 private:
  void set_split(Index node, Index left, InputKey threshold, std::int32_t source);
  std::int32_t position_of(std::int32_t column);

  FlatEnsemble& flat_;
  std::vector<std::int32_t> positions_;  // It has each column's position among those in use, or -1.
  std::vector<std::int32_t> depths_;
};

}  // namespace orefold::ensemble
