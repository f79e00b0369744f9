#include "mining/tree/boosted_tree.hpp"

#include <numeric>

#include "core/require.hpp"
#include "mining/ensemble/flat_ensemble.hpp"

namespace orefold::tree {
namespace {

/// Appends a boosted node's condition. It returns whether its children must change sides, because in a single tree
/// the missing categories go right.
bool append_condition(const ensemble::Model& boosted, Index node, Model& model) {
  const std::int32_t column = boosted.columns[node];
  model.columns.push_back(column);
  model.thresholds.push_back(0);
  model.missing_goes_left.push_back(0);
  if (column < 0) return false;
  const auto edges =
      std::span(boosted.edges).first(boosted.edge_starts[column + 1]).subspan(boosted.edge_starts[column]);
  const ensemble::BinSet left_bins = ensemble::left_bins_of(boosted, node);
  const bool missing_goes_left = left_bins.has(std::ssize(edges) + 1);
  if (boosted.categories[column] == 0) {
    model.thresholds.back() = ensemble::threshold_of(edges, left_bins);
    model.missing_goes_left.back() = missing_goes_left ? 1 : 0;
    return false;
  }
  const Index first = std::reduce(boosted.categories.begin(), boosted.categories.begin() + column, Index{0});
  for (std::int32_t code = 0; code < boosted.categories[column]; ++code) {
    if (left_bins.has(boosted.category_bins[first + code]) != missing_goes_left) model.codes.push_back(code);
  }
  return missing_goes_left;
}

}  // namespace

Model boosted_tree(const ensemble::Model& boosted, std::int64_t number) {
  require_within("The number of a tree", number, 0, ensemble::tree_count(boosted) - 1);
  const Index root = boosted.tree_starts[number];
  const Index count = boosted.tree_starts[number + 1] - root;
  Model model;
  model.classes = 1;
  model.categories = boosted.categories;
  model.left = model.right = std::vector<std::int32_t>(count, -1);
  model.saw_missing.resize(count);
  model.code_starts.resize(count + 1);
  model.rows.resize(count);
  model.means.resize(count);
  model.impurities.assign(count, NAN);
  std::int32_t own = 0;
  for (std::vector<std::pair<Index, std::int32_t*>> stack{{root, nullptr}}; !stack.empty(); ++own) {
    const auto [node, link] = stack.back();
    stack.pop_back();
    if (link != nullptr) *link = own;
    const Index swapped = append_condition(boosted, node, model) ? 1 : 0;
    model.code_starts[own + 1] = std::ssize(model.codes);
    model.rows[own] = boosted.rows[node];
    model.means[own] = boosted.values[node];
    if (boosted.columns[node] < 0) continue;
    const Index left = root + boosted.left[node];
    stack.insert(stack.end(), {{left + 1 - swapped, &model.right[own]}, {left + swapped, &model.left[own]}});
  }
  model.weights.assign(model.rows.begin(), model.rows.end());
  for (Index node = count - 1; node >= 0; --node) {
    if (model.left[node] < 0) continue;
    const auto part = [&](Index child) { return model.means[child] * (model.weights[child] / model.weights[node]); };
    model.means[node] = part(model.left[node]) + part(model.right[node]);
  }
  return model;
}

}  // namespace orefold::tree
