#include "mining/kmeans/cpu_labeller.hpp"
#include "mining/kmeans/seeding_cache.hpp"

namespace orefold::kmeans {
namespace {

/// The base of the seeding steps. It finds each row's nearest candidate, and hands the blocks on to `use`.
class SeedingStep : public Step {
 public:
  SeedingStep(Shard& shard, const Assignment& all)
      : shard_(shard),
        all_(all),
        cache_(SeedingCache::resume_or_start(shard, all.centres)),
        known_(cache_ ? cache_->candidates.count() : 0),
        added_{all.centres.from(known_), all.value_range} {
    if (added_.centres.count() == 0) return;
    labeller_ = shard.is_sparse() ? cpu_sparse_labeller(shard, added_, Distances::exact)
                                  : std::make_unique<CpuLabeller>(shard, added_, nullptr, false);
  }

  Needs needs() const override { return labeller_ ? labeller_->needs() : Needs{}; }

  void process(const Block& block, Reduction& reduction) final {
    std::vector<Label> labels(block.rows);
    std::vector<double> distances(block.rows, 1);  // While there are no candidates, all rows are equally far.
    if (labeller_) labeller_->measure(block, labels.data(), distances.data());
    if (!cache_) return use(block, labels.data(), distances.data(), reduction);

    Label* nearest = cache_->nearest.data<Label>() + block.offset;
    double* least = cache_->distances.data<double>() + block.offset;
    for (Index row = 0; labeller_ && row < block.rows; ++row) {
      const bool closer = known_ == 0 || distances[row] < least[row];
      nearest[row] = closer ? static_cast<Label>(known_) + labels[row] : nearest[row];
      least[row] = closer ? distances[row] : least[row];
    }
    use(block, nearest, least, reduction);
  }

 protected:
  virtual void use(const Block& block, const Label* nearest, const double* distances, Reduction& reduction) const = 0;

  void keep() const { SeedingCache::keep(shard_, cache_, all_.centres); }

 private:
  Shard& shard_;
  const Assignment& all_;
  std::shared_ptr<SeedingCache> cache_;
  Index known_;
  Assignment added_;
  std::unique_ptr<Labeller> labeller_;
};

class DrawStep final : public SeedingStep {
 public:
  DrawStep(const DrawPass& pass, Shard& shard) : SeedingStep(shard, pass.assignment), random_(pass.random) {}

  void finish(Reduction& /*reduction*/) override { keep(); }

 protected:
  void use(const Block& block, const Label* /*nearest*/, const double* distances, Reduction& reduction) const override {
    reduction.get<TopGroup>().update(block.worker, [&](const KeyedRow& cutoff, const auto& offer) {
      for (Index row = 0; row < block.rows; ++row) {
        const Index number = block.first_row + row;
        const double share = block.weight(row) * distances[row];
        // Nearly every row fails this test, which spares its logarithm.
        if (random_.uniform(number) / share > cutoff.key && cutoff.key < DrawPass::largest_key) continue;
        offer({DrawPass::key(random_, number, share), number});
      }
    });
  }

 private:
  RandomStream random_;
};

class WeighStep final : public SeedingStep {
 public:
  using SeedingStep::SeedingStep;

 protected:
  void use(const Block& block, const Label* nearest, const double* /*distances*/, Reduction& reduction) const override {
    reduction.get<SumGroup>().add_terms(block.worker, std::span(nearest, block.rows), block.weights, nullptr);
  }
};

}  // namespace

std::unique_ptr<Step> cpu_step(const DrawPass& pass, Shard& shard) {
  return std::make_unique<DrawStep>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const WeighPass& pass, Shard& shard) {
  return std::make_unique<WeighStep>(shard, pass.assignment);
}

}  // namespace orefold::kmeans
