#include "mining/ensemble/histograms.hpp"

#include <array>

#include "kernels/vectorised.hpp"

namespace orefold::ensemble {
namespace {

using TileCells = std::array<PackedSums*, block_tiles>;

template <Index width>
void add_rows_of_width(const std::uint8_t* bins, Index stride, std::span<const QuantisedRow> rows, TileCells tiles) {
  constexpr Index rows_ahead = 48;
  const Index count = std::ssize(rows);
  for (Index at = 0; at < count; ++at) {
    __builtin_prefetch(bins + rows[std::min(at + rows_ahead, count - 1)].row * stride);
    const std::uint8_t* own = bins + rows[at].row * stride;
    const PackedSums packed = rows[at].packed();
#pragma GCC unroll 32
    for (Index column = 0; column < width; ++column) {
      tiles[column / tile_columns][own[column] * tile_columns + column % tile_columns] += packed;
    }
  }
}

constexpr auto row_adders = []<Index... widths>(std::integer_sequence<Index, widths...>) {
  return std::array{add_rows_of_width<widths + 1>...};
}(std::make_integer_sequence<Index, block_columns>());

}  // namespace

HistogramLayout HistogramLayout::of(const BinEdges& bins) {
  HistogramLayout layout{.tile_starts = {0}};
  for (Index column = 0; column + 1 < std::ssize(bins.starts); ++column) {
    layout.missing_bins.push_back(static_cast<std::int32_t>(bins.of_feature(column).size() + 1));
  }
  for (Index first = 0; first < layout.columns(); first += tile_columns) {
    const auto own = std::span(layout.missing_bins).subspan(first, std::min(tile_columns, layout.columns() - first));
    layout.tile_starts.push_back(layout.cells() + (std::ranges::max(own) + 1) * tile_columns);
  }
  return layout;
}

void Cells::clear(Index count) const {
  for (Index plane = 0; plane < (is_packed() ? 1 : planes); ++plane)
    std::fill_n(words + plane * plane_stride, count, 0);
}

void add_cells(InstructionSet set, const Cells& total, const Cells& part, Index count, Index sign) {
  const auto add_plane = [&](Index plane, const Index* from, auto read) {
    vectorised(set, [=, to = total.words + plane * total.plane_stride] {
      if (sign > 0) {
        for (Index cell = 0; cell < count; ++cell) to[cell] += read(from[cell]);
      } else {
        for (Index cell = 0; cell < count; ++cell) to[cell] -= read(from[cell]);
      }
    });
  };
  if (total.is_packed() == part.is_packed()) {
    for (Index plane = 0; plane < (total.is_packed() ? 1 : Cells::planes); ++plane) {
      add_plane(plane, part.words + plane * part.plane_stride, [](Index word) { return word; });
    }
    return;
  }
  add_plane(0, part.words, [](PackedSums packed) { return unpacked(packed).gradient; });
  add_plane(1, part.words, [](PackedSums packed) { return unpacked(packed).hessian; });
  add_plane(2, part.words, [](PackedSums packed) { return unpacked(packed).rows; });
}

void add_rows(const HistogramLayout& layout, Index block, const std::uint8_t* bins, Index stride,
              std::span<const QuantisedRow> rows, PackedSums* cells) {
  const Index width = layout.block_width(block);
  TileCells tiles{};
  for (Index tile = 0; tile * tile_columns < width; ++tile) {
    tiles[tile] = cells + layout.tile_starts[block * block_tiles + tile] - layout.block_start(block);
  }
  row_adders[width - 1](bins, stride, rows, tiles);
}

}  // namespace orefold::ensemble
