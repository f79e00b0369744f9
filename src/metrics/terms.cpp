#include "metrics/terms.hpp"

#include <algorithm>

namespace orefold::metrics {
namespace {

/// Sums one block, in tiles whose terms stay in the first cache.
template <class T>
class TileSummer {
 public:
  TileSummer(const TermsPass& pass, const CpuKernels& kernels, Reduction& reduction, Index block_rows)
      : pass_(pass),
        kernels_(kernels),
        reduction_(reduction),
        tile_rows_(std::min(pass.rows_abreast() * std::max<Index>(512 / pass.lanes(), 1), block_rows)),
        terms_(round_up(tile_rows_ * pass.outputs, pass.lanes())),
        errors_(terms_.size()),
        weights_(tile_rows_) {}

  void add_block(const Block& block) {
    Index scored = 0;
    for (Index first = 0; first < block.rows; first += tile_rows_) {
      const Block tile = block.part(first, std::min(tile_rows_, block.rows - first), 0);
      const bool is_whole = is_surely_scored(tile);
      scored += is_whole ? tile.rows : weigh_rows(tile);
      add_tile(tile, is_whole ? tile.weights : weights_.data());
    }
    TermsPass::scored_rows(reduction_).update(block.worker, [&](auto& rows) { rows[0].update(scored); });
  }

 private:
  template <class Number>
  bool are_surely_allowed(const Number* numbers, Index count, const AllowedValues& allowed) const {
    return kernels_.rows<Number>().losses->are_below(numbers, count, allowed.most, allowed.negative);
  }

  /// Checks a whole tile at once. If that fails, each row must be checked.
  bool is_surely_scored(const Block& tile) const {
    if (tile.dropped != nullptr || (pass_.kind == Prediction::probability && tile.columns > 1)) return false;
    return are_surely_allowed(predictions_of<T>(tile, 0), tile.rows * tile.columns, allowed_values(pass_.kind)) &&
           are_surely_allowed(tile.targets, tile.rows * tile.target_count, {}) &&
           (tile.weights == nullptr || are_surely_allowed(tile.weights, tile.rows, allowed_weights));
  }

  /// Fills `weights_`, with zero for each row that is not scored. Returns the number of the others.
  Index weigh_rows(const Block& tile) {
    Index scored = 0;
    for (Index row = 0; row < tile.rows; ++row) {
      const bool counts = is_scored<T>(pass_.kind, tile, row, [&](Fault fault) {
        TermsPass::faults(reduction_).update(tile.worker, [&](auto& rows) {
          rows[fault].update(tile.first_row + row);
        });
      });
      weights_[row] = counts ? tile.weight(row) : 0;
      scored += counts ? 1 : 0;
    }
    return scored;
  }

  void add_tile(const Block& tile, const double* weights) {
    const TermRows<T> rows = pass_.rows_of<T>(tile, pass_.baseline.data());
    const Index count = tile.rows * pass_.outputs;
    const bool is_weighted = tile.weights != nullptr;
    for (Index key = 0; const Term term : pass_.terms.items) {
      kernels_.rows<T>().losses->weighted_terms(term, rows, tile.rows, weights, terms_.data(), errors_.data());
      add(tile.worker, key, terms_, count);
      if (is_weighted && is_weighted_exactly(term)) add(tile.worker, key, errors_, count);
      ++key;
    }
    if (!is_weighted || !pass_.sums_weights) return;
    std::copy_n(weights, tile.rows, terms_.begin());
    add(tile.worker, pass_.weights_key(), terms_, tile.rows);
  }

  /// Adds the first `count` values to the lanes of a key.
  void add(int worker, Index key, std::vector<double>& values, Index count) {
    const Index lanes = pass_.lanes();
    std::fill(values.begin() + count, values.begin() + round_up(count, lanes), 0);
    updates_.clear();
    for (Index first = 0; first < count; first += lanes) updates_.push_back({key, &values[first], 1});
    TermsPass::sums(reduction_).template add_rows<double>(worker, kernels_, updates_);
  }

  const TermsPass& pass_;
  const CpuKernels& kernels_;
  Reduction& reduction_;
  Index tile_rows_;
  std::vector<double> terms_;
  std::vector<double> errors_;
  std::vector<double> weights_;
  std::vector<RowUpdate<double>> updates_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const TermsPass& pass, Shard& shard) {
  const CpuKernels& kernels = cpu_kernels(shard.context().instruction_set());
  return step_from([&](const Block& block, Reduction& reduction) {
    visit_real(block.type, [&]<class T>(T) { TileSummer<T>(pass, kernels, reduction, block.rows).add_block(block); });
  });
}

}  // namespace orefold::metrics
