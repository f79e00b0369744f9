#include "mining/tree/binned/node_splitter.hpp"

#include <algorithm>

#include "kernels/partition.hpp"
#include "mining/tree/flat_tree.hpp"

namespace orefold::tree {

Sample::Sample(Budget& budget, const Quantiser& quantiser, const BinnedRowsView& data)
    : quantiser_(quantiser),
      data_(data),
      rows_(budget, data.raw.capacity, "the rows of a tree"),
      spare_(budget, data.raw.capacity, "the rows of a tree"),
      uppers_(budget, data.raw.shape.has_targets ? data.raw.capacity * quantiser.outputs : 0, "the rows of a tree") {}

RootSums Sample::draw(const Bootstrap& bootstrap) {
  Index count = 0;
  for (Index row = 0; row < data_.raw.capacity; ++row) {
    rows_[count] = data_.sampled(row, bootstrap);
    count += rows_[count].weight > 0 ? 1 : 0;
  }
  if (count == 0) return {};
  if (quantiser_.has_targets && quantiser_.is_basic) return {.targets = measure(0, count)};
  RootSums sums{Totals(quantiser_.classes + 1)};
  if (!quantiser_.has_targets && quantiser_.outputs == 1) {
    sums.class_rows.resize(quantiser_.classes);
    for (const SampledRow& row : std::span(rows_.data(), count)) {
      sums.totals[row.label] += row.weight;
      ++sums.class_rows[row.label];
    }
    sums.totals.back() = count;
  }
  if (quantiser_.is_basic) return sums;
  if (quantiser_.balances_samples) balance_classes(quantiser_, drawn(0, count), {rows_.data(), rows_.data() + count});
  sums.totals = sums.summary.emplace(summarise(quantiser_, drawn(0, count))).totals;
  sums.outputs = quantiser_.outputs;
  return sums;
}

DrawnRows Sample::drawn(Index first, Index count) const {
  return {{rows_.data() + first, static_cast<std::size_t>(count)},
          entries_->targets(),
          quantiser_.has_targets ? uppers_.data() + first * quantiser_.outputs : nullptr,
          quantiser_.outputs};
}

void Sample::take_all(Context& context, std::span<const Index> node_rows) {
  for (const HostArray<SampledRow>* list : {&rows_, &spare_})
    context.touch_pages(list->data(), list->size() * Index{sizeof(SampledRow)});
  context.for_ranges(rows_.size(), 16, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) rows_[row] = data_.sampled(row, {});
  });
  if (!quantiser_.has_targets) return;
  for (Index first = 0; const Index count : node_rows) measure(std::exchange(first, first + count), count);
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
    : context_(context),
      worker_(worker),
      search_(quantiser, context.instruction_set(), keeps_raw_values),
      entry_search_(quantiser, keeps_raw_values) {}

void NodeSplitter::search(const GrowingTree& tree, const PlacedNode& placed, BestSplit& best_split, Index part,
                          Index parts) {
  const auto& [node, sample, first] = placed;
  if (sample->has_entries())
    return entry_search_.search(tree, *node, *sample->entries_, sample->drawn(first, node->rows()), part, parts,
                                best_split);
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
  const bool is_basic = sample->quantiser_.is_basic;
  std::vector<NodeSummary> summaries;
  if (const Index left_rows = winner->left.back(); !is_basic) {
    summaries = {summarise(sample->quantiser_, sample->drawn(first, left_rows)),
                 summarise(sample->quantiser_, sample->drawn(first + left_rows, node->rows() - left_rows))};
  }
  if (!tree.split(*node, std::move(winner->condition), best_split.evaluator().expanded(winner->left.data()),
                  has_missing, worker_, summaries))
    return;
  for (const PlacedNode child :
       {PlacedNode{node->right, sample, first + node->left->rows()}, {node->left, sample, first}}) {
    if (tree.has_targets() && is_basic)
      GrowingTree::set_targets(*child.node, sample->measure(child.first, child.node->rows()));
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
  if (const EntryRows* entries = placed.sample->entries_)
    return divide_by(
        [goes_left = entry_search_.sides_of(*entries, rows, condition)](Index row) { return goes_left[row]; });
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
