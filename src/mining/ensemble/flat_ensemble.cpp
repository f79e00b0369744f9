#include "mining/ensemble/flat_ensemble.hpp"

#include <bit>

namespace orefold::ensemble {
namespace {

/// Returns the highest number that goes left. If only the missing values go right, that is the largest finite one.
double threshold_of(std::span<const double> edges, const BinSet& left_bins) {
  Index count = 0;
  for (const std::uint64_t word : left_bins.words) {
    count += std::countr_one(word);
    if (word != UINT64_MAX) break;
  }
  return count == 0 ? -HUGE_VAL : count <= std::ssize(edges) ? edges[count - 1] : __DBL_MAX__;
}

}  // namespace

FlatEnsemble FlatEnsemble::of(const Model& model, Index rounds) {
  FlatEnsemble flat{.kind = kind_of(model.loss, std::ssize(model.baseline)),
                    .baseline = model.baseline,
                    .categories = model.categories,
                    .bins = bins_of(model)};
  const Index trees = std::min(rounds, tree_count(model) / flat.outputs()) * flat.outputs();
  flat.values.assign(model.values.begin(), model.values.begin() + model.tree_starts[trees]);
  std::vector<std::int32_t> positions(model.categories.size(), -1);
  const auto position_of = [&](std::int32_t column) {
    if (positions[column] < 0) positions[column] = static_cast<std::int32_t>(flat.used_columns.size());
    if (positions[column] == std::ssize(flat.used_columns)) flat.used_columns.push_back(column);
    return positions[column];
  };
  position_of(0);  // A leaf reads the first source.
  for (Index tree = 0; tree < trees; ++tree) {
    const auto root = static_cast<std::int32_t>(model.tree_starts[tree]);
    // In breadth-first order, the first leaf is a highest one, and all the levels above it are full.
    const auto first_leaf =
        std::find(model.columns.begin() + root, model.columns.end(), -1) - (model.columns.begin() + root);
    flat.trees.items.push_back(
        {root, static_cast<std::int32_t>(std::bit_width(static_cast<std::size_t>(first_leaf + 1)) - 1)});
    for (std::int32_t node = root; node < model.tree_starts[tree + 1]; ++node) {
      const std::int32_t column = model.columns[node];
      const BinSet left_bins = left_bins_of(model, node);
      if (column < 0) {
        flat.nodes.items.push_back({HUGE_VAL, 0, node});
      } else if (model.categories[column] > 0) {
        flat.nodes.items.push_back(
            {static_cast<double>(flat.sets.items.size()), ~(2 * position_of(column)), root + model.left[node]});
        flat.sets.items.push_back(left_bins);
      } else {
        const std::span<const double> edges = flat.bins.of_feature(column);
        const int missing_goes_right = left_bins.has(std::ssize(edges) + 1) ? 0 : 1;
        flat.nodes.items.push_back(
            {threshold_of(edges, left_bins), 2 * position_of(column) + missing_goes_right, root + model.left[node]});
      }
    }
  }
  return flat;
}

}  // namespace orefold::ensemble
