#pragma once

// These passes count and gather the entries of rows. Their steps are in ../cpu_steps.cpp and ../cuda_steps.cu.

#include "mining/tree/entries/row_records.hpp"
#include "mining/tree/passes.hpp"

namespace orefold::tree {

/// Finds the rows of some nodes, and their entries, on either device.
struct NodeEntriesView {
  FlatTreeView flat_tree;
  QuantiserView quantiser;
  const std::int32_t* slots;

  OREFOLD_SHARED std::int32_t slot_of(const Block& block, Index row) const {
    return slots[flat_tree.leaf_of(block, row)];
  }

  /// Calls `visit(column, value)` for each value other than zero. A missing value is one.
  template <class Visit>
  OREFOLD_SHARED void for_each_entry(const Block& block, Index row, const Visit& visit) const {
    if (is_sparse(block)) {
      const SparseRow own = row_of(block.entries, row);
      for (Index at = 0; at < own.size; ++at) {
        if (own.values[at] != 0) visit(own.columns[at], own.values[at]);
      }
      return;
    }
    for (std::int32_t column = 0; column < block.columns; ++column) {
      const double raw = block.type == Scalar::float32 ? features_of<float>(block, row)[column]
                                                       : features_of<double>(block, row)[column];
      const double value = quantiser.categories[column] > 0 ? quantiser.value(raw, column) : raw;
      if (value != 0) visit(column, value);
    }
  }

  OREFOLD_SHARED std::int32_t size_of(const Block& block, Index row) const {
    std::int32_t size = 0;
    for_each_entry(block, row, [&size](std::int32_t /*column*/, double /*value*/) { ++size; });
    return size;
  }
};

/// Names some leaves of a flat tree. By default, that is one node with all the rows.
struct NodeEntries {
  Quantiser quantiser;
  FlatTree flat_tree{{{FlatNode{}}}, {}};
  std::vector<std::int32_t> slots{0};  ///< It has each flat node's position among those leaves, or -1.

  NodeEntriesView view(auto&& place) const { return {flat_tree.view(place), quantiser.view(place), place(slots)}; }

  static void fields(auto& self, auto&& visit) {
    visit("quantiser", self.quantiser);
    visit("flat_tree", self.flat_tree);
    visit("slots", self.slots);
  }
};

/// Describes how large a node is. Only rows that have weight count.
struct EntryCounts {
  static constexpr Index sums = 3;

  Index rows = 0;
  Index entries = 0;
  Weight weight = 0;
};

/// Totals the EntryCounts of some nodes, or those of each class.
struct EntryCountPass {
  static constexpr auto name = "tree.entry_counts";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  NodeEntries nodes;
  bool is_by_class = false;

  struct Rows {
    NodeEntriesView nodes;
    bool is_by_class;

    template <class Out>
    OREFOLD_SHARED void operator()(const Block& block, Index row, Out& totals) const {
      const Weight weight = nodes.quantiser.weight(block, row);
      const Index slot = weight == 0 ? -1 : is_by_class ? block.labels[row] : nodes.slot_of(block, row);
      if (slot < 0) return;
      const Index size = nodes.size_of(block, row);
      totals.add(EntryCounts::sums * slot, 1);
      totals.add(EntryCounts::sums * slot + 1, size);
      totals.add(EntryCounts::sums * slot + 2, weight);
    }
  };

  Rows rows(auto&& place, const Shard& /*shard*/) const { return {nodes.view(place), is_by_class}; }
  Index slots() const { return is_by_class ? nodes.quantiser.classes : std::ranges::max(nodes.slots) + 1; }
  Index sum_count() const { return EntryCounts::sums * slots(); }
  static Index maximum_slots() { return 1; }
  Reduction reduction(Index /*columns*/) const { return RowTotals::of_size(sum_count(), maximum_slots()); }
  static Index work_per_value() { return 8; }

  static void fields(auto& self, auto&& visit) {
    visit("nodes", self.nodes);
    visit("is_by_class", self.is_by_class);
  }
};

/// Brings the rows of some nodes to the driver, as records.
struct RowRecordPass {
  static constexpr auto name = "tree.row_records";
  static constexpr std::array layouts{FeatureLayout::dense, FeatureLayout::sparse};

  NodeEntries nodes;
  Index words = 0;

  struct Rows {
    NodeEntriesView nodes;
    Index outputs;

    /// `claim(words)` returns the place for a record, or null if there is none.
    template <class Claim>
    OREFOLD_SHARED void operator()(const Block& block, Index row, const Claim& claim) const {
      const Weight weight = nodes.quantiser.weight(block, row);
      const std::int32_t slot = weight == 0 ? -1 : nodes.slot_of(block, row);
      if (slot < 0) return;
      const std::int32_t size = nodes.size_of(block, row);
      auto* record = reinterpret_cast<RowRecord*>(claim(RowRecord::words(outputs, size)));
      if (record == nullptr) return;
      *record = {block.first_row + row, weight, slot, size};
      for (Index output = 0; output < outputs; ++output)
        record->targets()[output] =
            block.targets != nullptr ? block.targets[row * outputs + output] : block.labels[row];
      double* values = record->values(outputs);
      std::int32_t* columns = record->columns(outputs);
      if (size % 2 != 0) columns[size] = 0;
      nodes.for_each_entry(block, row, [&](std::int32_t column, double value) {
        *values++ = value;
        *columns++ = column;
      });
    }
  };

  Rows rows(auto&& place) const { return {nodes.view(place), nodes.quantiser.outputs}; }
  Reduction reduction(Index /*columns*/) const { return Reduction::of(RowRecordGroup(words)); }
  static Index work_per_value() { return 16; }

  static void fields(auto& self, auto&& visit) {
    visit("nodes", self.nodes);
    visit("words", self.words);
  }
};

std::unique_ptr<Step> cpu_step(const EntryCountPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const RowRecordPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const EntryCountPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const RowRecordPass& pass, Shard& shard);

inline std::vector<EntryCounts> count_entries(Dataset& data, const EntryCountPass& pass) {
  const Reduction result = data.fold(pass);
  const RowTotals totals{result};
  std::vector<EntryCounts> counts(pass.slots());
  for (Index first = 0; EntryCounts& own : counts) {
    own = {totals.sum(first), totals.sum(first + 1), totals.sum(first + 2)};
    first += EntryCounts::sums;
  }
  return counts;
}

}  // namespace orefold::tree
