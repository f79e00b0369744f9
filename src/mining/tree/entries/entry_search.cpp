#include "mining/tree/entries/entry_search.hpp"

#include <bit>

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::tree {
namespace {

/// Reading an entry costs 1. Sorting one costs about this much, and so does fetching the start of a column.
constexpr double cost_of_a_jump = 12;

/// The entries of the row or column so many places ahead are fetched.
constexpr Index fetched_ahead = 4;

template <class Entry>
void prefetch_start(std::span<const Entry> entries) {
  const std::span<const std::byte> bytes = std::as_bytes(entries);
  for (std::size_t at = 0; at < std::min<std::size_t>(bytes.size(), 512); at += 64) __builtin_prefetch(&bytes[at]);
}

std::int32_t column_of(EntryRows::RowEntry entry) {
  return static_cast<std::int32_t>(entry >> 32);
}

Index position_of(EntryRows::RowEntry entry) {
  return static_cast<std::uint32_t>(entry);
}

}  // namespace

void EntrySearch::search(const GrowingTree& tree, const Node& node, const EntryRows& entries, const DrawnRows& rows,
                         Index part, Index parts, BestSplit& best_split) {
  const bool is_raw = keeps_raw_values_ && (rows.size() <= most_small_rows || node.ignores_bins);
  entries_ = &entries;
  sees_bins_ = !is_raw && !quantiser_.bins.empty();
  positions_.resize(entries.rows());
  Index own_entries = 0;
  for (std::uint32_t position = 0; const SampledRow& row : rows.rows) {
    positions_[row.row] = ++position;
    own_entries += std::ssize(entries.of_row(row.row));
  }
  const ColumnSampler& sampler = tree.params().columns;
  const Index first = sampler.size_of(node.draw) * part / parts;
  const Index last = sampler.size_of(node.draw) * (part + 1) / parts;
  const ColumnDraws draws = sampler.draws_of(node.random);
  drawn_.clear();
  for (Index at = first; at < last && !sampler.takes_all(); ++at)
    drawn_.push_back(draws[node.draw * Index{sampler.per_draw} + at]);

  sweep_.begin(tree, node, rows, is_raw, best_split);
  const double share = static_cast<double>(last - first) / static_cast<double>(entries.columns());
  const double by_rows = static_cast<double>(own_entries) * (1 + share * cost_of_a_jump);
  const double by_columns =
      share * (static_cast<double>(entries.size()) + static_cast<double>(entries.columns()) * cost_of_a_jump);
  by_rows < by_columns ? search_by_rows(first, last, rows) : search_by_columns(first, last);
  for (const SampledRow& row : rows.rows) positions_[row.row] = 0;
}

void EntrySearch::search_by_columns(Index first, Index last) {
  for (Index at = first; at < last; ++at) {
    const auto column = drawn_.empty() ? static_cast<std::int32_t>(at) : drawn_[at - first];
    if (at + fetched_ahead < last && !drawn_.empty())
      prefetch_start(entries_->of_column(drawn_[at + fetched_ahead - first]));
    const std::span<const EntryRows::ColumnEntry> own = entries_->of_column(column);
    if (found_.size() <= own.size()) found_.resize(own.size() + 1);
    // No branch depends on whether a row is in the node.
    std::size_t count = 0;
    for (std::size_t number = 0; number < own.size(); ++number) {
      found_[count] = number;
      count += positions_[own[number].row] != 0 ? 1 : 0;
    }
    for (const bool is_binned = has_bins(column); const std::size_t number : std::span(found_).first(count))
      keep(own[number], is_binned);
    sweep(column);
  }
}

void EntrySearch::search_by_rows(Index first, Index last, const DrawnRows& rows) {
  is_drawn_.resize(entries_->columns());
  for (const std::int32_t column : drawn_) is_drawn_[column] = 1;
  std::size_t count = 0;
  for (Index at = 0; at < rows.size(); ++at) {
    prefetch_start(entries_->of_row(rows.rows[std::min(at + fetched_ahead, rows.size() - 1)].row));
    const std::span<const EntryRows::RowEntry> own = entries_->of_row(rows.rows[at].row);
    if (found_.size() <= count + own.size()) found_.resize(2 * (count + own.size()) + 1);
    for (const EntryRows::RowEntry entry : own) {
      const std::int32_t column = column_of(entry);
      found_[count] = entry;
      count += drawn_.empty() ? std::size_t{column >= first && column < last} : is_drawn_[column];
    }
  }
  for (const std::int32_t column : drawn_) is_drawn_[column] = 0;
  sort_found(count);
  for (std::size_t at = 0; at < count; ++at) {
    __builtin_prefetch(&(*entries_)[position_of(found_[std::min(at + 16, count - 1)])]);
    const std::int32_t column = column_of(found_[at]);
    keep((*entries_)[position_of(found_[at])], has_bins(column));
    if (at + 1 == count || column_of(found_[at + 1]) != column) sweep(column);
  }
}

/// The order of their positions is that of their columns, and then of their values.
void EntrySearch::sort_found(std::size_t count) {
  if (count < 256) return std::sort(found_.begin(), found_.begin() + static_cast<Index>(count));
  if (found_.size() < 2 * count) found_.resize(2 * count);
  auto* words = reinterpret_cast<keyed::Word*>(found_.data());
  const auto bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(entries_->size())));
  keyed::sort_on_cpu(nullptr, {words}, {words + count}, static_cast<Index>(count), bits);
}

void EntrySearch::keep(const EntryRows::ColumnEntry& entry, bool is_binned) {
  kept_.push_back({is_binned && !is_missing(entry.value) ? entry.bin : entry.value, positions_[entry.row] - 1});
}

void EntrySearch::sweep(std::int32_t column) {
  if (kept_.empty()) return;
  const double zero = has_bins(column) ? static_cast<double>(quantiser_.bins.view(host_arrays).bin_of(column, 0)) : 0;
  sweep_.offer(column, kept_, zero);
  kept_.clear();
}

const std::uint8_t* EntrySearch::sides_of(const EntryRows& entries, std::span<const SampledRow> rows,
                                          const SplitCondition& condition) {
  const std::int32_t column = condition.column;
  const ThresholdTest test{
      condition.is_raw ? condition.threshold : quantiser_.raw_threshold(column, condition.threshold),
      condition.missing_goes_left};
  const auto is_left = [&](double value) {
    if (condition.codes.empty()) return test.is_left(value);
    return !is_missing(value) && std::ranges::binary_search(condition.codes, static_cast<std::int32_t>(value));
  };
  goes_left_.resize(entries.rows());
  for (const bool with_zero = is_left(0); const SampledRow& row : rows) goes_left_[row.row] = with_zero ? 1 : 0;
  if (static_cast<double>(entries.of_column(column).size()) < cost_of_a_jump * static_cast<double>(rows.size())) {
    for (const EntryRows::ColumnEntry& entry : entries.of_column(column))
      goes_left_[entry.row] = is_left(entry.value) ? 1 : 0;
    return goes_left_.data();
  }
  for (const SampledRow& row : rows) {
    const std::span<const EntryRows::RowEntry> own = entries.of_row(row.row);
    const auto entry = std::ranges::lower_bound(own, column, {}, column_of);
    if (entry != own.end() && column_of(*entry) == column)
      goes_left_[row.row] = is_left(entries[position_of(*entry)].value) ? 1 : 0;
  }
  return goes_left_.data();
}

}  // namespace orefold::tree
