#include "metrics/terms.hpp"

#include <algorithm>
#include <type_traits>

namespace orefold::metrics {
namespace {

/// Returns true only if all the numbers are allowed. It compares their bits, so that any instruction set can do many
/// at once.
template <class T>
bool are_surely_allowed(const T* numbers, Index count, const AllowedValues& allowed) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits sign = ~(~Bits{0} >> 1);
  const auto bound = static_cast<T>(std::min<double>(allowed.most, std::numeric_limits<T>::max()));
  const Bits most = bits_as<Bits>(bound) - 1;  // The bound may have been rounded up.
  const Bits kept = allowed.negative ? ~sign : ~Bits{0};
  Bits flags = 0;
  for (Index index = 0; index < count; ++index) {
    const Bits bits = bits_as<Bits>(numbers[index]) & kept;
    flags |= bits | (most - bits);
  }
  return (flags & sign) == 0;
}

/// Sums one block, in tiles whose terms stay in the first cache.
template <class T>
class TileSummer {
 public:
  TileSummer(const TermsPass& pass, const CpuKernels& kernels, Reduction& reduction, Index block_rows)
      : pass_(pass),
        kernels_(kernels),
        reduction_(reduction),
        view_{pass.baseline.empty() ? nullptr : pass.baseline.data(), pass.epsilon},
        tile_rows_(std::min(pass.rows_abreast() * std::max<Index>(512 / pass.lanes(), 1), block_rows)),
        terms_(round_up(tile_rows_ * pass.outputs, pass.lanes())),
        products_(terms_.size()),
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
    const Index count = tile.rows * pass_.outputs;
    for (Index key = 0; const Term term : pass_.terms.items) {
      compute(term, tile);
      if (weights == nullptr) {
        add(tile.worker, key++, terms_, count);
        continue;
      }
      weigh(tile, weights, [](double weight, double value) { return weight * value; });
      add(tile.worker, key, products_, count);
      if (is_weighted_exactly(term) && tile.weights != nullptr) {
        weigh(tile, weights, [](double weight, double value) { return product_error(weight, value); });
        add(tile.worker, key, products_, count);
      }
      ++key;
    }
    if (tile.weights == nullptr) return;
    std::copy_n(weights, tile.rows, products_.begin());
    add(tile.worker, pass_.weights_key(), products_, tile.rows);
  }

  /// Fills `terms_`. Each term gets a loop of its own, which the compiler can vectorise.
  void compute(Term term, const Block& tile) {
    switch (term) {
      case Term::correct: return compute<Term::correct>(tile);
      case Term::log_loss: return compute<Term::log_loss>(tile);
      case Term::squared_error: return compute<Term::squared_error>(tile);
      case Term::absolute_error: return compute<Term::absolute_error>(tile);
      case Term::target: return compute<Term::target>(tile);
    }
  }

  template <Term term>
  void compute(const Block tile) {
    const TermsView view = view_;
    for_items(tile.rows, [&, terms = terms_.data()](Index item, Index row, Index output) {
      terms[item] = view.value<T>(term, tile, row, output);
    });
  }

  /// Fills `products_`. The term of a row that weighs nothing may be NaN.
  void weigh(const Block& tile, const double* weights, const auto& product) {
    for_items(tile.rows, [&, terms = terms_.data(), products = products_.data()](Index item, Index row, Index) {
      const double term = terms[item];
      products[item] = product(weights[row], weights[row] != 0 ? term : 0);
    });
  }

  /// Calls `use(item, row, output)` for each output of each row.
  void for_items(Index rows, const auto& use) const {
    const Index outputs = pass_.outputs;
    if (outputs == 1) {
      for (Index row = 0; row < rows; ++row) use(row, row, 0);
      return;
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index output = 0; output < outputs; ++output) use(row * outputs + output, row, output);
    }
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
  TermsView view_;
  Index tile_rows_;
  std::vector<double> terms_;
  std::vector<double> products_;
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
