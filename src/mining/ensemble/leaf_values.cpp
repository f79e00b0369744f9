#include "mining/ensemble/leaf_values.hpp"

#include <numeric>

namespace orefold::ensemble {
namespace {

/// Sets each parent's value to the mean of its leaves, and then confines each node to the bounds that follow from
/// those.
void make_monotonic(const GrowingTree& grown, GrowingTree::Finished& tree) {
  std::vector<BinnedNode>& nodes = tree.nodes;
  const auto rows_of = [&](Index node) { return static_cast<double>(grown[tree.sources[node]].sums.rows); };
  for (Index node = std::ssize(nodes) - 1; node >= 0; --node) {
    const Index left = nodes[node].left;
    if (left > 0)
      nodes[node].value =
          (rows_of(left) * nodes[left].value + rows_of(left + 1) * nodes[left + 1].value) / rows_of(node);
  }
  std::vector<Bounds> bounds(nodes.size());
  for (std::size_t node = 0; node < nodes.size(); ++node) {
    nodes[node].value = bounds[node].clamp(nodes[node].value);
    const Index left = nodes[node].left;
    for (Index side = 0; side < 2 && left > 0; ++side) {
      bounds[left + side] = bounds[node].of_child(grown.rules().sign_of(nodes[node].column), side == 0,
                                                  nodes[left].value, nodes[left + 1].value);
    }
  }
}

}  // namespace

void set_newton_steps(const GrowingTree& grown, double unit, double most, GrowingTree::Finished& tree) {
  for (std::size_t node = 0; node < tree.nodes.size(); ++node) {
    const GrowingTree::Node& source = grown[tree.sources[node]];
    tree.nodes[node].value = std::clamp(unit * source.bounds.clamp(grown.rules().value_of(source.sums)), -most, most);
  }
}

void set_quantiles(TreeBuilder& rows, const GrowingTree& grown, double quantile, const FixedPoint& weights,
                   GrowingTree::Finished& tree) {
  DigitQuery query{0, std::vector<std::uint32_t>(tree.nodes.size()), weights};
  std::vector<Index> wanted(
      tree.nodes.size());  // This much weight must yet be reached, among the keys with the prefix.
  for (; query.known_digits < key_digits; ++query.known_digits) {
    const std::vector<Index> counts = rows.count_digits(tree, query);
    for (std::size_t node = 0; node < tree.nodes.size(); ++node) {
      const auto own = std::span(counts).subspan(node * digit_values, digit_values);
      if (query.known_digits == 0) {
        const Index total = std::reduce(own.begin(), own.end());
        wanted[node] = std::min(static_cast<Index>(std::ceil(quantile * static_cast<double>(total))), total);
      }
      std::uint32_t digit = 0;
      while (wanted[node] > own[digit]) wanted[node] -= own[digit++];
      query.prefixes[node] = query.prefixes[node] << digit_bits | digit;
    }
  }
  for (std::size_t node = 0; node < tree.nodes.size(); ++node)
    tree.nodes[node].value = wanted[node] > 0 ? residual_of(query.prefixes[node]) : 0;
  make_monotonic(grown, tree);
}

}  // namespace orefold::ensemble
