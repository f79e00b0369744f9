#include "mining/tree/model.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "engine/statistics/features.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

bool has_right_sizes(const Model& model) {
  const std::size_t nodes = model.left.size();
  const auto sizes = {
      model.right.size(), model.columns.size(),    model.thresholds.size(),      model.missing_goes_left.size(),
      model.rows.size(),  model.impurities.size(), model.code_starts.size() - 1, model.saw_missing.size()};
  return nodes > 0 && nodes <= INT32_MAX && model.classes > 0 && model.weights.size() == nodes * model.classes &&
         std::ranges::all_of(sizes, [&](std::size_t size) { return size == nodes; }) &&
         model.code_starts.front() == 0 && model.code_starts.back() == std::ssize(model.codes) && model.outputs > 0 &&
         (model.means.empty() ? model.outputs <= model.classes
                              : model.means.size() == nodes * model.outputs && model.classes == 1) &&
         model.codes.size() <= INT32_MAX && std::ranges::is_sorted(model.code_starts);
}

/// Checks the structure and the categories. A preorder traversal must meet the nodes in their stored order.
bool is_a_tree(const Model& model) {
  std::int32_t node = 0;
  for (std::vector<std::int32_t> stack{0}; !stack.empty(); ++node) {
    if (stack.back() != node || node == std::ssize(model.left)) return false;
    stack.pop_back();
    const std::int32_t column = model.columns[node];
    if (column == -1 && model.left[node] == -1 && model.right[node] == -1) continue;
    if (column < 0 || column >= std::ssize(model.categories)) return false;
    const auto codes = std::span(model.codes).first(model.code_starts[node + 1]).subspan(model.code_starts[node]);
    const auto is_known = [&](std::int32_t code) { return code >= 0 && code < model.categories[column]; };
    if (codes.empty() != (model.categories[column] == 0) || !std::ranges::all_of(codes, is_known) ||
        !std::ranges::is_sorted(codes)) {
      return false;
    }
    stack.insert(stack.end(), {model.right[node], model.left[node]});
  }
  return node == std::ssize(model.left);
}

FlatTree flatten(const Model& model) {
  FlatTree flat_tree{{std::vector<FlatNode>(model.left.size())}, model.codes};
  for (std::size_t node = 0; FlatNode& flat_node : flat_tree.nodes.items) {
    flat_node = {
        model.thresholds[node],
        model.columns[node],
        {model.left[node], model.right[node], (model.missing_goes_left[node] != 0 ? model.left : model.right)[node]},
        static_cast<std::int32_t>(model.code_starts[node]),
        static_cast<std::int32_t>(model.code_starts[node + 1] - model.code_starts[node])};
    if (flat_node.column < 0) {
      std::ranges::fill(flat_node.children, static_cast<std::int32_t>(node));
      flat_node.code_count = 0;
    }
    ++node;
  }
  return flat_tree;
}

/// Sets what a model says of a node's rows.
void describe(const Node& node, Index number, int exponent, Model& model) {
  const auto weight = static_cast<double>(weight_of(node.totals));
  model.rows[number] = node.rows();
  model.impurities[number] = node.cost / weight;
  double* weights = &model.weights[number * model.classes];
  if (!model.means.empty()) {
    for (Index output = 0; output < model.outputs; ++output)
      model.means[number * model.outputs + output] = node.details ? node.details->values[output] : node.mean();
    const Weight of_each_output = weight_of(node.totals) / model.outputs;
    weights[0] = std::ldexp(static_cast<double>(of_each_output), -exponent);
    return;
  }
  for (Index label = 0; label < model.classes; ++label)
    weights[label] = std::ldexp(static_cast<double>(node.totals[label]), -exponent);
  if (!node.details || model.classes != 2 || node.details->values[0] == second_share(node.totals)) return;
  int weight_exponent = 0;
  const double mantissa = shortened(std::frexp(weights[0] + weights[1], &weight_exponent));
  weights[0] = std::ldexp(mantissa * (1 - node.details->values[0]), weight_exponent);
  weights[1] = std::ldexp(mantissa * node.details->values[0], weight_exponent);
}

}  // namespace

Model model_of(std::span<Node* const> order, const Quantiser& quantiser) {
  const std::size_t count = order.size();
  if (count > INT32_MAX) throw LimitError("A tree can have 2^31 nodes at most. Set max_depth or min_samples_leaf.");
  Model model;
  model.classes = quantiser.has_targets ? 1 : static_cast<int>(quantiser.classes);
  model.outputs = static_cast<int>(quantiser.outputs);
  model.categories = quantiser.categories;
  model.left = model.right = model.columns = std::vector<std::int32_t>(count, -1);
  model.thresholds.resize(count);
  model.missing_goes_left = model.saw_missing = std::vector<std::uint8_t>(count);
  model.code_starts.resize(count + 1);
  model.rows.resize(count);
  model.impurities.resize(count);
  model.weights.resize(count * model.classes);
  model.means.resize(quantiser.has_targets ? count * model.outputs : 0);
  std::vector<std::int32_t> awaiting_right;
  for (std::int32_t number = 0; const Node* node : order) {
    if (number > 0 && model.left[number - 1] < 0) {
      model.right[awaiting_right.back()] = number;
      awaiting_right.pop_back();
    }
    if (number + 1 < std::ssize(order) && order[number + 1] == node->left) {
      const SplitCondition& condition = node->condition;
      awaiting_right.push_back(number);
      model.left[number] = number + 1;
      model.columns[number] = condition.column;
      model.thresholds[number] =
          condition.is_raw ? condition.threshold : quantiser.raw_threshold(condition.column, condition.threshold);
      model.missing_goes_left[number] = condition.missing_goes_left ? 1 : 0;
      model.saw_missing[number] = node->saw_missing ? 1 : 0;
      model.codes.insert(model.codes.end(), condition.codes.begin(), condition.codes.end());
    }
    model.code_starts[number + 1] = std::ssize(model.codes);
    describe(*node, number, quantiser.model_exponent, model);
    ++number;
  }
  return model;
}

Index bytes_of(const Model& model) {
  std::size_t bytes = 0;
  for_each_list([&](const char* /*name*/, auto list) { bytes += std::span(model.*list).size_bytes(); });
  return static_cast<Index>(bytes);
}

void check(const Model& model) {
  check_categories(model.categories, std::ssize(model.categories));
  const auto is_weight = [](double weight) { return weight >= 0 && weight < HUGE_VAL; };
  if (!has_right_sizes(model) || !is_a_tree(model) || !std::ranges::all_of(model.weights, is_weight) ||
      std::ranges::any_of(model.thresholds, is_missing<double>) ||
      !std::ranges::all_of(model.means, [](double mean) { return std::isfinite(mean); })) {
    throw InputError("The model's nodes do not make a tree that fits its columns and classes.");
  }
}

std::vector<std::int32_t> parents_of(const Model& model) {
  std::vector<std::int32_t> parents(model.left.size(), -1);
  for (std::int32_t node = 0; node < std::ssize(parents); ++node) {
    if (model.left[node] >= 0) parents[model.left[node]] = parents[model.right[node]] = node;
  }
  return parents;
}

std::vector<std::int32_t> depths_of(const Model& model) {
  std::vector<std::int32_t> depths = parents_of(model);
  for (std::int32_t& depth : depths) depth = depth < 0 ? 0 : depths[depth] + 1;
  return depths;
}

std::vector<double> importances_of(const Model& model) {
  const auto cost = [&](Index node) {
    const auto first = model.weights.begin() + node * model.classes;
    return std::accumulate(first, first + model.classes, 0.0) * model.impurities[node];
  };
  std::vector<double> gains(model.categories.size());
  for (Index node = 0; node < std::ssize(model.left); ++node) {
    if (model.left[node] < 0) continue;
    gains[model.columns[node]] += std::max(cost(node) - cost(model.left[node]) - cost(model.right[node]), 0.0);
  }
  const double total = std::accumulate(gains.begin(), gains.end(), 0.0);
  for (double& gain : gains) gain /= total > 0 ? total : 1;
  return gains;
}

PathsToNodes::PathsToNodes(Node& root, std::span<Node* const> nodes, const Quantiser& quantiser) {
  constexpr Index on_the_way = -2;
  std::unordered_map<const Node*, Index> roles;
  for (Index number = 0; const Node* node : nodes) {
    roles[node] = number++;
    while (node->parent != nullptr && roles.emplace(node->parent, on_the_way).second) node = node->parent;
  }
  const auto role_of = [&](const Node& node) { return roles.contains(&node) ? roles.at(&node) : -1; };
  const std::vector<Node*> order = preorder(root, [&](const Node& node) { return role_of(node) == on_the_way; });
  flat_tree = flatten(model_of(order, quantiser));
  for (const Node* node : order) targets.push_back(std::max<Index>(role_of(*node), -1));
}

}  // namespace orefold::tree
