#include "mining/tree/binned/node_splitter.hpp"

#include <algorithm>

#include "kernels/partition.hpp"
#include "mining/tree/flat_tree.hpp"

namespace orefold::tree {

Sample::Sample(Budget& budget, const BinnedRowsView& data)
    : data_(data),
      rows_(budget, data.raw.capacity, "the rows of a tree"),
      spare_(budget, data.raw.capacity, "the rows of a tree"),
      uppers_(budget, data.raw.shape.has_targets ? data.raw.capacity : 0, "the rows of a tree") {}

RootSums Sample::draw(const Bootstrap& bootstrap, Index classes) {
  Index count = 0;
  for (Index row = 0; row < data_.raw.capacity; ++row) {
    rows_[count] = data_.sampled(row, bootstrap);
    count += rows_[count].weight > 0 ? 1 : 0;
  }
  if (data_.raw.shape.has_targets) return {.targets = measure(0, count)};
  RootSums sums{Totals(classes + 1), Totals(classes)};
  for (const SampledRow& row : std::span(rows_.data(), count)) {
    sums.totals[row.label] += row.weight;
    ++sums.class_rows[row.label];
  }
  sums.totals.back() = count;
  return sums;
}

void Sample::take_all(Context& context) {
  for (const HostArray<SampledRow>* list : {&rows_, &spare_})
    context.touch_pages(list->data(), list->size() * Index{sizeof(SampledRow)});
  context.for_ranges(rows_.size(), 16, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) rows_[row] = data_.sampled(row, {});
  });
  if (data_.raw.shape.has_targets) measure(0, rows_.size());
}

TargetMoments Sample::measure(Index first, Index count) const {
  const std::span<const SampledRow> rows(rows_.data() + first, count);
  const double* targets = data_.raw.targets();
  const TargetMoments moments = TargetMoments::of([rows, targets](const auto& visit) {
    for (const SampledRow& row : rows) visit(targets[row.row], row.weight);
  });
  std::ranges::transform(rows, uppers_.data() + first,
                         [targets, scale = TargetScale::of(moments.range)](const SampledRow& row) {
                           return scale.upper(targets[row.row], row.weight);
                         });
  return moments;
}

NodeSplitter::NodeSplitter(Context& context, const Quantiser& quantiser, bool keeps_raw_values, int worker)
    : context_(context), worker_(worker), search_(quantiser, context.instruction_set(), keeps_raw_values) {}

void NodeSplitter::search(const GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split, Index part,
                          Index parts) {
  const auto& [node, sample, first] = placed;
  search_.choose_columns(tree.params().columns, *node, part, parts);
  search_.search(sample->data_, tree.params(), {sample->rows_.data() + first, static_cast<std::size_t>(node->rows())},
                 tree.has_targets() ? sample->uppers_.data() + first : nullptr, best_split);
}

void NodeSplitter::search_shared(const GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split) {
  search_.share_rows(&context_);
  search(tree, placed, best_split);
  search_.share_rows(nullptr);
}

void NodeSplitter::split(GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split,
                         std::vector<PlacedNode>& children, bool is_shared) {
  const auto& [node, sample, first] = placed;
  std::optional<SplitCandidate> winner = best_split.take_winner();
  while (!winner && tree.draw_again(*node)) {
    search(tree, placed, best_split);
    winner = best_split.take_winner();
  }
  if (!winner) return;
  partition(placed, winner->condition, is_shared);
  const bool has_missing = winner->has_missing;
  if (!tree.split(*node, std::move(winner->condition), best_split.evaluator().expanded(winner->left.data()),
                  has_missing, worker_))
    return;
  for (const PlacedNode child :
       {PlacedNode{node->right, sample, first + node->left->rows()}, {node->left, sample, first}}) {
    if (tree.has_targets()) GrowingTree::set_targets(*child.node, sample->measure(child.first, child.node->rows()));
    if (tree.may_split(*child.node)) children.push_back(child);
  }
}

void NodeSplitter::grow(GrowingTree& tree, const PlacedNode& root) {
  for (std::vector<PlacedNode> stack{root}; !stack.empty();) {
    const PlacedNode placed = stack.back();
    stack.pop_back();
    if (placed.node->rows() > 4096) context_.poll_within_task();
    if (!tree.may_split(*placed.node)) continue;
    BestSplit best_split(tree.params(), *placed.node);
    search(tree, placed, best_split);
    split(tree, placed, best_split, stack);
  }
}

/// Puts the left child's rows first.
void NodeSplitter::partition(const PlacedNode& placed, const SplitCondition& condition, bool is_shared) {
  const std::span rows(placed.sample->rows_.data() + placed.first, placed.node->rows());
  SampledRow* spare = placed.sample->spare_.data() + placed.first;
  const auto divide_by = [&](const auto& is_left) {
    const auto is_first = [is_left](const SampledRow& own) { return is_left(own.row); };
    is_shared ? partition_by(context_, rows, spare, is_first) : stable_partition_by(rows, spare, is_first);
  };
  const ThresholdTest test{condition.threshold, condition.missing_goes_left};
  const BinnedRowsView data = placed.sample->data_;
  const Index column = condition.column;
  if (condition.is_raw) return divide_by([=](Index row) { return test.is_left(data.raw.value(column, row)); });
  if (condition.codes.empty()) return divide_by([=](Index row) { return test.bin_is_left(data.bins_of(row)[column]); });
  if (condition.codes.back() < missing_cell) {
    std::array<bool, histogram_cells> goes_left{};
    for (const std::int32_t code : condition.codes) goes_left[code] = true;
    return divide_by([=, table = goes_left.data()](Index row) { return table[data.bins_of(row)[column]]; });
  }
  const FlatTreeView splits{nullptr, condition.codes.data()};
  const FlatNode split{.children = {1, 0, 0}, .code_count = static_cast<std::int32_t>(condition.codes.size())};
  divide_by([=](Index row) { return splits.next(split, data.raw.value(column, row)); });
}

}  // namespace orefold::tree
