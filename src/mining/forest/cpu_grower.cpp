#include "mining/forest/cpu_grower.hpp"

#include <algorithm>

namespace orefold::forest {
namespace {

using tree::Node;

/// Moves the rows for which `is_left(row)` holds to the front. Both sides keep their order, and so read memory forwards.
template <class IsLeft>
void partition_by(std::span<SampledRow> rows, SampledRow* spare, const IsLeft& is_left) {
  SampledRow* front = rows.data();
  SampledRow* back = spare;
  // All of a batch's sides are found before any row moves, so that their loads overlap.
  std::array<std::uint8_t, 256> goes_left;
  for (std::span<const SampledRow> rest = rows; !rest.empty();) {
    const auto batch = rest.first(std::min(rest.size(), goes_left.size()));
    for (std::size_t at = 0; at < batch.size(); ++at) goes_left[at] = is_left(batch[at].row);
    for (std::size_t at = 0; at < batch.size(); ++at) {
      *front = *back = batch[at];
      front += goes_left[at];
      back += 1 - goes_left[at];
    }
    rest = rest.subspan(batch.size());
  }
  std::copy(spare, back, front);
}

}  // namespace

CpuGrower::CpuGrower(Context& context, const tree::Quantiser& quantiser, int worker)
    : context_(context), quantiser_(quantiser), worker_(worker), search_(quantiser, context.instruction_set()) {}

tree::RootSums CpuGrower::draw(const BinnedRowsView& data, const Bootstrap& bootstrap) {
  data_ = data;
  Budget& budget = context_.budget(host);
  const Index capacity = data.raw.capacity;
  if (spare_.size() < capacity) {
    rows_ = {};
    spare_ = {};
    uppers_ = {};
    rows_ = {budget, capacity, "the rows of a tree"};
    spare_ = {budget, capacity, "the rows of a tree"};
    uppers_ = {budget, quantiser_.has_targets ? capacity : 0, "the rows of a tree"};
  }
  Index count = 0;
  for (Index row = 0; row < capacity; ++row) {
    rows_[count] = data.sampled(row, bootstrap);
    count += rows_[count].weight > 0 ? 1 : 0;
  }
  const std::span<const SampledRow> rows(rows_.data(), count);
  if (quantiser_.has_targets) return {.targets = moments_of(rows)};
  tree::RootSums sums{tree::Totals(quantiser_.classes + 1), tree::Totals(quantiser_.classes)};
  for (const SampledRow& row : rows) {
    sums.totals[row.label] += row.weight;
    ++sums.class_rows[row.label];
  }
  sums.totals.back() = count;
  return sums;
}

tree::TargetMoments CpuGrower::moments_of(std::span<const SampledRow> rows) const {
  return tree::TargetMoments::of([rows, targets = data_.raw.targets()](const auto& visit) {
    for (const SampledRow& row : rows) visit(targets[row.row], row.weight);
  });
}

void CpuGrower::grow(tree::GrowingTree& tree, Node& root) {
  for (std::vector<std::pair<Node*, SampledRow*>> stack{{&root, rows_.data()}}; !stack.empty();) {
    const auto [node, first] = stack.back();
    stack.pop_back();
    if (node->rows() > 4096) context_.poll_within_task();
    if (!tree.may_split(*node) || !split(tree, *node, {first, first + node->rows()})) continue;
    for (const auto& [child, own] : {std::pair(node->right, first + node->left->rows()), std::pair(node->left, first)}) {
      if (tree.has_targets()) tree::GrowingTree::set_targets(*child, moments_of({own, own + child->rows()}));
      stack.emplace_back(child, own);
    }
  }
}

bool CpuGrower::split(tree::GrowingTree& tree, Node& node, std::span<SampledRow> rows) {
  tree::BestSplit best_split(tree.params(), node);
  if (const double* targets = data_.raw.targets()) {
    std::ranges::transform(rows, uppers_.data(), [targets, scale = best_split.evaluator().scale()](const SampledRow& row) {
      return scale.upper(targets[row.row], row.weight);
    });
  }
  std::optional<tree::SplitCandidate> winner;
  do {
    search_.search(data_, tree.params(), node, rows, uppers_.data(), best_split);
    winner = best_split.take_winner();
  } while (!winner && tree.draw_again(node));
  if (!winner) return false;
  const bool has_missing = partition(winner->condition, rows);
  return tree.split(node, std::move(winner->condition), best_split.evaluator().expanded(winner->left.data()),
                    has_missing, worker_);
}

/// Puts the left child's rows first. For a column of numbers, it returns whether any row lacks a value.
bool CpuGrower::partition(const tree::SplitCondition& condition, std::span<SampledRow> rows) {
  const ThresholdTest test{condition.threshold, condition.missing_goes_left};
  const BinnedRowsView data = data_;
  const Index column = condition.column;
  bool has_missing = false;
  if (!condition.codes.empty()) {
    const tree::FlatTreeView splits{nullptr, condition.codes.data()};
    const tree::FlatNode split{.children = {1, 0, 0}, .code_count = static_cast<std::int32_t>(condition.codes.size())};
    partition_by(rows, spare_.data(), [&](Index row) { return splits.next(split, data.raw.value(column, row)); });
  } else if (std::ssize(rows) <= most_small_rows) {
    partition_by(rows, spare_.data(), [&](Index row) {
      const double value = data.raw.value(column, row);
      has_missing |= is_missing(value);
      return test.is_left(value);
    });
  } else {
    partition_by(rows, spare_.data(), [&](Index row) {
      const Index bin = data.bins_of(row)[column];
      has_missing |= bin == missing_cell;
      return test.bin_is_left(bin);
    });
  }
  return has_missing;
}

}  // namespace orefold::forest
