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
int append_edges(const Model& model, Index root, Index nodes, std::vector<ShapEdge>& edges) {
  edges.resize(root + nodes, {1, 1, 0, 0, -1});
  std::vector<int> path_columns(nodes);
  for (std::int32_t parent = 0; parent < nodes; ++parent) {
    const std::int32_t column = model.columns[root + parent];
    if (column < 0) continue;
    std::int32_t earlier = parent;
    while (earlier > 0 && edges[root + earlier].column != column) earlier = edges[root + earlier].parent;
    for (const Index child : {model.left[root + parent], model.left[root + parent] + 1}) {
      const double before = edges[root + earlier].share;
      const double share =
          static_cast<double>(model.rows[root + child]) / static_cast<double>(model.rows[root + parent]);
      edges[root + child] = {before * share, before, parent, earlier, column};
      path_columns[child] = path_columns[parent] + (earlier == 0 ? 1 : 0);
    }
  }
  return std::ranges::max(path_columns);
}

double mean_value(const Model& model, Index root, Index nodes) {
  if (nodes == 1) return model.values[root];
  double sum = 0;
  for (Index node = root; node < root + nodes; ++node)
    sum += model.columns[node] < 0 ? model.values[node] * static_cast<double>(model.rows[node]) : 0;
  return sum / static_cast<double>(model.rows[root]);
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

PreparedMap prepare_shap(const Model& model) {
  check(model);
  ShapPass pass{.model = FlatEnsemble::of(model, Options::unlimited), .base_values = model.baseline};
  std::map<int, std::int32_t> first_points;
  for (Index tree = 0; tree < tree_count(model); ++tree) {
    const Index root = model.tree_starts[tree];
    const Index nodes = model.tree_starts[tree + 1] - root;
    // A rule of n points is exact up to the degree 2n - 1, and the degree is one less than a path's columns.
    const int points = (append_edges(model, root, nodes, pass.edges.items) + 1) / 2;
    const auto [rule, is_new] = first_points.emplace(points, static_cast<std::int32_t>(pass.points.size() / 2));
    if (is_new) append_quadrature(points, pass.points);
    pass.trees.items.push_back({static_cast<std::int32_t>(nodes), rule->second, points});
    pass.base_values[tree % pass.model.outputs()] += mean_value(model, root, nodes);
    pass.most_nodes = std::max(pass.most_nodes, nodes);
  }
  const Index width = pass.width();
  return {std::move(pass), std::ssize(model.categories), width};
}

}  // namespace orefold::ensemble
