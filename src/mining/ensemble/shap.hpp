#pragma once

// Computes the exact path-dependent SHAP values of Lundberg, Erion and Lee (2018). A column's value is a sum over
// leaves of integrals over [0, 1], of polynomials with one linear factor for each other column on the leaf's path.
// Gauss-Legendre quadrature gives those integrals exactly, and each of its points takes one sweep down the tree and one
// up.

#include "mining/ensemble/prediction.hpp"

namespace orefold::ensemble {

/// Describes the edge into a node. A share counts only the edges of this column, from the root on.
struct ShapEdge {
  double share;          ///< This share of the training rows follows these edges.
  double earlier_share;  ///< It is the same without this edge.
  std::int32_t parent;
  std::int32_t earlier;  ///< It is the nearest node above whose edge has the same column, or else the root.
  std::int32_t column;
  std::int32_t unused = 0;
};

/// Locates a tree's quadrature points.
struct ShapTree {
  std::int32_t first_point;
  std::int32_t points;
};

/// Views the scratch memory of some rows that lie side by side. Each array has its entries `stride` apart.
struct ShapScratch {
  double* follows;   ///< [node] is 1 if the row follows all the edges of the node's column, and otherwise 0.
  double* products;  ///< [node]
  double* totals;    ///< [column]
  Index stride;

  static Index size(Index most_nodes, Index columns) { return 2 * most_nodes + columns; }

  OREFOLD_SHARED static ShapScratch at(double* memory, Index most_nodes, Index stride) {
    return {memory, memory + most_nodes * stride, memory + 2 * most_nodes * stride, stride};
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
  Index most_nodes;

  /// Writes [column][output] for the first `count` of the rows.
  template <Index lanes, class T>
  OREFOLD_SHARED void explain(const T* rows, Index count, const ShapScratch& scratch, double* out) const {
    const Index width = (columns + 1) * model.outputs;
    for (Index output = 0; output < model.outputs; ++output) {
      for (Index column = 0; column < columns; ++column) {
        for (Index lane = 0; lane < lanes; ++lane) scratch.totals[column * scratch.stride + lane] = 0;
      }
      for (Index tree = model.first_tree(output); tree < model.tree_count; tree += model.tree_step()) {
        route<lanes>(tree, rows, count, scratch);
        for (Index point = trees[tree].first_point; point < trees[tree].first_point + trees[tree].points; ++point) {
          sweep_down<lanes>(tree, output % model.leaf_width, points[2 * point], scratch);
          sweep_up<lanes>(tree, points[2 * point], points[2 * point + 1], scratch);
        }
      }
      for (Index lane = 0; lane < count; ++lane) {
        double* own = out + lane * width + output;
        for (Index column = 0; column < columns; ++column)
          own[column * model.outputs] = scratch.totals[column * scratch.stride + lane];
        own[columns * model.outputs] = base_values[output];
      }
    }
    for (Index lane = 0; lane < count && model.kind == LossKind::pinball; ++lane) sort_quantiles(out + lane * width);
  }

  template <Index lanes, class T>
  OREFOLD_SHARED void route(Index tree, const T* rows, Index count, const ShapScratch& scratch) const {
    const Index root = model.trees[tree].root;
    for (Index lane = 0; lane < lanes; ++lane) scratch.follows[lane] = 1;
    for (Index left = 1; left < model.trees[tree].nodes; left += 2) {
      const FlatNode parent = model.nodes[root + edges[root + left].parent];
      const double* earlier = scratch.follows + edges[root + left].earlier * scratch.stride;
      for (Index lane = 0; lane < lanes; ++lane) {
        const T* row = rows + (lane < count ? lane : 0) * columns;
        const double goes_right =
            model.next(parent, [&](std::int32_t source) { return model.input(row, source); }) - parent.left;
        scratch.follows[left * scratch.stride + lane] = earlier[lane] * (1 - goes_right);
        scratch.follows[(left + 1) * scratch.stride + lane] = earlier[lane] * goes_right;
      }
    }
  }

  /// A column's factor is share * (1 - point) + follows * point, and it replaces that of the column's earlier edge.
  template <Index lanes>
  OREFOLD_SHARED void sweep_down(Index tree, Index value_number, double point, const ShapScratch& scratch) const {
    const Index root = model.trees[tree].root;
    for (Index lane = 0; lane < lanes; ++lane) scratch.products[lane] = 1;
    for (Index node = 1; node < model.trees[tree].nodes; ++node) {
      const ShapEdge edge = edges[root + node];
      const FlatNode& flat_node = model.nodes[root + node];
      const double value = flat_node.is_leaf() ? model.values_of(flat_node)[value_number] : 1;
      const double per_earlier = value / (edge.earlier_share * (1 - point) + point);
      const double if_left = edge.share * (1 - point) * per_earlier;
      const double if_followed = if_left + point * per_earlier;
      const double if_left_earlier = value * edge.share / edge.earlier_share;
      const double* __restrict__ follows = scratch.follows + node * scratch.stride;
      const double* __restrict__ earlier = scratch.follows + edge.earlier * scratch.stride;
      const double* __restrict__ above = scratch.products + edge.parent * scratch.stride;
      double* __restrict__ own = scratch.products + node * scratch.stride;
      for (Index lane = 0; lane < lanes; ++lane) {
        const double if_not_followed = earlier[lane] > 0 ? if_left : if_left_earlier;
        own[lane] = above[lane] * (follows[lane] > 0 ? if_followed : if_not_followed);
      }
    }
  }

  /// Sums the leaves' products upwards. An edge adds (follows - share) / factor of its subtree's sum to its column,
  /// less what the earlier edge adds for that subtree.
  template <Index lanes>
  OREFOLD_SHARED void sweep_up(Index tree, double point, double weight, const ShapScratch& scratch) const {
    const Index root = model.trees[tree].root;
    const double of_left_edge = -1 / (1 - point);
    for (Index node = model.trees[tree].nodes - 1; node > 0; --node) {
      const ShapEdge edge = edges[root + node];
      const double of_earlier = (1 - edge.earlier_share) / (edge.earlier_share * (1 - point) + point);
      const double if_followed = weight * ((1 - edge.share) / (edge.share * (1 - point) + point) - of_earlier);
      const double if_left = weight * (of_left_edge - of_earlier);
      const bool is_right_child = node % 2 == 0;
      const double* __restrict__ follows = scratch.follows + node * scratch.stride;
      const double* __restrict__ earlier = scratch.follows + edge.earlier * scratch.stride;
      const double* __restrict__ own = scratch.products + node * scratch.stride;
      double* __restrict__ above = scratch.products + edge.parent * scratch.stride;
      double* __restrict__ total = scratch.totals + edge.column * scratch.stride;
      for (Index lane = 0; lane < lanes; ++lane) {
        const double if_not_followed = earlier[lane] * if_left;
        const double sibling = above[lane];
        total[lane] += own[lane] * (follows[lane] > 0 ? if_followed : if_not_followed);
        above[lane] = own[lane] + (is_right_child ? 0 : sibling);
      }
    }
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

  FlatEnsemble model;
  Structs<ShapEdge> edges{};
  Structs<ShapTree> trees{};
  std::vector<double> points{};
  std::vector<double> base_values{};
  Index most_nodes = 1;

  Index columns() const { return std::ssize(model.categories); }
  Index width() const { return (columns() + 1) * model.outputs(); }
  Index output_bytes() const { return width() * Index{sizeof(double)}; }
  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 4 + 64 * std::ssize(edges.items) / columns(); }

  ShapView view(auto&& place) const {
    return {model.view(place),  place(edges.items), place(trees.items), place(points),
            place(base_values), columns(),          most_nodes};
  }

  static void fields(auto& self, auto&& visit) {
    visit("model", self.model);
    visit("edges", self.edges);
    visit("trees", self.trees);
    visit("points", self.points);
    visit("base_values", self.base_values);
    visit("most_nodes", self.most_nodes);
  }
};

std::unique_ptr<Step> cpu_step(const ShapPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ShapPass& pass, Shard& shard);

/// Prepares the SHAP values of a sum of trees. `covers` has the weight of the training rows in each node.
PreparedMap prepare_shap(FlatEnsemble model, std::span<const double> covers);

/// Checks the model, and prepares its SHAP values.
PreparedMap prepare_shap(const Model& model);

}  // namespace orefold::ensemble
