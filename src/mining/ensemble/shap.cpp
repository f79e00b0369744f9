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
  const Index root = tree.root;
  edges.resize(root + tree.nodes, {1, 1, 0, 0, -1});
  std::vector<int> path_columns(tree.nodes);
  for (std::int32_t parent = 0; parent < tree.nodes; ++parent) {
    const FlatNode& node = model.nodes.items[root + parent];
    if (node.is_leaf()) continue;
    const std::int32_t column = model.used_columns[FlatNode::position_of(std::max(node.source, ~node.source))];
    std::int32_t earlier = parent;
    while (earlier > 0 && edges[root + earlier].column != column) earlier = edges[root + earlier].parent;
    for (const Index child : {node.left, node.left + 1}) {
      const double before = edges[root + earlier].share;
      edges[child] = {before * (covers[child] / covers[root + parent]), before, parent, earlier, column};
      path_columns[child - root] = path_columns[parent] + (earlier == 0 ? 1 : 0);
    }
  }
  return std::ranges::max(path_columns);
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
      : view_(pass.view(host_arrays)), set_(shard.context().instruction_set()) {}

  Needs needs() const override { return {.worker_bytes = scratch_size() * Index{sizeof(double)}}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    std::vector<double, LineAllocator<double>> memory(scratch_size());
    const ShapScratch scratch = ShapScratch::at(memory.data(), view_.most_nodes, shap_lanes);
    block.visit([&]<class T>(const T* rows) {
      for (Index first = 0; first < block.rows; first += shap_lanes) {
        auto* out = reinterpret_cast<double*>(block.output) + first * (view_.columns + 1) * view_.model.outputs;
        vectorised(set_,
                   [view = view_, own = rows + first * block.columns, count = std::min(shap_lanes, block.rows - first),
                    scratch, out] { view.explain<shap_lanes>(own, count, scratch, out); });
      }
    });
  }

 private:
  Index scratch_size() const { return ShapScratch::size(view_.most_nodes, view_.columns) * shap_lanes; }

  ShapView view_;
  InstructionSet set_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const ShapPass& pass, Shard& shard) {
  return std::make_unique<ShapStep>(pass, shard);
}

PreparedMap prepare_shap(FlatEnsemble model, std::span<const double> covers) {
  ShapPass pass{std::move(model)};
  pass.base_values = pass.model.baseline;
  const FlatEnsembleView view = pass.model.view(host_arrays);
  std::map<int, std::int32_t> first_points;
  for (Index number = 0; const FlatTree& tree : pass.model.trees.items) {
    // A rule of n points is exact up to the degree 2n - 1, and the degree is one less than a path's columns.
    const int points = (append_edges(pass.model, tree, covers, pass.edges.items) + 1) / 2;
    const auto [rule, is_new] = first_points.emplace(points, static_cast<std::int32_t>(pass.points.size() / 2));
    if (is_new) append_quadrature(points, pass.points);
    pass.trees.items.push_back({rule->second, points});
    for (Index value = 0; value < view.leaf_width; ++value)
      pass.base_values[number % view.tree_step() + value] += mean_value(view, tree, covers, value);
    pass.most_nodes = std::max<Index>(pass.most_nodes, tree.nodes);
    ++number;
  }
  const Index columns = pass.columns();
  const Index width = pass.width();
  return {std::move(pass), columns, width, Scalar::float64};
}

PreparedMap prepare_shap(const Model& model) {
  check(model);
  return prepare_shap(FlatEnsemble::of(model, Options::unlimited), std::vector<double>(model.rows.begin(), model.rows.end()));
}

}  // namespace orefold::ensemble
