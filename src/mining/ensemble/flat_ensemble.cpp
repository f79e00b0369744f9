#include "mining/ensemble/flat_ensemble.hpp"

#include <bit>

#include "core/host_allocator.hpp"
#include "orefold/error.hpp"

namespace orefold::ensemble {

double threshold_of(std::span<const double> edges, const BinSet& left_bins) {
  Index count = 0;
  for (const std::uint64_t word : left_bins.words) {
    count += std::countr_one(word);
    if (word != UINT64_MAX) break;
  }
  return count == 0 ? -HUGE_VAL : count <= std::ssize(edges) ? edges[count - 1] : __DBL_MAX__;
}

FlatEnsemble FlatEnsemble::of(const Model& model, Index rounds) {
  FlatEnsemble flat{.kind = kind_of(model.loss, std::ssize(model.baseline)),
                    .baseline = model.baseline,
                    .categories = model.categories,
                    .bins = bins_of(model)};
  const Index trees = std::min(rounds, tree_count(model) / flat.outputs()) * flat.outputs();
  flat.values.assign(model.values.begin(), model.values.begin() + model.tree_starts[trees]);
  FlatEnsembleBuilder builder(flat, model.tree_starts[trees]);
  for (Index tree = 0; tree < trees; ++tree) {
    const Index root = model.tree_starts[tree];
    builder.begin_tree(model.tree_starts[tree + 1] - root);
    for (Index node = root; node < model.tree_starts[tree + 1]; ++node) {
      const std::int32_t column = model.columns[node];
      const BinSet left_bins = left_bins_of(model, node);
      if (column < 0) {
        builder.set_leaf(node - root, node);
      } else if (model.categories[column] > 0) {
        builder.set_categories(node - root, model.left[node], column, {left_bins});
      } else {
        const std::span<const double> edges = flat.bins.of_feature(column);
        builder.set_threshold(node - root, model.left[node], column, threshold_of(edges, left_bins),
                              left_bins.has(std::ssize(edges) + 1));
      }
    }
  }
  return flat;
}

FlatEnsembleBuilder::FlatEnsembleBuilder(FlatEnsemble& flat, Index nodes)
    : flat_(flat), positions_(flat.categories.size(), -1) {
  flat.nodes.items.reserve(nodes);
  host_allocator::ask_for_huge_pages(flat.nodes.items.data(), nodes * sizeof(FlatNode));
  position_of(0);  // A leaf reads the first source.
}

void FlatEnsembleBuilder::begin_tree(Index nodes) {
  const Index root = std::ssize(flat_.nodes.items);
  if (root + nodes > INT32_MAX) throw LimitError("The trees of a model can have 2^31 nodes at most.");
  flat_.trees.items.push_back({static_cast<std::int32_t>(root), static_cast<std::int32_t>(nodes), INT32_MAX, 0});
  flat_.nodes.items.resize(root + nodes);
  depths_.assign(nodes, 0);
}

void FlatEnsembleBuilder::set_leaf(Index node, Index first_value) {
  FlatTree& tree = flat_.trees.items.back();
  tree.least_depth = std::min(tree.least_depth, depths_[node]);
  tree.most_depth = std::max(tree.most_depth, depths_[node]);
  flat_.nodes.items[tree.root + node] = {~static_cast<InputKey>(first_value), 0,
                                         static_cast<std::uint32_t>(tree.root + node)};
}

void FlatEnsembleBuilder::set_threshold(Index node, Index left, std::int32_t column, double threshold,
                                        bool missing_goes_left) {
  set_split(node, left, input_key(threshold),
            (2 * position_of(column) + (missing_goes_left ? 0 : 1)) * FlatNode::source_step);
}

void FlatEnsembleBuilder::set_categories(Index node, Index left, std::int32_t column, CategorySet set) {
  set_split(node, left, flat_.sets.items.size(), ~(2 * position_of(column) * FlatNode::source_step));
  flat_.sets.items.push_back(set);
}

CategorySet FlatEnsembleBuilder::set_of(std::span<const std::int32_t> codes) {
  if (flat_.codes.size() + codes.size() > INT32_MAX)
    throw LimitError("The splits of a model can list 2^31 categories at most.");
  CategorySet set{.first_code = static_cast<std::int32_t>(flat_.codes.size())};
  for (const std::int32_t code : codes) code < most_bins ? set.bits.add(code) : flat_.codes.push_back(code);
  set.code_count = static_cast<std::int32_t>(flat_.codes.size()) - set.first_code;
  return set;
}

void FlatEnsembleBuilder::set_split(Index node, Index left, InputKey threshold, std::int32_t source) {
  const Index root = flat_.trees.items.back().root;
  depths_[left] = depths_[left + 1] = depths_[node] + 1;
  flat_.nodes.items[root + node] = {threshold, source, static_cast<std::uint32_t>(root + left)};
}

std::int32_t FlatEnsembleBuilder::position_of(std::int32_t column) {
  if (positions_[column] < 0) {
    if (flat_.used_columns.size() == INT32_MAX / (2 * FlatNode::source_step))
      throw LimitError("The trees of a model can use 2^27 columns at most.");
    positions_[column] = static_cast<std::int32_t>(flat_.used_columns.size());
    flat_.used_columns.push_back(column);
  }
  return positions_[column];
}

}  // namespace orefold::ensemble
