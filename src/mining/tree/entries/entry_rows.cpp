#include "mining/tree/entries/entry_rows.hpp"

#include <numeric>

#include "mining/tree/binned/node_splitter.hpp"
#include "orefold/error.hpp"

namespace orefold::tree {
namespace {

constexpr std::string_view of_entries = "the entries of a node";

NodeRowsShape shape_without_values(const Quantiser& quantiser) {
  return {Scalar::float64, 0, true, quantiser.has_targets, true};
}

/// Returns the records, node after node.
HostArray<RowRecord*> records_by_node(Budget& budget, std::span<Index> words, std::span<const Index> node_rows,
                                      Index outputs) {
  std::vector<Index> ends(node_rows.size());
  std::inclusive_scan(node_rows.begin(), node_rows.end(), ends.begin());
  std::vector<Index> awaited(node_rows.begin(), node_rows.end());
  HostArray<RowRecord*> records(budget, ends.back(), of_entries);
  for (Index at = 0; at < std::ssize(words);) {
    auto* record = reinterpret_cast<RowRecord*>(&words[at]);
    require_unchanged(awaited.at(record->slot) > 0);
    records[ends[record->slot] - awaited[record->slot]--] = record;
    at += RowRecord::words(outputs, record->size);
  }
  require_unchanged(std::ranges::max(awaited) == 0);
  return records;
}

void check_targets(std::span<const double> targets, const Quantiser& quantiser) {
  if (quantiser.criterion == Criterion::poisson && (std::ranges::min(targets) < 0 || std::ranges::max(targets) == 0))
    throw InputError("criterion='poisson' requires non-negative y and sum(y) > 0.");
  const auto is_class = [&](double target) {
    return target >= 0 && target < static_cast<double>(quantiser.classes) && target == std::floor(target);
  };
  if (!quantiser.has_targets && !std::ranges::all_of(targets, is_class))
    throw InputError("With several outputs, each target must be the number of a class.");
}

}  // namespace

EntryRows::EntryRows(Dataset& data, NodeEntries nodes, std::span<const Index> node_rows, Index entries)
    : rows_(data.context().budget(host), shape_without_values(nodes.quantiser),
            std::reduce(node_rows.begin(), node_rows.end())) {
  Budget& budget = data.context().budget(host);
  const Index rows = rows_.view().capacity;
  const Index outputs = nodes.quantiser.outputs;
  // These are allocated first, because a pass may take what is spare for its caches.
  targets_ = {budget, rows * outputs, of_entries};
  column_starts_ = {budget, data.width() + 1, of_entries};
  row_starts_ = {budget, rows + 1, of_entries};
  by_column_ = {budget, entries, of_entries};
  by_row_ = {budget, entries, of_entries};
  Reservation held = budget.reserve(rows * (Sample::row_bytes + 8 * outputs), of_entries);
  const Pass pass = RowRecordPass{std::move(nodes), RowRecord::most_words(outputs, rows, entries)};
  const Reduction gathered = data.fold(pass);
  held = {};
  const Quantiser& quantiser = pass.as<RowRecordPass>().nodes.quantiser;
  const HostArray<RowRecord*> records =
      records_by_node(budget, gathered.get<RowRecordGroup>().words(), node_rows, outputs);
  describe_rows(records, quantiser);
  list_by_column(data.context(), records, quantiser);
  list_by_row(budget);
}

Index EntryRows::bytes(const Dataset& data, const Quantiser& quantiser, Index rows, Index entries) {
  const Index of_row = shape_without_values(quantiser).row_bytes() + Sample::row_bytes + 16 * quantiser.outputs + 16;
  return 8 * RowRecord::most_words(quantiser.outputs, rows, entries) + rows * of_row + 8 * data.width() +
         entries * Index{sizeof(ColumnEntry) + sizeof(RowEntry)};
}

void EntryRows::describe_rows(std::span<RowRecord* const> records, const Quantiser& quantiser) {
  const NodeRowsView view = rows_.view();
  Index entries = row_starts_[0] = 0;
  for (Index row = 0; RowRecord* record : records) {
    std::copy_n(record->targets(), quantiser.outputs, &targets_[row * quantiser.outputs]);
    view.weights()[row] = record->weight;
    view.numbers()[row] = record->number;
    if (quantiser.has_targets) view.targets()[row] = record->targets()[0];
    entries += record->size;
    row_starts_[++row] = static_cast<std::uint32_t>(entries);
  }
  require_unchanged(entries == size());
  check_targets(targets_, quantiser);
  for (Index row = 0; row < rows(); ++row)
    view.labels()[row] = quantiser.has_targets ? 0 : static_cast<Label>(targets_[row * quantiser.outputs]);
}

void EntryRows::list_by_column(Context& context, std::span<RowRecord* const> records, const Quantiser& quantiser) {
  const Index outputs = quantiser.outputs;
  std::ranges::fill(column_starts_, 0);
  for (RowRecord* record : records) {
    for (const std::int32_t column : std::span(record->columns(outputs), record->size)) ++column_starts_[column];
  }
  // This is a counting sort, after which each column's end has become its start.
  std::inclusive_scan(column_starts_.begin(), column_starts_.end(), column_starts_.begin());
  for (std::uint32_t row = 0; RowRecord* record : records) {
    for (Index at = 0; at < record->size; ++at)
      by_column_[--column_starts_[record->columns(outputs)[at]]] = {record->values(outputs)[at], row, 0};
    ++row;
  }
  const QuantiserView view = quantiser.view(host_arrays);
  context.for_ranges(columns(), 64 * (size() / columns() + 1), [&](Index first, Index last) {
    for (Index column = first; column < last; ++column) {
      const std::span own(by_column_.data() + column_starts_[column], of_column(column).size());
      const auto missing =
          std::ranges::partition(own, [](const ColumnEntry& entry) { return !is_missing(entry.value); });
      std::ranges::sort(own.begin(), missing.begin(), {}, &ColumnEntry::value);
      if (!view.has_bins(column)) continue;
      for (ColumnEntry& entry : own) entry.bin = static_cast<std::int32_t>(view.bins.bin_of(column, entry.value));
    }
  });
}

void EntryRows::list_by_row(Budget& budget) {
  const HostArray<std::uint32_t> next(budget, rows(), of_entries);
  std::copy_n(row_starts_.begin(), rows(), next.begin());
  for (RowEntry column = 0, position = 0; position < static_cast<RowEntry>(size()); ++position) {
    while (column_starts_[static_cast<Index>(column) + 1] <= position) ++column;
    by_row_[next[by_column_[static_cast<Index>(position)].row]++] = column << 32 | position;
  }
}

}  // namespace orefold::tree
