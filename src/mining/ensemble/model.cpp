#include "mining/ensemble/model.hpp"

#include <numeric>

#include "engine/statistics/features.hpp"
#include "orefold/error.hpp"

namespace orefold::ensemble {
namespace {

bool are_starts(const std::vector<Index>& starts, std::size_t total) {
  return !starts.empty() && starts.front() == 0 && starts.back() == static_cast<Index>(total) &&
         std::ranges::is_sorted(starts);
}

bool are_finite(std::span<const double> values) {
  return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
}

bool has_right_sizes(const Model& model) {
  const std::size_t nodes = model.columns.size();
  const auto sizes = {model.left.size(), model.values.size(), model.rows.size(), model.gains.size()};
  const bool may_have_several = model.loss == Loss::log_loss || model.loss == Loss::quantile;
  return !model.baseline.empty() && (may_have_several || model.baseline.size() == 1) && !model.categories.empty() &&
         nodes <= INT32_MAX && std::ranges::all_of(sizes, [&](std::size_t size) { return size == nodes; }) &&
         model.left_bins.size() == nodes * BinSet::word_count && are_starts(model.tree_starts, nodes) &&
         tree_count(model) % std::ssize(model.baseline) == 0 && are_starts(model.edge_starts, model.edges.size()) &&
         model.edge_starts.size() == model.categories.size() + 1 &&
         std::ssize(model.category_bins) == std::reduce(model.categories.begin(), model.categories.end(), Index{0});
}

bool has_right_bins(const Model& model) {
  const std::uint16_t* table = model.category_bins.data();
  for (std::size_t column = 0; column < model.categories.size(); table += model.categories[column++]) {
    const auto edges = std::span(model.edges).first(model.edge_starts[column + 1]).subspan(model.edge_starts[column]);
    if (std::ssize(edges) > most_bins - 2 || !are_finite(edges) ||
        std::ranges::adjacent_find(edges, std::greater_equal{}) != edges.end() ||
        std::any_of(table, table + model.categories[column], [&](std::size_t bin) { return bin > edges.size(); })) {
      return false;
    }
  }
  return true;
}

/// The nodes must be in breadth-first order, and each parent must have the rows of its children.
bool is_a_tree(const Model& model, Index root, Index size) {
  Index next = 1;
  for (Index node = 0; node < size; ++node) {
    const Index column = model.columns[root + node];
    if (node >= next || column < -1 || column >= std::ssize(model.categories) || model.rows[root + node] < 0)
      return false;
    if (column < 0) continue;
    if (model.left[root + node] != next || next + 2 > size) return false;
    const Index left_rows = model.rows[root + next];
    if (left_rows <= 0 || model.rows[root + next + 1] <= 0 ||
        model.rows[root + node] - left_rows != model.rows[root + next + 1])
      return false;
    next += 2;
  }
  return next == size;
}

}  // namespace

void check(const Model& model) {
  check_categories(model.categories, std::ssize(model.categories));
  bool is_valid =
      has_right_sizes(model) && has_right_bins(model) && are_finite(model.baseline) && are_finite(model.values);
  for (Index tree = 0; is_valid && tree < tree_count(model); ++tree) {
    is_valid = is_a_tree(model, model.tree_starts[tree], model.tree_starts[tree + 1] - model.tree_starts[tree]);
  }
  if (!is_valid) throw InputError("The model's lists do not describe an ensemble of trees.");
}

LossKind kind_of(Loss loss, Index outputs) {
  switch (loss) {
    case Loss::log_loss: return outputs > 1 ? LossKind::multinomial : LossKind::binomial;
    case Loss::squared_error: return LossKind::squared;
    case Loss::poisson: return LossKind::poisson;
    case Loss::gamma: return LossKind::gamma;
    default: return LossKind::pinball;
  }
}

BinSet left_bins_of(const Model& model, Index node) {
  BinSet set;
  std::copy_n(&model.left_bins[node * BinSet::word_count], BinSet::word_count, set.words);
  return set;
}

BinEdges bins_of(const Model& model) {
  BinEdges bins{model.edges, model.edge_starts, Scalar::uint8, model.category_bins, {0}};
  for (const Index count : model.categories) bins.category_starts.push_back(bins.category_starts.back() + count);
  return bins;
}

BinnedTrees binned_trees_of(const Model& model) {
  BinnedTrees trees{{}, {model.tree_starts.begin(), model.tree_starts.end() - 1}};
  for (Index node = 0; node < std::ssize(model.columns); ++node) {
    trees.nodes.items.push_back({left_bins_of(model, node), model.columns[node], model.left[node], model.values[node]});
  }
  return trees;
}

std::vector<double> importances_of(const Model& model) {
  std::vector<double> gains(model.categories.size());
  for (std::size_t node = 0; node < model.columns.size(); ++node) {
    if (model.columns[node] >= 0) gains[model.columns[node]] += model.gains[node];
  }
  const double total = std::accumulate(gains.begin(), gains.end(), 0.0);
  for (double& gain : gains) gain = total > 0 ? gain / total : 0;
  return gains;
}

}  // namespace orefold::ensemble
