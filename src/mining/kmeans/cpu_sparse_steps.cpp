// The CPU's steps for sparse rows. Products with all the centres rule out nearly every one, and the rest are measured.

#include <cmath>

#include "kernels/product_table.hpp"
#include "mining/kmeans/labeller.hpp"

namespace orefold::kmeans {
namespace {

template <class Real>
ProductTable<Real> product_table_for(Shard& shard, const Assignment& assignment) {
  const SparseRows& centres = assignment.centres.sparse();
  return {shard.context(), centres.view(host_arrays), centres.columns, assignment.magnitude()};
}

template <class Real>
class CpuSparseLabeller final : public Labeller {
 public:
  CpuSparseLabeller(Shard& shard, const Assignment& assignment) : table_(product_table_for<Real>(shard, assignment)) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void label(const Block& block, Label* labels) override { measure(block, labels, nullptr); }

  void measure(const Block& block, Label* labels, double* distances) override {
    const ProductView<Real>& view = table_.view();
    std::vector<Real> products(table_.stride());
    std::vector<KeyedRow> candidates;
    Label of_zeros = -1;  // All centres of length 1 tie for a row of zeros, which is costly to settle.
    for (Index number = 0; number < block.rows; ++number) {
      const SparseRow row = row_of(block.entries, number);
      const ProductBounds bounds = view.bounds_for(row);
      table_.multiply(row, products.data());
      const Label label = row.size == 0 && of_zeros >= 0 ? of_zeros : nearest(row, bounds, products, candidates);
      if (row.size == 0) of_zeros = label;
      labels[number] = label;
      if (distances != nullptr) distances[number] = view.squared_distance_from(row, bounds, label, products[label]);
    }
  }

 private:
  /// Keeps the candidates that may be nearest, by `interval_of(centre)`.
  static void narrow_down(std::vector<KeyedRow>& candidates, const auto& interval_of) {
    double ceiling = HUGE_VAL;
    for (KeyedRow& candidate : candidates) {
      const auto [lower, upper] = interval_of(candidate.row);
      candidate.key = lower;
      if (upper < ceiling) [[unlikely]]
        ceiling = upper;
    }
    std::erase_if(candidates, [&](const KeyedRow& candidate) { return candidate.key > ceiling; });
  }

  Label nearest(const SparseRow& row, const ProductBounds& bounds, const std::vector<Real>& products,
                std::vector<KeyedRow>& candidates) const {
    const ProductView<Real>& view = table_.view();
    candidates.resize(view.points.rows);
    for (Index centre = 0; KeyedRow& candidate : candidates) candidate.row = centre++;
    narrow_down(candidates, [&](Index centre) { return view.interval(bounds, centre, products[centre]); });
    if (candidates.size() > 1)
      narrow_down(candidates, [&](Index centre) { return view.close_interval(row, bounds.row_norm, centre); });
    for (KeyedRow& candidate : candidates) {
      if (candidates.size() > 1) candidate.key = squared_distance(row, row_of(view.points, candidate.row));
    }
    return static_cast<Label>(std::ranges::min(candidates, std::less{}).row);
  }

  ProductTable<Real> table_;
};

/// A shard's cache of the cluster that each sparse row was last added to, and of the totals that this gives.
struct SparseLloydCache {
  std::vector<std::int32_t> columns;
  ExactSums totals;
  Buffer labels;
  Reservation held;
  bool is_filled = false;

  /// Returns null if there is no room.
  static std::shared_ptr<SparseLloydCache> resume_or_start(Shard& shard, const SparseLloydPass& pass) {
    const Index clusters = pass.assignment.centres.count();
    const Index width = std::ssize(pass.columns) + 1;
    auto cache = shard.take_cache<SparseLloydCache>();
    if (cache && cache->columns == pass.columns && cache->totals.keys() == clusters) return cache;
    cache.reset();
    const Index bytes = clusters * ExactVector::usual_heap_bytes(width);
    Buffer labels = shard.budget().allocate_if_spare(shard.rows() * Index{sizeof(Label)});
    if (!labels || bytes > shard.budget().available() / 4) return nullptr;
    return std::make_shared<SparseLloydCache>(SparseLloydCache{
        pass.columns, ExactSums(clusters, width), std::move(labels), shard.budget().reserve(bytes, "cluster sums")});
  }
};

/// With a cache, only the rows that change cluster are summed.
class CpuSparseLloydStep final : public Step {
 public:
  CpuSparseLloydStep(const SparseLloydPass& pass, Shard& shard)
      : shard_(shard),
        labeller_(shard, pass.assignment),
        positions_(positions_of(pass.columns, shard.width())),
        cache_(SparseLloydCache::resume_or_start(shard, pass)) {}

  Needs needs() const override { return labeller_.needs(); }

  void process(const Block& block, Reduction& reduction) override {
    auto& sums = reduction.get<SumGroup>();
    std::vector<Label> labels(block.rows);
    labeller_.label(block, labels.data());
    Label* kept = cache_ ? cache_->labels.data<Label>() + block.offset : nullptr;
    const bool has_previous = cache_ && cache_->is_filled;
    std::vector<std::int32_t> positions;
    for (Index row = 0; row < block.rows; ++row) {
      if (has_previous && kept[row] == labels[row]) continue;
      positions.clear();
      for (const std::int32_t column : block.entries[row]) positions.push_back(positions_[column]);
      const std::span values = block.entries.values_of(row);
      sums.add_sparse_row(block.worker, labels[row], positions.data(), values, block.weight(row));
      if (has_previous) sums.add_sparse_row(block.worker, kept[row], positions.data(), values, -block.weight(row));
      if (kept != nullptr) kept[row] = labels[row];
    }
  }

  void finish(Reduction& reduction) override {
    if (!cache_) return;
    ExactSums& sums = reduction.get<SumGroup>().totals();
    cache_->totals.take_from(shard_.context(), sums);
    sums.assign(shard_.context(), cache_->totals);
    cache_->is_filled = true;
    shard_.keep_cache(cache_);
  }

 private:
  Shard& shard_;
  CpuSparseLabeller<float> labeller_;
  std::vector<std::int32_t> positions_;
  std::shared_ptr<SparseLloydCache> cache_;
};

class CpuSparseTransformStep final : public Step {
 public:
  CpuSparseTransformStep(const TransformPass& pass, Shard& shard)
      : output_(pass.output), table_(product_table_for<double>(shard, pass.assignment)) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void process(const Block& block, Reduction& /*reduction*/) override {
    const ProductView<double>& view = table_.view();
    std::vector<double> products(table_.stride());
    visit_real(output_, [&]<class Out>(Out) {
      auto* out = reinterpret_cast<Out*>(block.output);
      for (Index number = 0; number < block.rows; ++number) {
        const SparseRow row = row_of(block.entries, number);
        const ProductBounds bounds = view.bounds_for(row);
        table_.multiply(row, products.data());
        for (Index centre = 0; centre < view.points.rows; ++centre)
          *out++ = static_cast<Out>(std::sqrt(view.squared_distance_from(row, bounds, centre, products[centre])));
      }
    });
  }

 private:
  Scalar output_;
  ProductTable<double> table_;
};

}  // namespace

std::unique_ptr<Labeller> cpu_sparse_labeller(Shard& shard, const Assignment& assignment, Distances distances) {
  if (distances == Distances::exact) return std::make_unique<CpuSparseLabeller<float>>(shard, assignment);
  return std::make_unique<CpuSparseLabeller<double>>(shard, assignment);
}

std::unique_ptr<Step> cpu_sparse_transform(const TransformPass& pass, Shard& shard) {
  return std::make_unique<CpuSparseTransformStep>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const SparseLloydPass& pass, Shard& shard) {
  return std::make_unique<CpuSparseLloydStep>(pass, shard);
}

}  // namespace orefold::kmeans
