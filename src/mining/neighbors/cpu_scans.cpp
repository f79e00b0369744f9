// The CPU's scans of dense rows.

#include <array>

#include "mining/neighbors/scans.hpp"

namespace orefold::neighbors {
namespace {

/// The scan for squared distances, which screens the pairs first.
class ScreenedScan final : public PairScan {
 public:
  ScreenedScan(const Comparison& comparison, Shard& shard)
      : scan_(shard.context(), comparison.queries.on_host().rows, shard.type(), comparison.magnitude) {}

  Needs needs() const override { return {.worker_bytes = scan_.worker_bytes()}; }

  void scan(const Block& block, ResultHandler& handler) override {
    scan_.scan(block.worker, {block.values, block.rows, block.first_row, 0, scan_.size()}, handler);
  }

 private:
  QueryScan scan_;
};

/// The scan for any other metric, which measures every pair.
class DirectScan final : public PairScan {
 public:
  DirectScan(const Comparison& comparison, Shard& shard)
      : context_(shard.context()),
        measure_(comparison.measure),
        queries_{shard.columns(), encoded_as_doubles(comparison.queries.on_host().rows, {})} {}

  Needs needs() const override {
    return {8 * direct_tile_rows * tile_count(), 8 * tile_count() * direct_tile_rows * queries_.columns};
  }

  void scan(const Block& block, ResultHandler& handler) override {
    const Index length = tile_count() * direct_tile_rows;
    std::vector<double> tiles(length * block.columns);
    for (Index first = 0; first < block.rows; first += length) {
      context_.poll_within_task();
      const Block part = block.part(first, std::min(length, block.rows - first), 0);
      part.visit([&](const auto* values) {
        for (Index row = 0; row < part.rows; ++row) {
          double* own = &tiles[(row - row % direct_tile_rows) * part.columns + row % direct_tile_rows];
          for (Index column = 0; column < part.columns; ++column) own[column * direct_tile_rows] = *values++;
        }
      });
      for (Index query = 0; query < queries_.count(); ++query) {
        if (!is_missing(queries_[query][0])) scan_tiles(query, part, tiles.data(), handler);
      }
    }
  }

 private:
  /// Returns how many tiles fill the nearest cache.
  Index tile_count() const { return divide_up(96, queries_.columns); }

  void scan_tiles(Index query, const Block& part, const double* tiles, ResultHandler& handler) const {
    std::array<double, direct_tile_rows> keys;  // NOLINT(*-member-init): filled by the kernel.
    double ceiling = handler.ceiling(query);
    for (Index first = 0; first < part.rows; first += direct_tile_rows) {
      const double* tile = tiles + first * part.columns;
      measure_tile(context_.instruction_set(), measure_, queries_[query].data(), tile, part.columns, keys.data());
      for (Index row = 0; row < std::min<Index>(direct_tile_rows, part.rows - first); ++row) {
        if (!(keys[row] <= ceiling) || is_missing(tile[row])) continue;
        const KeyedRow entry{keys[row], part.first_row + first + row};
        handler.offer(query, {&entry, 1});
        ceiling = handler.ceiling(query);
      }
    }
  }

  Context& context_;
  Measure measure_;
  Points queries_;
};

}  // namespace

std::unique_ptr<PairScan> cpu_scan(const Comparison& comparison, Shard& shard) {
  if (shard.is_sparse()) return cpu_sparse_scan(comparison, shard);
  if (comparison.measure.is_squared()) return std::make_unique<ScreenedScan>(comparison, shard);
  return std::make_unique<DirectScan>(comparison, shard);
}

}  // namespace orefold::neighbors
