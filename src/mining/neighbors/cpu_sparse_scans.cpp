// The CPU's scans of sparse rows.

#include <array>

#include "kernels/vectorised.hpp"
#include "mining/neighbors/scans.hpp"
#include "mining/neighbors/sparse_screen.hpp"

namespace orefold::neighbors {
namespace {

/// Measures every pair.
class MergingScan final : public PairScan {
 public:
  MergingScan(const Comparison& comparison, Shard& shard) : comparison_(comparison), context_(shard.context()) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void scan(const Block& block, ResultHandler& handler) override {
    const SparseRows& queries = *comparison_.queries.sparse;
    comparison_.measure.visit([&](const auto& terms) {
      for (Index row = 0; row < block.rows; ++row) {
        context_.poll_within_task();
        for (Index query = 0; query < queries.count(); ++query) {
          const KeyedRow entry{terms.key(queries[query], row_of(block.entries, row)), block.first_row + row};
          if (entry.key <= handler.ceiling(query)) handler.offer(query, {&entry, 1});
        }
      }
    });
  }

 private:
  const Comparison& comparison_;
  Context& context_;
};

/// Multiplies each row by a group of queries at a time, whose table stays in the cache, and measures the few pairs that
/// pass.
class ProductScan final : public PairScan {
 public:
  ProductScan(const Comparison& comparison, Shard& shard) : context_(shard.context()), measure_(comparison.measure) {
    const Entries queries = comparison.queries.sparse->view(host_arrays);
    tables_.reserve(divide_up(queries.rows, group));
    for (Index first = 0; first < queries.rows; first += group) {
      tables_.emplace_back(context_, queries.part(first, std::min(group, queries.rows - first)), shard.width(),
                           comparison.magnitude);
    }
  }

  Needs needs() const override { return {.block_rows = 4096}; }

  void scan(const Block& block, ResultHandler& handler) override {
    const ProductView<float>& first = tables_.front().view();
    SparseScreen screen{measure_.is_squared() ? 1.0 : 0.0, 0, first.scale};
    std::vector<double> norms(block.rows);
    for (Index row = 0; row < block.rows; ++row) {
      const ProductBounds bounds = first.bounds_for(row_of(block.entries, row));
      norms[row] = bounds.row_norm;
      screen.error = std::max(screen.error, bounds.error);
    }
    for (Index number = 0; number < std::ssize(tables_); ++number) {
      context_.poll_within_task();
      scan_group(number, block, screen, norms, handler);
    }
  }

 private:
  static constexpr Index group = 64;

  void scan_group(Index number, const Block& block, const SparseScreen& screen, std::span<const double> norms,
                  ResultHandler& handler) const {
    const ProductView<float>& view = tables_[number].view();
    std::array<float, group> products{};
    std::array<double, group> shares{};
    const auto refresh = [&](Index query) {
      shares[query] = screen.query_share(view.norms[query], handler.ceiling(number * group + query));
    };
    shares.fill(HUGE_VAL);
    for (Index query = 0; query < view.points.rows; ++query) refresh(query);
    for (Index row = 0; row < block.rows; ++row) {
      const SparseRow own = row_of(block.entries, row);
      tables_[number].multiply(own, products.data());
      const auto passes = [&, least = screen.row_share(norms[row])](Index query) {
        return 2 * double{products[query]} - shares[query] >= least;
      };
      Index passed = 0;
      vectorised(context_.instruction_set(), [&] {
        for (Index query = 0; query < group; ++query) passed += passes(query) ? 1 : 0;
      });
      for (Index query = 0; query < view.points.rows && passed > 0; ++query) {
        if (!passes(query)) continue;
        KeyedRow entry{0, block.first_row + row};
        measure_.visit([&](const auto& terms) { entry.key = terms.key(row_of(view.points, query), own); });
        if (entry.key <= handler.ceiling(number * group + query)) handler.offer(number * group + query, {&entry, 1});
        refresh(query);
      }
    }
  }

  Context& context_;
  Measure measure_;
  std::vector<ProductTable<float>> tables_;
};

}  // namespace

std::unique_ptr<PairScan> cpu_sparse_scan(const Comparison& comparison, Shard& shard) {
  if (SparseScreen::suits(comparison.measure)) return std::make_unique<ProductScan>(comparison, shard);
  return std::make_unique<MergingScan>(comparison, shard);
}

}  // namespace orefold::neighbors
