#include "mining/ensemble/shap.hpp"

#include <map>
#include <numbers>

#include "core/line_allocator.hpp"
#include "kernels/vectorised.hpp"

namespace orefold::ensemble {
namespace {

constexpr Index shap_lanes = 32;

/// Returns the cosine of an angle up to pi by its series, since the system's may differ between machines.
double series_cosine(double angle) {
  double sum = 1;
  for (int order = 30; order > 0; order -= 2) sum = 1 - sum * angle * angle / (order * (order - 1));
  return sum;
}

/// Appends the points and weights of the Gauss-Legendre rule on [0, 1]. Newton's method finds each root.
void append_quadrature(int count, std::vector<double>& points) {
  for (int number = 0; number < count; ++number) {
    double root = series_cosine(std::numbers::pi * (number + 0.75) / (count + 0.5));
    double slope = 1;
    for (int iteration = 0; iteration < 8; ++iteration) {
      double value = 1;
      double lower = 0;
      for (int degree = 1; degree <= count; ++degree) {
        lower = std::exchange(value, ((2 * degree - 1) * root * value - (degree - 1) * lower) / degree);
      }
      slope = count * (root * value - lower) / (root * root - 1);
      root -= value / slope;
    }
    points.insert(points.end(), {(1 + root) / 2, 1 / ((1 - root * root) * slope * slope)});
  }
}

/// Appends a tree's edges, and returns the most different columns that one of its paths has.
int append_edges(const FlatEnsemble& model, FlatTree tree, std::span<const double> covers,
                 std::vector<ShapEdge>& edges) {
  struct Pending {
    std::int32_t parent_node;
    std::int32_t node;
    std::int32_t parent_edge;
    int path_columns;
  };
  const Index first = std::ssize(edges);
  std::vector<Pending> stack;
  const auto push_children = [&](std::int32_t node, std::int32_t edge, int path_columns) {
    const auto left = static_cast<std::int32_t>(model.nodes.items[node].left);
    if (left != node)
      stack.insert(stack.end(), {{node, left + 1, edge, path_columns}, {node, left, edge, path_columns}});
  };
  int most_columns = 0;
  for (push_children(tree.root, -1, 0); !stack.empty();) {
    const auto [parent_node, node, parent_edge, path_columns] = stack.back();
    stack.pop_back();
    const FlatNode& own = model.nodes.items[node];
    ShapEdge edge{.ratio = covers[node] / covers[parent_node],
                  .first_value = own.is_leaf() ? static_cast<Index>(~own.threshold) : -1,
                  .parent = model.nodes.items[parent_node],
                  .node = static_cast<std::uint32_t>(node),
                  .parent_edge = parent_edge,
                  .depth = parent_edge >= 0 ? edges[first + parent_edge].depth + 1 : 1};
    std::int32_t earlier = parent_edge;
    while (earlier >= 0 && edges[first + earlier].position() != edge.position())
      earlier = edges[first + earlier].parent_edge;
    edge.earlier_share = earlier >= 0 ? edges[first + earlier].share : 1;
    edge.earlier_depth = earlier >= 0 ? edges[first + earlier].depth : 0;
    edge.share = edge.earlier_share * edge.ratio;
    edges.push_back(edge);
    const int columns = path_columns + (earlier < 0 ? 1 : 0);
    most_columns = std::max(most_columns, columns);
    push_children(node, static_cast<std::int32_t>(std::ssize(edges) - 1 - first), columns);
  }
  return most_columns;
}

double mean_value(const FlatEnsembleView& model, FlatTree tree, std::span<const double> covers, Index value_number) {
  if (tree.nodes == 1) return model.values_of(model.nodes[tree.root])[value_number];
  double sum = 0;
  for (Index node = tree.root; node < tree.root + tree.nodes; ++node)
    sum += model.nodes[node].is_leaf() ? model.values_of(model.nodes[node])[value_number] * covers[node] : 0;
  return sum / covers[tree.root];
}

class ShapStep final : public Step {
 public:
  ShapStep(const ShapPass& pass, Shard& shard)
      : view_(pass.view(host_arrays)),
        set_(shard.context().instruction_set()),
        is_large_(pass.edges.items.size() > 1 << 18) {}

  /// A forest takes so long for each row that even a few rows are worth sharing among the threads.
  Needs needs() const override {
    return {.block_rows = is_large_ ? shap_lanes : 0, .worker_bytes = scratch_size() * Index{sizeof(double)}};
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    std::vector<double, LineAllocator<double>> memory(scratch_size());
    const ShapScratch scratch = ShapScratch::at(memory.data(), view_.model.used_count, view_.levels, shap_lanes);
    visit_feature_type(block, [&]<class T>(T) {
      for (Index first = 0; first < block.rows; first += shap_lanes) {
        vectorised(set_, [view = view_, &block, first, scratch] {
          view.explain<shap_lanes, T>(block, first, std::min(shap_lanes, block.rows - first), scratch);
        });
      }
    });
  }

 private:
  Index scratch_size() const { return view_.scratch_size() * shap_lanes; }

  ShapView view_;
  InstructionSet set_;
  bool is_large_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const ShapPass& pass, Shard& shard) {
  return std::make_unique<ShapStep>(pass, shard);
}

PreparedMap prepare_shap(FlatEnsemble model, std::span<const double> covers) {
  ShapPass pass{std::move(model)};
  pass.base_values = pass.model.baseline;
  const FlatEnsembleView view = pass.model.view(host_arrays);
  pass.edges.items.reserve(pass.model.nodes.items.size());
  std::map<int, std::int32_t> first_points;
  for (Index number = 0; const FlatTree& tree : pass.model.trees.items) {
    const auto first_edge = static_cast<std::int32_t>(pass.edges.items.size());
    // A rule of n points is exact up to the degree 2n - 1, and the degree is one less than a path's columns.
    const int points = (append_edges(pass.model, tree, covers, pass.edges.items) + 1) / 2;
    const auto [rule, is_new] = first_points.emplace(points, static_cast<std::int32_t>(pass.points.size() / 2));
    if (is_new) append_quadrature(points, pass.points);
    pass.trees.items.push_back({first_edge, rule->second, points});
    for (Index value = 0; value < view.leaf_width; ++value)
      pass.base_values[number % view.tree_step() + value] += mean_value(view, tree, covers, value);
    pass.levels = std::max<Index>(pass.levels, tree.most_depth + 1);
    ++number;
  }
  const Index columns = pass.columns();
  const Index width = pass.width();
  return {std::move(pass), columns, width, Scalar::float64};
}

PreparedMap prepare_shap(const Model& model) {
  check(model);
  return prepare_shap(FlatEnsemble::of(model, Options::unlimited),
                      std::vector<double>(model.rows.begin(), model.rows.end()));
}

}  // namespace orefold::ensemble
