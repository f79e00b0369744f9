#pragma once

// These are the passes of a tree. Their steps are in cpu_histograms.cpp, cpu_steps.cpp and cuda_steps.cu.

#include <array>

#include "engine/row_totals.hpp"
#include "mining/tree/flat_tree.hpp"
#include "mining/tree/node_rows.hpp"
#include "mining/tree/quantiser.hpp"

namespace orefold::tree {

/// Lays out the histogram of one range of one column, for the rows of one node. Its buckets are called cells, because
/// bins are those of `max_bins`.
struct HistogramLayout {
  double low;
  double high;
  double scale;  ///< It multiplies half the distance from `low`. If it is 0, a cell spans 2^shift keys.
  Index first_cell;
  std::int32_t cells;
  std::int32_t column;
  std::int32_t column_end;  ///< This is the end of the node's histograms for this column, which ascend.
  std::uint8_t shift;
  std::uint8_t group;
  bool takes_missing;  ///< If it is set, one more cell counts the missing values.
  bool is_whole;       ///< If it is set, cell i has only the value low + i.

  /// Returns a value's cell, which never falls as the value rises.
  OREFOLD_SHARED Index cell_of(double value) const {
    if (scale == 0) {
      return static_cast<Index>((static_cast<std::uint64_t>(key_of(value)) - key_of(low)) >> shift);
    }
    const auto cell = static_cast<Index>((value / 2 - low / 2) * scale);
    return cell < cells ? cell : cells - 1;
  }

  /// Calls `add(histogram, cell, value)` if this histogram counts the value.
  template <class Add>
  OREFOLD_SHARED void count(double value, const Add& add) const {
    if (value >= low && value <= high) add(*this, first_cell + cell_of(value), value);
    if (is_missing(value) && takes_missing) add(*this, first_cell + cells, 0.0);
  }
};

/// Views a HistogramPass on either device.
struct HistogramView {
  FlatTreeView flat_tree;
  QuantiserView quantiser;
  const HistogramLayout* histograms;
  const std::int32_t* histogram_starts;
  const TargetScale* scales;

  /// Calls `add(histogram, cell, value)` for each of the row's values that its leaf counts.
  template <class T, class Add>
  OREFOLD_SHARED void count(const T* row, std::int32_t leaf, const Add& add) const {
    for (std::int32_t first = histogram_starts[leaf]; first < histogram_starts[leaf + 1];
         first = histograms[first].column_end) {
      count_value(first, row[histograms[first].column], add);
    }
  }

  /// Does the same for a sparse row's entries. The driver adds the zeros, which are what those leave of a total.
  template <class Add>
  OREFOLD_SHARED void count(const SparseFeatures& features, std::int32_t leaf, const Add& add) const {
    const SparseRow& row = features.row;
    std::int32_t first = histogram_starts[leaf];
    const std::int32_t last = histogram_starts[leaf + 1];
    for (Index at = 0; at < row.size && first < last; ++at) {
      for (std::int32_t end = last; first < end;) {
        const std::int32_t middle = first + (end - first) / 2;
        histograms[middle].column < row.columns[at] ? first = middle + 1 : end = middle;
      }
      if (first < last && histograms[first].column == row.columns[at]) count_value(first, row.values[at], add);
    }
  }

  /// `first` is the first of a leaf's histograms for the value's column.
  template <class Add>
  OREFOLD_SHARED void count_value(std::int32_t first, double raw, const Add& add) const {
    const HistogramLayout* histogram = histograms + first;
    const double value = quantiser.value(raw, histogram->column);
    for (std::int32_t size = histogram->column_end - first; size > 1; size -= size / 2) {
      histogram += histogram[size / 2].low <= value ? size / 2 : 0;
    }
    histogram->count(value, add);
  }
};

/// Builds class histograms of ranges of values, which are RainForest's attribute-value counts. A cell has each class's
/// weight and then, if rows are weighted, the number of its rows. Beside that it has its lowest key, and its highest
/// key negated.
struct HistogramPass {
  static constexpr auto name = "tree.histograms";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};
  static constexpr std::size_t groups = 2;

  FlatTree flat_tree;
  Quantiser quantiser;
  Structs<HistogramLayout> histograms{};
  std::vector<std::int32_t> histogram_starts{};  ///< It has each flat node's first histogram, and then their number.
  std::vector<Index> cells = std::vector<Index>(groups);
  std::vector<std::uint8_t> techniques = std::vector<std::uint8_t>(groups);
  Structs<TargetScale> scales{};  ///< It has an entry for each flat node, if the rows have targets.

  Index lanes() const { return quantiser.classes + (quantiser.is_weighted() ? 1 : 0); }

  static Tallies& weights(const Reduction& reduction, std::size_t group) { return reduction.get<Tallies>(2 * group); }
  static Minima& extremes(const Reduction& reduction, std::size_t group) {
    return reduction.get<Minima>(2 * group + 1);
  }

  Reduction reduction(Index /*columns*/) const {
    Reduction all;
    for (std::size_t group = 0; group < groups; ++group) {
      const auto technique = static_cast<Technique>(techniques[group]);
      all.add(Tallies(cells[group] * lanes(), "the counts of values", technique));
      all.add(Minima(cells[group] * 2, "the extremes of values", technique));
    }
    return all;
  }
  static Index work_per_value() { return 64; }

  HistogramView view(auto&& place) const {
    return {flat_tree.view(place), quantiser.view(place), place(histograms.items), place(histogram_starts),
            place(scales.items)};
  }

  static void fields(auto& self, auto&& visit) {
    visit("flat_tree", self.flat_tree);
    visit("quantiser", self.quantiser);
    visit("histograms", self.histograms);
    visit("histogram_starts", self.histogram_starts);
    visit("cells", self.cells);
    visit("techniques", self.techniques);
    visit("scales", self.scales);
  }
};

/// Brings the rows of some nodes to the driver.
struct NodeRowsPass {
  static constexpr auto name = "tree.node_rows";

  FlatTree flat_tree;
  Quantiser quantiser;
  Scalar type = Scalar::float64;
  bool is_by_rows = false;            ///< Rows that are gathered so keep their raw values.
  std::vector<std::int32_t> slots{};  ///< It has each flat node's position in the group, or -1.
  std::vector<Index> sizes{};         ///< It has the number of rows of each gathered node.

  NodeRowsShape shape(Index columns) const {
    return {type, columns, quantiser.is_weighted(), quantiser.has_targets, is_by_rows};
  }
  Reduction reduction(Index columns) const { return Reduction::of(NodeRowsGroup(shape(columns), sizes)); }
  static Index work_per_value() { return 16; }

  static void fields(auto& self, auto&& visit) {
    visit("flat_tree", self.flat_tree);
    visit("quantiser", self.quantiser);
    visit("type", self.type);
    visit("is_by_rows", self.is_by_rows);
    visit("slots", self.slots);
    visit("sizes", self.sizes);
  }
};

/// Totals the TargetMoments of some nodes, as one run of `moments_in_two_runs`.
struct MomentsPass {
  static constexpr auto name = "tree.moments";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  FlatTree flat_tree;
  Quantiser quantiser;
  std::vector<std::int32_t> slots{};  ///< It has each flat node's position among the scales, or -1.
  Structs<TargetScale> scales{};

  struct Rows {
    FlatTreeView flat_tree;
    QuantiserView quantiser;
    const std::int32_t* slots;
    const TargetScale* scales;

    template <class Out>
    OREFOLD_SHARED void operator()(const Block& block, Index row, Out& totals) const {
      const Weight weight = quantiser.weight(block, row);
      if (weight == 0) return;
      const Index slot = slots[flat_tree.leaf_of(block, row)];
      if (slot < 0) return;
      TargetMoments own{{block.targets[row], block.targets[row]}};
      own.sums.add(scales[slot], block.targets[row], weight);
      add_moments(totals, slot, own);
    }
  };

  Rows rows(auto&& place, const Shard& /*shard*/) const {
    return {flat_tree.view(place), quantiser.view(place), place(slots), place(scales.items)};
  }
  Index sum_count() const { return TargetSums::count * std::ssize(scales.items); }
  Index maximum_slots() const { return 2 * std::ssize(scales.items); }
  Reduction reduction(Index /*columns*/) const { return RowTotals::of_size(sum_count(), maximum_slots()); }
  static Index work_per_value() { return 16; }

  static void fields(auto& self, auto&& visit) {
    visit("flat_tree", self.flat_tree);
    visit("quantiser", self.quantiser);
    visit("slots", self.slots);
    visit("scales", self.scales);
  }
};

std::unique_ptr<Step> cpu_step(const HistogramPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const NodeRowsPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const MomentsPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const HistogramPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const NodeRowsPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const MomentsPass& pass, Shard& shard);

}  // namespace orefold::tree
