#include "mining/tree/histogram_plan.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace orefold::tree {
namespace {

constexpr Index usual_cells = 4096;
constexpr Index few_cells = 512;
constexpr Index top_levels = 4;

/// Each cell is charged this much for the pending ranges that it may leave behind.
constexpr Index side_bytes = 48;

enum Group : std::uint8_t { copied_group, shared_group };

}  // namespace

HistogramPlan::HistogramPlan(const Dataset& data, const Quantiser& quantiser, Strategy strategy, Index waiting)
    : pass_{{}, quantiser},
      strategy_(data.context().config().technique == Technique::automatic ? strategy : Strategy::pure),
      is_sparse_(data.is_sparse()),
      threads_(static_cast<int>(data.global_max(data.context().threads()))),
      shared_(strategy_ == Strategy::horizontal || strategy_ == Strategy::vertical ? Technique::atomic
                                                                                   : data.context().config().technique),
      room_(data.reduction_memory() / 4),
      even_cells_(std::min(room_ / cell_bytes(shared_) / waiting, usual_cells)) {
  pass_.techniques = {static_cast<std::uint8_t>(Technique::replication), static_cast<std::uint8_t>(shared_)};
}

Index HistogramPlan::cell_bytes(Technique technique) const {
  constexpr Index many = 1 << 12;
  const GroupSpec spec{{}, many * (pass_.lanes() + 2), sizeof(Weight)};
  if (technique == Technique::automatic) technique = Technique::atomic;
  return spec.bytes(technique) / many * (technique == Technique::replication ? threads_ : 1) + side_bytes;
}

HistogramLayout HistogramPlan::histogram_for(const PendingRange& range) const {
  const auto [low, high, values] = range.interval;
  HistogramLayout histogram{low, high, 0, 0, 0, range.column, 0, 0, 0, range.is_whole_column(), false};
  if (const Index whole = pass_.quantiser.whole_values(range.column); whole > 0) {
    return {0,   static_cast<double>(whole - 1), 2, 0, static_cast<std::int32_t>(whole), range.column, 0, 0, 0, true,
            true};
  }
  // Where the classes are only noise, bounds rule out little until the cells outnumber the square root of the rows.
  // A sparse column has far fewer values than rows.
  const auto needed =
      range.is_whole_column() && !is_sparse_ ? static_cast<Index>(4 * std::sqrt(static_cast<double>(range.rows))) : 16;
  const Index affordable = std::min<Index>(room_ / cell_bytes(shared_), 1 << 20);
  const Index cells = std::max<Index>(std::min({8 * values, std::max(needed, even_cells_), affordable}), 4);
  const double scale = static_cast<double>(cells) / (high / 2 - low / 2);
  if (scale < HUGE_VAL && !range.goes_by_keys && high - low < HUGE_VAL) {
    histogram.scale = scale;
    histogram.cells = static_cast<std::int32_t>(cells);
    return histogram;
  }
  const std::uint64_t keys = static_cast<std::uint64_t>(key_of(high)) - key_of(low);
  histogram.shift = static_cast<std::uint8_t>(std::bit_width(keys / cells));
  histogram.cells = static_cast<std::int32_t>((keys >> histogram.shift) + 1);
  return histogram;
}

bool HistogramPlan::wants_copies(const PendingRange& range, const HistogramLayout& histogram) const {
  const bool is_small = range.is_whole_column() && histogram.cells <= few_cells;
  const bool is_shallow = range.is_whole_column() && range.depth < top_levels;
  if (strategy_ == Strategy::horizontal) return is_small;
  if (strategy_ == Strategy::vertical) return is_shallow;
  // Copies are not worth another pass.
  const bool fits = histogram.cells * cell_bytes(Technique::replication) < room_ / 8;
  return strategy_ == Strategy::mixed && (is_small || is_shallow) && fits;
}

bool HistogramPlan::take(const PendingRange& range) {
  constexpr std::size_t most_ranges = 1 << 20;
  constexpr Index least_room = 1 << 14;
  HistogramLayout histogram = histogram_for(range);
  histogram.group = wants_copies(range, histogram) ? copied_group : shared_group;
  const Index cells = histogram.cells + (histogram.takes_missing ? 1 : 0);
  const Index bytes = cells * cell_bytes(histogram.group == copied_group ? Technique::replication : shared_);
  if (!ranges_.empty() && (bytes + least_room > room_ || ranges_.size() == most_ranges)) return false;
  room_ -= bytes + Index{sizeof(PendingRange) + sizeof(HistogramLayout)};
  histogram.first_cell = std::exchange(pass_.cells[histogram.group], pass_.cells[histogram.group] + cells);
  pass_.histograms.items.push_back(histogram);
  ranges_.push_back(range);
  return true;
}

HistogramPass HistogramPlan::finish(Node& root, std::span<const FrontierNode> nodes) {
  std::vector<std::vector<Index>> owned(nodes.size());
  for (Index number = 0; number < std::ssize(ranges_); ++number) owned[ranges_[number].owner].push_back(number);
  std::erase_if(owned, [](const auto& numbers) { return numbers.empty(); });
  std::vector<Node*> counted;
  for (std::vector<Index>& numbers : owned) {
    counted.push_back(nodes[ranges_[numbers.front()].owner].node);
    std::ranges::sort(numbers, {}, [&](Index at) { return std::pair(ranges_[at].column, ranges_[at].interval.low); });
  }
  PathsToNodes paths(root, counted, pass_.quantiser);
  pass_.flat_tree = std::move(paths.flat_tree);

  std::vector<PendingRange> unordered = std::exchange(ranges_, {});
  const std::vector<HistogramLayout> taken = std::exchange(pass_.histograms.items, {});
  std::vector<HistogramLayout>& histograms = pass_.histograms.items;
  pass_.histogram_starts = {0};
  for (const Index target : paths.targets) {
    if (pass_.quantiser.has_targets)
      pass_.scales.items.push_back(target >= 0 ? TargetScale::of(counted[target]->targets) : TargetScale{});
    for (const Index number : target >= 0 ? std::span(owned[target]) : std::span<Index>()) {
      ranges_.push_back(std::move(unordered[number]));
      histograms.push_back(taken[number]);
    }
    const auto end = static_cast<std::int32_t>(histograms.size());
    for (std::int32_t at = end - 1; at >= pass_.histogram_starts.back(); --at) {
      histograms[at].column_end =
          at + 1 < end && histograms[at + 1].column == histograms[at].column ? histograms[at + 1].column_end : at + 1;
    }
    pass_.histogram_starts.push_back(end);
  }
  return std::move(pass_);
}

}  // namespace orefold::tree
