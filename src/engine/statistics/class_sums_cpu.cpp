#include "engine/statistics/class_sums.hpp"

namespace orefold {
namespace {

/// The CPU step of ClassSumsPass for dense rows.
class DenseSums final : public Step {
 public:
  DenseSums(const ClassSumsPass& pass, Shard& shard)
      : pass_(pass), kernels_(cpu_kernels(shard.context().instruction_set())) {}

  void process(const Block& block, Reduction& reduction) override {
    block.visit([&](const auto* values) { add_block(block, values, reduction); });
  }

 private:
  template <class T>
  void add_block(const Block& block, const T* values, Reduction& reduction) const {
    const Index batch = std::min(block.rows, divide_up(2048, block.columns));
    const bool has_counted_zeros = pass_.counts_zeros && block.weights == nullptr && pass_.classes <= block.rows;
    if (has_counted_zeros) count_unweighted_zeros(block, values, reduction.get<SumGroup>(ClassSumsPass::tallies));
    const bool counts_zeros = pass_.counts_zeros && !has_counted_zeros;
    const bool has_tallies = counts_zeros || has_other_tallies_;
    std::vector<T> numbers(has_tallies ? batch * block.columns : 0);
    std::vector<double> squares(pass_.totals_only ? 0 : batch * block.columns);
    for (Index first = 0; first < block.rows; first += batch) {
      const Index count = std::min(batch, block.rows - first);
      const Index items = count * block.columns;
      const T* rows = values + first * block.columns;
      if (has_tallies) {
        tally(block, first, count, rows, counts_zeros, numbers.data(), reduction.get<SumGroup>(ClassSumsPass::tallies));
        rows = numbers.data();
      }
      add_rows(block, first, count, rows, reduction.get<SumGroup>(ClassSumsPass::values));
      if (pass_.totals_only) continue;
      for (Index item = 0; item < items; ++item) squares[item] = double{rows[item]} * rows[item];
      add_rows(block, first, count, squares.data(), reduction.get<SumGroup>(ClassSumsPass::squares));
      if constexpr (std::is_same_v<T, double>) {
        for (Index item = 0; item < items; ++item) squares[item] = product_error(rows[item], rows[item]);
        add_rows(block, first, count, squares.data(), reduction.get<SumGroup>(ClassSumsPass::squares));
      }
    }
  }

  /// This vectorises, and so costs far less than an exact addition for each zero.
  template <class T>
  void count_unweighted_zeros(const Block& block, const T* values, SumGroup& tallies) const {
    const Index columns = block.columns;
    std::vector<std::int32_t> counts(pass_.classes * columns);
    for (Index row = 0; row < block.rows; ++row, values += columns) {
      std::int32_t* own = &counts[label_of(block, row) * columns];
      for (Index column = 0; column < columns; ++column) own[column] += values[column] == 0 ? 1 : 0;
    }
    tallies.update(block.worker, [&](const auto& add) {
      for (Index at = 0; at < std::ssize(counts); ++at) {
        if (counts[at] > 0 && pass_.slots.categories[at % columns] == 0)
          add(at / columns, pass_.slots.starts[at % columns], static_cast<double>(counts[at]), 1);
      }
    });
  }

  /// Counts the categories and the missing values, and copies the rows with zeros in their place.
  template <class T>
  void tally(const Block& block, Index first, Index count, const T* rows, bool counts_zeros, T* numbers,
             SumGroup& tallies) const {
    const SlotsView slots = pass_.slots.view();
    tallies.update(block.worker, [&](const auto& add) {
      for (Index row = first; row < first + count; ++row) {
        const double weight = counted_weight(block, row, pass_.use_weights);
        for (Index column = 0; column < block.columns; ++column) {
          const T value = *rows++;
          if (const Index slot = tally_slot(slots, column, value, counts_zeros); slot >= 0)
            add(label_of(block, row), slot, weight, 1);
          *numbers++ = slots.categories(column) > 0 || is_missing(value) ? 0 : value;
        }
      }
    });
  }

  template <class T>
  void add_rows(const Block& block, Index first, Index count, const T* rows, SumGroup& sums) const {
    std::vector<RowUpdate<T>> updates(count);
    for (Index row = 0; row < count; ++row) {
      updates[row] = {label_of(block, first + row), rows + row * block.columns,
                      counted_weight(block, first + row, pass_.use_weights)};
    }
    sums.add_rows<T>(block.worker, kernels_, updates);
  }

  Index label_of(const Block& block, Index row) const { return pass_.classes > 1 ? block.labels[row] : 0; }

  const ClassSumsPass& pass_;
  const CpuKernels& kernels_;
  bool has_other_tallies_ = !pass_.totals_only && (pass_.value_range.has_missing || pass_.slots.has_categories());
};

/// The CPU step of ClassSumsPass for sparse rows.
class SparseSums final : public Step {
 public:
  explicit SparseSums(const ClassSumsPass& pass) : pass_(pass) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void process(const Block& block, Reduction& reduction) override {
    std::vector<double> terms;
    for (Index row = 0; row < block.rows; ++row) {
      const auto add = [&](ClassSumsPass::Group group, std::span<const double> values) {
        reduction.get<SumGroup>(group).add_sparse_row(block.worker, pass_.classes > 1 ? block.labels[row] : 0,
                                                      block.entries.begin(row), values,
                                                      counted_weight(block, row, pass_.use_weights));
      };
      const std::span values = block.entries.values_of(row);
      add(ClassSumsPass::values, values);
      if (pass_.totals_only) continue;
      terms.resize(values.size());
      std::ranges::transform(values, terms.begin(), [](double value) { return value * value; });
      add(ClassSumsPass::squares, terms);
      if (block.type == Scalar::float32) continue;
      std::ranges::transform(values, terms.begin(), [](double value) { return product_error(value, value); });
      add(ClassSumsPass::squares, terms);
    }
  }

 private:
  const ClassSumsPass& pass_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const ClassSumsPass& pass, Shard& shard) {
  if (shard.is_sparse()) return std::make_unique<SparseSums>(pass);
  return std::make_unique<DenseSums>(pass, shard);
}

}  // namespace orefold
