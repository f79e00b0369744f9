#pragma once

// Computes the exact path-dependent SHAP values of Lundberg, Erion and Lee (2018). A column's value is a sum over
// leaves of integrals over [0, 1], of polynomials with one linear factor for each other column on the leaf's path.
// Gauss-Legendre quadrature gives those integrals exactly, and each of its points takes one walk through the tree.

#include "mining/ensemble/prediction.hpp"

namespace orefold::ensemble {

/// Describes the edge into a node. A tree's edges are in preorder. A share counts only the edges of this column, from
/// the root on.
struct alignas(16) ShapEdge {
  double share = 1;          ///< This share of the training rows follows these edges.
  double earlier_share = 1;  ///< It is the same without this edge.
  double ratio;              ///< It is the one over the other.
  Index first_value;         ///< It locates a leaf's values, and is -1 for any other node.
  FlatNode parent;
  std::uint32_t node;
  std::int32_t parent_edge;
  std::int32_t depth;
  std::int32_t earlier_depth = 0;  ///< It is that of the nearest edge above with the same column, or else 0.

  /// Returns the column's position among those in use.
  OREFOLD_SHARED Index position() const {
    return FlatNode::position_of(parent.source < 0 ? ~parent.source : parent.source);
  }
};

/// Locates a tree's edges and its quadrature points.
struct ShapTree {
  std::int32_t first_edge;
  std::int32_t first_point;
  std::int32_t points;
};

/// Views the scratch memory of some rows that lie side by side. Each array has its entries `stride` apart.
struct ShapScratch {
  InputKey* inputs;  ///< [column in use]
  double* totals;    ///< [column in use]
  // These are for the edges on the present path, by their depth.
  double* follows;  ///< It is 1 if the row follows all the edges of the edge's column, and otherwise 0.
  double* products;
  double* factors;  ///< The edge adds its subtree's sum, times this, to its column.
  double* sums;
  int stride;

  OREFOLD_SHARED static Index size(Index used_columns, Index levels) { return 2 * used_columns + 4 * levels; }

  OREFOLD_SHARED static ShapScratch at(double* memory, Index used_columns, Index levels, int stride) {
    double* path = memory + 2 * used_columns * stride;
    const Index each = levels * stride;
    return {reinterpret_cast<InputKey*>(memory),
            memory + used_columns * stride,
            path,
            path + each,
            path + 2 * each,
            path + 3 * each,
            stride};
  }
};

/// Applies a ShapPass on either device, to `lanes` rows at once.
struct ShapView {
  FlatEnsembleView model;
  const ShapEdge* edges;
  const ShapTree* trees;
  const double* points;  ///< Each point is followed by its weight.
  const double* base_values;
  Index columns;
  Index levels;

  OREFOLD_SHARED Index scratch_size() const { return ShapScratch::size(model.used_count, levels); }

  /// Writes [column][output] for `count` of a block's rows. `T` is as for `features_of`.
  template <Index lanes, class T>
  OREFOLD_SHARED void explain(const Block& block, Index first, Index count, const ShapScratch& scratch) const {
    const Index width = (columns + 1) * model.outputs;
    double* out = reinterpret_cast<double*>(block.output) + first * width;
    for (Index lane = 0; lane < lanes; ++lane) {
      model.stage(features_of<T>(block, first + (lane < count ? lane : 0)), scratch.inputs + lane, scratch.stride);
      scratch.follows[lane] = scratch.products[lane] = 1;
    }
    for (Index at = 0; at < count * width; ++at) out[at] = 0;
    for (Index output = 0; output < model.outputs; ++output) {
      for (Index position = 0; position < model.used_count; ++position) {
        for (Index lane = 0; lane < lanes; ++lane) scratch.totals[position * scratch.stride + lane] = 0;
      }
      for (Index tree = model.first_tree(output); tree < model.tree_count; tree += model.tree_step()) {
        for (Index point = trees[tree].first_point; point < trees[tree].first_point + trees[tree].points; ++point)
          walk<lanes>(tree, output % model.leaf_width, points[2 * point], points[2 * point + 1], scratch);
      }
      for (Index lane = 0; lane < count; ++lane) {
        double* own = out + lane * width + output;
        for (Index position = 0; position < model.used_count; ++position)
          own[model.used_columns[position] * model.outputs] = scratch.totals[position * scratch.stride + lane];
        own[columns * model.outputs] = base_values[output];
      }
    }
    for (Index lane = 0; lane < count && model.kind == LossKind::pinball; ++lane) sort_quantiles(out + lane * width);
  }

  template <Index lanes>
  OREFOLD_SHARED void walk(Index tree, Index value_number, double point, double weight,
                           const ShapScratch& scratch) const {
    const ShapEdge* own = edges + trees[tree].first_edge;
    const double of_left_edge = -1 / (1 - point);
    const std::int32_t count = model.trees[tree].nodes - 1;
    // The next edge is fetched while this one is worked on.
    ShapEdge next = own[0];
    for (std::int32_t at = 0; at < count; ++at) {
      const ShapEdge edge = next;
      next = own[at + 1 < count ? at + 1 : at];
      const double value = edge.first_value >= 0 ? model.values[edge.first_value + value_number] : 0;
      route<lanes>(edge, scratch);
      descend<lanes>(edge, value, point, weight, of_left_edge, scratch);
      // A leaf ends its own subtree, and that of each node above whose right child has just ended.
      for (std::int32_t ended = edge.first_value >= 0 ? at : -1; ended >= 0;) {
        ascend<lanes>(own[ended], scratch);
        ended = own[ended].parent_edge + 1 == ended ? -1 : own[ended].parent_edge;
      }
    }
  }

  template <Index lanes>
  OREFOLD_SHARED void route(const ShapEdge& edge, const ShapScratch& scratch) const {
    const FlatNode parent = edge.parent;
    const InputKey* __restrict__ inputs = scratch.inputs + edge.position() * scratch.stride;
    const double* __restrict__ earlier = scratch.follows + Index{edge.earlier_depth} * scratch.stride;
    double* __restrict__ follows = scratch.follows + Index{edge.depth} * scratch.stride;
    const auto with = [&](auto may_be_categorical) {
      for (Index lane = 0; lane < lanes; ++lane) {
        const auto input_of = [&](std::int32_t source) { return FlatEnsembleView::unstaged(inputs[lane], source); };
        const double before = earlier[lane];
        follows[lane] = model.next<may_be_categorical>(parent, input_of) == edge.node ? before : 0;
      }
    };
    parent.source < 0 ? with(std::true_type{}) : with(std::false_type{});
  }

  /// A column's term is share * (1 - point) + follows * point, and it replaces that of the column's earlier edge in the
  /// product. The edge's factor is (follows - share) / term, less that of the earlier edge.
  template <Index lanes>
  OREFOLD_SHARED static void descend(const ShapEdge& edge, double leaf_value, double point, double weight,
                                     double of_left_edge, const ShapScratch& scratch) {
    const double term = edge.share * (1 - point) + point;
    const double earlier_term = edge.earlier_share * (1 - point) + point;
    const double per_both = 1 / (term * earlier_term);
    const double per_earlier = per_both * term;
    const double of_earlier = (1 - edge.earlier_share) * per_earlier;
    const double scales[] = {edge.ratio, edge.share * (1 - point) * per_earlier, term * per_earlier};
    const double own_factors[] = {weight * (of_left_edge - of_earlier),
                                  weight * ((1 - edge.share) * per_both * earlier_term - of_earlier)};
    const Index level = Index{edge.depth} * scratch.stride;
    const double* __restrict__ earlier = scratch.follows + Index{edge.earlier_depth} * scratch.stride;
    const double* __restrict__ follows = scratch.follows + level;
    const double* __restrict__ above = scratch.products + level - scratch.stride;
    double* __restrict__ products = scratch.products + level;
    double* __restrict__ factors = scratch.factors + level;
    double* __restrict__ sums = scratch.sums + level;
#ifndef __CUDACC__
#pragma GCC ivdep
#endif
    for (Index lane = 0; lane < lanes; ++lane) {
      // Each row has left this column's path earlier, leaves it here, or follows it. Sums choose without a branch.
      const double followed = follows[lane];
      const double leaves = earlier[lane] - followed;
      const double product =
          above[lane] * ((1 - earlier[lane]) * scales[0] + leaves * scales[1] + followed * scales[2]);
      factors[lane] = leaves * own_factors[0] + followed * own_factors[1];
      products[lane] = product;
      sums[lane] = product * leaf_value;
    }
  }

  template <Index lanes>
  OREFOLD_SHARED static void ascend(const ShapEdge& edge, const ShapScratch& scratch) {
    const Index level = Index{edge.depth} * scratch.stride;
    const double* __restrict__ sums = scratch.sums + level;
    const double* __restrict__ factors = scratch.factors + level;
    double* __restrict__ above = scratch.sums + level - scratch.stride;
    double* __restrict__ totals = scratch.totals + edge.position() * scratch.stride;
    for (Index lane = 0; lane < lanes; ++lane) totals[lane] += sums[lane] * factors[lane];
    if (edge.depth == 1) return;
    for (Index lane = 0; lane < lanes; ++lane) above[lane] += sums[lane];
  }

  /// Puts a row's outputs in the order of their sums, as its predictions are.
  OREFOLD_SHARED void sort_quantiles(double* values) const {
    const Index outputs = model.outputs;
    const auto sum_of = [&](Index output) {
      double sum = 0;
      for (Index column = 0; column <= columns; ++column) sum += values[column * outputs + output];
      return sum;
    };
    for (Index sorted = 1; sorted < outputs; ++sorted) {
      for (Index at = sorted; at > 0 && sum_of(at - 1) > sum_of(at); --at) {
        for (double* pair = values + at - 1; pair < values + (columns + 1) * outputs; pair += outputs) {
          const double first = pair[0];
          pair[0] = pair[1];
          pair[1] = first;
        }
      }
    }
  }
};

/// Maps each row to its SHAP values, as [column][output], with the base values as a last column.
struct ShapPass {
  static constexpr auto name = "ensemble.shap";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  FlatEnsemble model;
  Structs<ShapEdge> edges{};
  Structs<ShapTree> trees{};
  std::vector<double> points{};
  std::vector<double> base_values{};
  Index levels = 1;  ///< This is one more than the greatest depth.

  Index columns() const { return std::ssize(model.categories); }
  Index width() const { return (columns() + 1) * model.outputs(); }
  Index output_bytes() const { return width() * Index{sizeof(double)}; }
  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 4 + 64 * std::ssize(edges.items) / columns(); }

  ShapView view(auto&& place) const {
    return {model.view(place),
            place(edges.items),
            place(trees.items),
            place(points),
            place(base_values),
            columns(),
            levels};
  }

  static void fields(auto& self, auto&& visit) {
    visit("model", self.model);
    visit("edges", self.edges);
    visit("trees", self.trees);
    visit("points", self.points);
    visit("base_values", self.base_values);
    visit("levels", self.levels);
  }
};

std::unique_ptr<Step> cpu_step(const ShapPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ShapPass& pass, Shard& shard);

/// Prepares the SHAP values of a sum of trees. `covers` has the weight of the training rows in each node.
PreparedMap prepare_shap(FlatEnsemble model, std::span<const double> covers);

/// Checks the model, and prepares its SHAP values.
PreparedMap prepare_shap(const Model& model);

}  // namespace orefold::ensemble
