#include "mining/ensemble/split_search.hpp"

#include <array>
#include <cstring>

#include "kernels/vectorised.hpp"
#include "mining/ensemble/split_scorer.hpp"

namespace orefold::ensemble {
namespace {

/// Searches one node's histogram, a tile at a time.
class SplitSearch {
 public:
  SplitSearch(InstructionSet set, const HistogramLayout& layout, const SplitRules& rules, const SearchedNode& node)
      : set_(set),
        layout_(layout),
        rules_(rules),
        node_(node),
        scorer_(SplitScorer::of(rules, node)),
        best_{noise_gain(rules, node.sums)} {}

  Split best() const { return best_.column >= 0 ? best_ : Split{}; }

  void search(const Cells& cells, Index tile) {
    cells_ = cells;
    count_ = layout_.tile_starts[tile + 1] - layout_.tile_starts[tile];
    first_column_ = tile * tile_columns;
    Lanes thresholds{};
    Lanes with_gaps{};
    for (Index lane = 0; lane < std::min(tile_columns, layout_.columns() - first_column_); ++lane) {
      const Index column = first_column_ + lane;
      if (!node_.candidates.empty() && node_.candidates[column] == 0) continue;
      if (rules_.categories[column] > 0) {
        search_categories(lane);
        continue;
      }
      thresholds[lane] = true;
      with_gaps[lane] = missing(lane).rows > 0;
    }
    if (thresholds != Lanes{}) search_thresholds(thresholds, false);
    if (with_gaps != Lanes{}) search_thresholds(with_gaps, true);
  }

 private:
  using Lanes = std::array<bool, tile_columns>;
  static constexpr Index tile_cells = tile_columns * most_bins;

  Index missing_bin(Index lane) const { return layout_.missing_bins[first_column_ + lane]; }
  Sums missing(Index lane) const { return cells_[missing_bin(lane) * tile_columns + lane]; }

  /// Returns the sums of the bins up to each one. They start from those of the missing values, if those go left.
  Cells prefix_sums(const Lanes& lanes, bool missing_goes_left) {
    const Cells sums{prefix_.data(), cells_.is_packed() ? 0 : tile_cells};
    for (Index plane = 0; plane < (cells_.is_packed() ? 1 : Cells::planes); ++plane) {
      const Index* from = cells_.words + plane * cells_.plane_stride;
      using Row [[gnu::vector_size(tile_columns * sizeof(Index))]] = std::uint64_t;
      Row start{};
      for (Index lane = 0; lane < tile_columns && missing_goes_left; ++lane) {
        start[lane] = lanes[lane] ? from[missing_bin(lane) * tile_columns + lane] : 0;
      }
      vectorised(set_, [from, &start, to = sums.words + plane * tile_cells, count = count_] {
        Row total = start;
        for (Index cell = 0; cell < count; cell += tile_columns) {
          Row row;
          std::memcpy(&row, from + cell, sizeof row);
          total += row;
          std::memcpy(to + cell, &total, sizeof total);
        }
      });
    }
    return sums;
  }

  template <bool is_bounded>
  void score_all(const Cells& sums) {
    vectorised(set_, [scorer = scorer_, sums, gains = gains_.data(), count = count_] {
      const Index* words = sums.words;
      if (sums.is_packed()) {
        for (Index cell = 0; cell < count; ++cell) gains[cell] = scorer.gain<is_bounded>(unpacked(words[cell]));
        return;
      }
      for (Index cell = 0; cell < count; ++cell) {
        gains[cell] = scorer.gain<is_bounded>({words[cell], words[tile_cells + cell], words[2 * tile_cells + cell]});
      }
    });
  }

  void search_thresholds(const Lanes& lanes, bool missing_goes_left) {
    const Cells sums = prefix_sums(lanes, missing_goes_left);
    node_.bounds.confines() ? score_all<true>(sums) : score_all<false>(sums);
    for (Index lane = 0; lane < tile_columns; ++lane) {
      const int sign = lanes[lane] ? rules_.sign_of(first_column_ + lane) : 0;
      for (Index cell = lane; cell < count_ && sign != 0; cell += tile_columns)
        gains_[cell] = scorer_.gain<true>(sums[cell], sign);
      // Past a column's last value, the sums would count its missing values twice.
      const Index end = !lanes[lane] ? 0 : missing_goes_left ? missing_bin(lane) - 1 : most_bins;
      for (Index cell = end * tile_columns + lane; cell < count_; cell += tile_columns) gains_[cell] = -1;
    }
    offer_best_threshold(sums, missing_goes_left);
  }

  /// Of equal gains, that of the lowest column and then of the lowest bin wins.
  void offer_best_threshold(const Cells& sums, bool missing_goes_left) {
    std::array<Index, tile_columns> tops{};
    vectorised(set_, [&tops, gains = gains_.data(), count = count_] {
      std::array<Index, tile_columns> own{};
      for (Index cell = 0; cell < count; cell += tile_columns) {
#pragma GCC unroll 1
        for (Index lane = 0; lane < tile_columns; ++lane)
          own[lane] = std::max(own[lane], bits_as<Index>(gains[cell + lane]));
      }
      tops = own;
    });
    const Index lane = std::ranges::max_element(tops) - tops.begin();
    const auto gain = bits_as<double>(tops[lane]);  // A positive double sorts as its bits do.
    if (gain < best_.gain) return;
    Index bin = 0;
    while (gains_[bin * tile_columns + lane] != gain) ++bin;
    const Threshold best{
        gain, first_column_ + lane, bin, sums[bin * tile_columns + lane], missing(lane).rows > 0, missing_goes_left};
    best_.offer(best.split(layout_, node_.sums));
  }

  /// Sorts the categories by their mean gradients, and tries each cut of that order (Fisher, 1958). Rare and absent
  /// ones stay together, as one category. The best of so many subsets gains by chance, so that expected gain is taken
  /// off.
  void search_categories(Index lane) {
    constexpr double least_category_rows = 5;
    constexpr double smoothing_rows = 30;
    constexpr double chance_per_category = 0.6;
    constexpr Index free_categories = 4;
    constexpr Index rare = most_bins;
    const double smoothing = smoothing_rows * scorer_.hessian / scorer_.rows;
    const double mean = scorer_.gradient / scorer_.hessian;
    std::vector<std::pair<double, Index>> order;
    const auto rank = [&](Index bin, const Sums& sums) {
      const double hessian = as_double(sums.hessian);
      order.emplace_back((as_double(sums.gradient) - mean * hessian) / (hessian + smoothing), bin);
    };
    Split others;
    for (Index bin = 0; bin <= missing_bin(lane); ++bin) {
      const Sums own = cells_[bin * tile_columns + lane];
      if (as_double(own.rows) >= std::min(least_category_rows, rules_.least_rows)) {
        rank(bin, own);
      } else {
        others.left = others.left + own;
        others.left_bins.add(bin);
      }
    }
    const Index free = std::min(std::ssize(order), free_categories);
    const double chance = rules_.dispersion * chance_per_category * as_double(std::ssize(order) - free);
    rank(rare, others.left);
    std::ranges::sort(order);
    Split split{.column = static_cast<std::int32_t>(first_column_ + lane)};
    for (const auto& [key, bin] : order) {
      split.left = split.left + (bin == rare ? others.left : cells_[bin * tile_columns + lane]);
      bin == rare ? split.left_bins.add(others.left_bins) : split.left_bins.add(bin);
      split.gain = scorer_.gain<true>(split.left) - chance;
      best_.offer(split);
    }
  }

  InstructionSet set_;
  const HistogramLayout& layout_;
  const SplitRules& rules_;
  const SearchedNode& node_;
  SplitScorer scorer_;
  Split best_;

  Cells cells_{};
  Index count_ = 0;
  Index first_column_ = 0;
  alignas(64) std::array<Index, Cells::planes * tile_cells> prefix_;
  alignas(64) std::array<double, tile_cells> gains_;
};

}  // namespace

Split best_split(InstructionSet set, const HistogramLayout& layout, const SplitRules& rules, const SearchedNode& node,
                 const Cells& cells, Index block) {
  return best_split(set, layout, rules, node, cells, block * block_tiles,
                    std::min((block + 1) * block_tiles, layout.tiles()));
}

Split best_split(InstructionSet set, const HistogramLayout& layout, const SplitRules& rules, const SearchedNode& node,
                 const Cells& cells, Index first_tile, Index end_tile) {
  SplitSearch search(set, layout, rules, node);
  for (Index tile = first_tile; tile < end_tile; ++tile)
    search.search(cells.from(layout.tile_starts[tile] - layout.tile_starts[first_tile]), tile);
  return search.best();
}

}  // namespace orefold::ensemble
