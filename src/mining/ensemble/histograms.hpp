#pragma once

// A node's histogram has the Sums of its rows for each bin of each column. It is RainForest's attribute-value count
// set.

#include <span>

#include "core/machine.hpp"
#include "mining/ensemble/binned_trees.hpp"
#include "mining/ensemble/quantisation.hpp"

namespace orefold::ensemble {

/// A tile interleaves eight columns as [bin][column], so that the search for a split is one vector for each bin.
inline constexpr Index tile_columns = 8;

/// A column block is the four tiles that one task fills and searches while they are in the core's cache.
inline constexpr Index block_tiles = 4;
inline constexpr Index block_columns = block_tiles * tile_columns;
inline constexpr Index most_block_cells = block_columns * most_bins;

/// Lays out the cells of a histogram. A tile has as many bins as the most that one of its columns has.
struct HistogramLayout {
  std::vector<std::int32_t> missing_bins{};  ///< It has the last bin of each column.
  std::vector<Index> tile_starts{};          ///< It has each tile's first cell, and then the number of cells.

  static HistogramLayout of(const BinEdges& bins);

  Index columns() const { return std::ssize(missing_bins); }
  Index tiles() const { return std::ssize(tile_starts) - 1; }
  Index blocks() const { return divide_up(columns(), block_columns); }
  Index cells() const { return tile_starts.back(); }

  Index block_start(Index block) const { return tile_starts[std::min(block * block_tiles, tiles())]; }
  Index block_cells(Index block) const { return block_start(block + 1) - block_start(block); }
  Index block_width(Index block) const { return std::min(block_columns, columns() - block * block_columns); }

  static void fields(auto& self, auto&& visit) {
    visit("missing_bins", self.missing_bins);
    visit("tile_starts", self.tile_starts);
  }
};

/// Views the cells of a histogram, or of a part of it. Those of up to `most_packed_rows` rows can be PackedSums.
/// Wide cells are three planes of integers: the gradients, the Hessians and the rows.
struct Cells {
  static constexpr Index planes = 3;

  Index* words;
  Index plane_stride;  ///< It is 0 if the cells are packed.

  bool is_packed() const { return plane_stride == 0; }
  Cells from(Index cell) const { return {words + cell, plane_stride}; }

  Sums operator[](Index cell) const {
    if (is_packed()) return unpacked(words[cell]);
    return {words[cell], words[plane_stride + cell], words[2 * plane_stride + cell]};
  }

  void clear(Index count) const;
};

/// Adds `sign` times the first `count` cells of `part` to `total`, which may be packed only if `part` is.
void add_cells(InstructionSet set, const Cells& total, const Cells& part, Index count, Index sign = 1);

/// Adds rows to the packed cells of one column block. Row r has that block's bins at `bins + r * stride`.
void add_rows(const HistogramLayout& layout, Index block, const std::uint8_t* bins, Index stride,
              std::span<const QuantisedRow> rows, PackedSums* cells);

}  // namespace orefold::ensemble
