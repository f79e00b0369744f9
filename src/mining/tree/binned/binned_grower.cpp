#include "mining/tree/binned/binned_grower.hpp"

#include <deque>

namespace orefold::tree {
namespace {

Index rows_of(std::span<const PlacedNode> nodes) {
  Index rows = 0;
  for (const PlacedNode& placed : nodes) rows += placed.node->rows();
  return rows;
}

/// Splits the nodes of a level, and returns their children. The largest come first, and one thread alone would keep the
/// others waiting for those. So threads share their rows if `has_only_histograms`, and otherwise their columns.
std::vector<PlacedNode> split_together(Context& context, GrowingTree& tree, std::deque<NodeSplitter>& splitters,
                                       std::span<const PlacedNode> nodes, bool has_only_histograms) {
  const Index all = rows_of(nodes);
  const Index most_alone = std::max<Index>(all / std::max(context.threads() - 1, 1), 1 << 16);
  std::deque<BestSplit> best_splits;
  std::vector<std::array<Index, 3>> tasks;
  for (const PlacedNode& placed : nodes) {
    BestSplit& best_split = best_splits.emplace_back(tree.params(), *placed.node);
    if (has_only_histograms && placed.node->rows() > most_alone && !placed.node->ignores_bins) {
      splitters[0].search_shared(tree, placed, best_split);
      continue;
    }
    const Index parts =
        std::min<Index>(divide_up(placed.node->rows() * context.threads(), all), tree.params().columns.per_draw);
    for (Index part = 0; part < parts; ++part) tasks.push_back({std::ssize(best_splits) - 1, part, parts});
  }
  context.run(std::ssize(tasks), [&](Index task, int worker) {
    const auto [number, part, parts] = tasks[task];
    splitters[worker].search(tree, nodes[number], best_splits[number], part, parts);
  });
  std::vector<std::vector<PlacedNode>> of_workers(context.threads());
  const auto split = [&](Index number, int worker, bool is_shared) {
    splitters[worker].split(tree, nodes[number], best_splits[number], of_workers[worker], is_shared);
  };
  Index shared = 0;
  for (; shared < std::ssize(nodes) && nodes[shared].node->rows() > most_alone; ++shared) split(shared, 0, true);
  context.run(std::ssize(nodes) - shared, [&](Index number, int worker) { split(shared + number, worker, false); });
  std::vector<PlacedNode> children;
  for (const std::vector<PlacedNode>& own : of_workers) children.insert(children.end(), own.begin(), own.end());
  return children;
}

}  // namespace

Index BinnedGrower::least_rows() const {
  return keeps_raw_values_ ? most_small_rows : 0;
}

Index BinnedGrower::working_bytes(Index /*largest_rows*/, Index all_rows) const {
  return all_rows * (data().columns() + Sample::row_bytes);
}

void BinnedGrower::grow(GrowingTree& tree, std::span<Node* const> nodes, NodeRowsGroup& gathered) {
  Context& context = data().context();
  std::vector<Buffer> bins;
  std::deque<Sample> samples;
  std::vector<PlacedNode> waiting;
  for (Index number = 0; Node* node : nodes) {
    NodeRows& rows = gathered[number++];
    rows.move_to(context, host);
    bins.push_back(context.budget(host).allocate(node->rows() * data().columns(), "the binned rows"));
    context.touch_pages(bins.back().data(), node->rows() * data().columns());
    const BinnedRowsView binned{rows.view(), bins.back().data<std::uint8_t>()};
    set_bins(context, binned, quantiser(), keeps_raw_values_);
    waiting.push_back({node, &samples.emplace_back(context.budget(host), quantiser(), binned), 0});
    samples.back().take_all(context, std::array{node->rows()});
  }
  grow_placed(context, tree, quantiser(), keeps_raw_values_, std::move(waiting));
}

void grow_placed(Context& context, GrowingTree& tree, const Quantiser& quantiser, bool keeps_raw_values,
                 std::vector<PlacedNode> waiting) {
  std::deque<NodeSplitter> splitters;
  for (int worker = 0; worker < context.threads(); ++worker)
    splitters.emplace_back(context, quantiser, keeps_raw_values, worker);

  // Threads share the large nodes a level at a time, and then take a whole subtree each.
  const Index most_alone = std::max<Index>(rows_of(waiting) / (4 * context.threads()), 1 << 12);
  // Threads that share rows keep histograms of their own, which many classes would make too large.
  const bool has_only_histograms = !waiting.front().sample->has_entries() &&
                                   std::ranges::max(quantiser.categories) <= missing_cell && quantiser.classes < 32;
  while (true) {
    std::ranges::sort(waiting, std::greater{}, [](const PlacedNode& placed) { return placed.node->rows(); });
    const auto small = std::ranges::partition_point(
        waiting, [&](const PlacedNode& placed) { return placed.node->rows() > most_alone; });
    if (small == waiting.begin()) break;
    std::vector<PlacedNode> next =
        split_together(context, tree, splitters, {waiting.begin(), small}, has_only_histograms);
    next.insert(next.end(), small, waiting.end());
    waiting = std::move(next);
  }
  context.run(std::ssize(waiting), [&](Index number, int worker) { splitters[worker].grow(tree, waiting[number]); });
}

}  // namespace orefold::tree
