#include "mining/tree/entries/entry_grower.hpp"

#include "core/message.hpp"
#include "mining/tree/binned/binned_grower.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {

Index EntryGrower::bytes(Index /*largest_rows*/, Index rows, Index entries) const {
  return entries <= EntryRows::most_entries ? EntryRows::bytes(data_, quantiser_, rows, entries) : INT64_MAX;
}

NodeEntries EntryGrower::entries_of(GrowingTree& tree, std::span<Node* const> nodes) const {
  PathsToNodes paths(tree.root(), nodes, quantiser_);
  return {quantiser_, std::move(paths.flat_tree), {paths.targets.begin(), paths.targets.end()}};
}

void EntryGrower::measure(GrowingTree& tree, std::span<FrontierNode> nodes) {
  if (nodes.empty()) return;
  std::vector<Node*> counted(nodes.size());
  std::ranges::transform(nodes, counted.begin(), &FrontierNode::node);
  data_.context().begin_stage("Measuring", 1);
  for (Index number = 0; const EntryCounts& counts : count_entries(data_, {entries_of(tree, counted)}))
    nodes[number++].entries = counts.entries;
}

void EntryGrower::finish(GrowingTree& tree, std::span<Node* const> nodes, Index entries) {
  Context& context = data_.context();
  std::vector<Index> node_rows(nodes.size());
  std::ranges::transform(nodes, node_rows.begin(), &Node::rows);
  const EntryRows rows(data_, entries_of(tree, nodes), node_rows, entries);
  Sample sample(context.budget(host), quantiser_, rows);
  sample.take_all(context, node_rows);
  std::vector<PlacedNode> placed;
  placed.reserve(nodes.size());
  for (Index first = 0; Node* node : nodes)
    placed.push_back({node, &sample, std::exchange(first, first + node->rows())});
  grow_placed(context, tree, quantiser_, keeps_raw_values_, std::move(placed));
}

EntryCounts count_all_entries(Dataset& data, const Quantiser& quantiser) {
  const EntryCounts counts = count_entries(data, {{quantiser}}).front();
  if (counts.rows == 0) refuse_weightless_rows();
  return counts;
}

std::unique_ptr<EntryRows> gather_all_entries(Dataset& data, const Quantiser& quantiser, const EntryCounts& counts) {
  const Index bytes = EntryRows::bytes(data, quantiser, counts.rows, counts.entries);
  // The last third is for reading rows, and for the nodes.
  if (std::max(counts.rows, counts.entries) <= EntryRows::most_entries && bytes <= data.reduction_memory() / 3 * 2) {
    data.context().begin_stage("Gathering", 1);
    return std::make_unique<EntryRows>(data, NodeEntries{quantiser}, std::span(&counts.rows, 1), counts.entries);
  }
  if (quantiser.is_basic) return nullptr;
  throw LimitError(message(
      "With several outputs, monotonic_cst, splitter='random', 'balanced_subsample', ",
      "or the absolute or Poisson error, trees grow in one process's memory, from fewer than 2^32 values. These ",
      counts.entries, " values need a memory_limit of about ", divide_up(bytes / 2 * 3, Index{1} << 20), " MiB."));
}

std::unique_ptr<GrowingTree> grow_from_entries(Dataset& data, const Quantiser& quantiser, const Options& options,
                                               const ColumnSampler& columns, RandomStream random) {
  Context& context = data.context();
  const std::unique_ptr<EntryRows> rows = gather_all_entries(data, quantiser, count_all_entries(data, quantiser));
  Sample sample(context.budget(host), quantiser, *rows);
  auto tree = std::make_unique<GrowingTree>(context, options, columns, random, sample.draw({}));
  context.begin_stage("Growing", 1);
  if (tree->may_split(tree->root())) grow_placed(context, *tree, quantiser, false, {{&tree->root(), &sample, 0}});
  context.count_pass();
  return tree;
}

}  // namespace orefold::tree
