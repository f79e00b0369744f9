#include <algorithm>

#include "mining/tree/cpu_rows.hpp"

namespace orefold::tree {
namespace {

/// Adds one block to the histograms. It counts one column of one leaf at a time, so that the branches repeat. Cells are
/// found before any is updated, which lets the updates wait for memory together.
class HistogramBuilder {
 public:
  HistogramBuilder(const HistogramPass& pass, const Block& block, const Reduction& reduction)
      : view_(pass.view(host_arrays)),
        block_(block),
        lanes_(pass.lanes()),
        groups_{{reduction, 0, block.worker}, {reduction, 1, block.worker}} {}

  void run() {
    const std::vector<std::int32_t> leaves = leaves_of(view_.flat_tree, block_);
    for_each_target(view_.quantiser, block_, leaves, [&](Index leaf, RowNumbers rows) {
      if (view_.quantiser.is_weighted()) weigh(leaf, rows);
      if (is_sparse(block_)) return count_sparse(static_cast<std::int32_t>(leaf), rows);
      const HistogramLayout* const histograms = view_.histograms;
      for (Index first = view_.histogram_starts[leaf]; first < view_.histogram_starts[leaf + 1];
           first = histograms[first].column_end) {
        count_column({histograms + first, histograms + histograms[first].column_end}, rows);
      }
    });
    for (CellUpdates& group : groups_) {
      group.weights.flush();
      group.extremes.flush();
    }
  }

 private:
  static constexpr std::size_t batch = 256;

  struct CellUpdates {
    CellUpdates(const Reduction& reduction, std::size_t group, int worker)
        : weights(HistogramPass::weights(reduction, group).binding(worker)),
          extremes(HistogramPass::extremes(reduction, group).binding(worker)) {}

    detail::ThreadUpdates<CountBy> weights;
    detail::ThreadUpdates<Min<Index>> extremes;
  };

  /// Records the cell that one row's value falls in.
  struct Hit {
    Index cell;
    Index key;
    Index row;
  };

  /// Holds a row's weight, and the part of it that counts for the upper class if it has a target.
  struct RowWeight {
    Weight whole;
    Weight upper;
  };

  void weigh(Index leaf, RowNumbers rows) {
    weights_.resize(block_.rows);
    for (const Index row : rows) {
      const Weight weight = view_.quantiser.weight(block_, row);
      weights_[row] = {weight, view_.scales != nullptr ? view_.scales[leaf].upper(block_.targets[row], weight) : 0};
    }
  }

  void count_sparse(std::int32_t leaf, RowNumbers rows) {
    for (const Index row : rows) {
      view_.count(features_of<SparseFeatures>(block_, row), leaf,
                  [&](const HistogramLayout& histogram, Index cell, double value) {
                    const Hit hit{cell, key_of(value), row};
                    update(histogram, {&hit, 1});
                  });
    }
  }

  /// If there are several histograms, all cover ranges within the column, share a group and have no cell for missing
  /// values.
  void count_column(std::span<const HistogramLayout> histograms, RowNumbers rows) {
    const HistogramLayout& histogram = histograms.front();
    for (std::size_t first = 0; first < rows.size(); first += batch) {
      const RowNumbers some = rows.subspan(first, std::min(batch, rows.size() - first));
      read_column(view_.quantiser, block_, histogram.column, some, values_.data());
      update(histogram, histograms.size() == 1 ? hits_in(histogram, some) : hits_among(histograms, some));
    }
  }

  static auto appending_to(Hit*& next, Index row) {
    return [&next, row](const HistogramLayout& /*histogram*/, Index cell, double value) {
      *next++ = {cell, key_of(value), row};
    };
  }

  /// The layout is passed by value so that it can stay in registers.
  std::span<const Hit> hits_in(const HistogramLayout histogram, RowNumbers rows) {
    Hit* hit = hits_.data();
    for (std::size_t at = 0; at < rows.size(); ++at) {
      histogram.count(values_[at], appending_to(hit, rows[at]));
    }
    return {hits_.data(), hit};
  }

  /// All the values take each step of a binary search together.
  std::span<const Hit> hits_among(std::span<const HistogramLayout> histograms, RowNumbers rows) {
    std::array<std::uint32_t, batch> found;
    std::fill_n(found.begin(), rows.size(), 0);
    for (auto size = static_cast<std::uint32_t>(histograms.size()); size > 1; size -= size / 2) {
      for (std::size_t at = 0; at < rows.size(); ++at) {
        found[at] += size / 2 & -std::uint32_t{histograms[found[at] + size / 2].low <= values_[at]};
      }
    }
    Hit* hit = hits_.data();
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const HistogramLayout& histogram = histograms[found[at]];
      // One test, which nearly always fails, is predicted better than two.
      if (std::max(histogram.low - values_[at], values_[at] - histogram.high) > 0) continue;
      histogram.count(values_[at], appending_to(hit, rows[at]));
    }
    return {hits_.data(), hit};
  }

  void update(const HistogramLayout& histogram, std::span<const Hit> hits) {
    CellUpdates& group = groups_[histogram.group];
    const Label* const labels = block_.labels;
    const Index lanes = lanes_;
    if (!view_.quantiser.is_weighted()) {
      for (const Hit& hit : hits) group.weights[hit.cell * lanes + labels[hit.row]].update(1);
    } else {
      for (const Hit& hit : hits) {
        const auto [whole, upper] = weights_[hit.row];
        group.weights[hit.cell * lanes + (view_.scales != nullptr ? 0 : labels[hit.row])].update(whole - upper);
        if (upper > 0) group.weights[hit.cell * lanes + 1].update(upper);
        group.weights[hit.cell * lanes + lanes - 1].update(1);
      }
    }
    if (histogram.is_whole) return;
    for (const Hit& hit : hits) {
      group.extremes[2 * hit.cell].update(hit.key);
      group.extremes[2 * hit.cell + 1].update(-hit.key);
    }
  }

  HistogramView view_;
  const Block& block_;
  Index lanes_;
  CellUpdates groups_[HistogramPass::groups];
  std::vector<RowWeight> weights_;
  std::array<double, batch> values_;
  std::array<Hit, batch> hits_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const HistogramPass& pass, Shard& /*shard*/) {
  return step_from(
      [&pass](const Block& block, Reduction& reduction) { HistogramBuilder(pass, block, reduction).run(); });
}

}  // namespace orefold::tree
