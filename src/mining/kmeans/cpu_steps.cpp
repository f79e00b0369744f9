#include <array>
#include <bit>
#include <cmath>

#include "kernels/select.hpp"
#include "mining/kmeans/cpu_labeller.hpp"

namespace orefold::kmeans {
namespace {

std::shared_ptr<CpuCache> resume_or_start(Shard& shard, const LloydPass& pass) {
  auto cache = shard.take_cache<CpuCache>();
  if (cache && cache->drift.applies_to(pass.assignment.centres, pass.assignment.scale(shard.type()))) {
    if (pass.settling) cache->groups.reset();
    return cache;
  }
  cache.reset();
  return CpuCache::allocate(shard, pass.assignment);
}

/// The step of a LloydPass. With a cache, only the rows that change cluster are summed. Sums are exact, so the totals
/// never drift.
class LloydStep final : public Step {
 public:
  LloydStep(const LloydPass& pass, Shard& shard)
      : centres_(pass.assignment.centres),
        shard_(shard),
        cache_(resume_or_start(shard, pass)),
        labeller_(shard, pass.assignment, cache_, true) {}

  /// Threads that take parts of trees end a pass closer together. A part's slots hold rows of other blocks, whose
  /// weights are out of reach.
  Needs needs() const override {
    constexpr Index least_part_rows = 16384;
    Needs needs = labeller_.needs();
    if (keeps_trees() && cache_->filled && !shard_.is_weighted() && !shard_.encoding().drops) {
      const Index parts = std::clamp<Index>(needs.block_rows / least_part_rows, 1, CpuCache::most_tree_parts);
      needs.block_rows /= static_cast<Index>(std::bit_floor(static_cast<unsigned>(parts)));
    }
    return needs;
  }

  void process(const Block& block, Reduction& reduction) override {
    block.visit([&](const auto* rows) {
      if (keeps_trees()) return process_slots(block, rows, reduction.get<SumGroup>());
      process_rows(block, rows, reduction.get<SumGroup>());
    });
  }

  void finish(Reduction& reduction) override {
    if (!cache_) return;
    auto& sums = reduction.get<SumGroup>().totals();
    cache_->totals.take_from(shard_.context(), sums);
    sums.assign(shard_.context(), cache_->totals);
    labeller_.mark_current(*cache_);
    shard_.keep_cache(cache_);
  }

 private:
  static constexpr std::size_t batch = 256;

  bool keeps_trees() const { return cache_ && cache_->trees; }

  template <class T>
  void process_rows(const Block& block, const T* rows, SumGroup& sums) {
    const auto labels = std::make_unique_for_overwrite<Label[]>(block.rows);
    labeller_.label(block, labels.get());
    move_rows<T>(block, labels.get(), block.rows, sums, [&](Index row, std::size_t /*place*/) {
      const T* values = rows + row * block.columns;
      __builtin_prefetch(values);
      return std::pair(values, block.weight(row));
    });
  }

  /// Stays in the tree's order, and reads only its leaves where it can, as many threads are short of memory bandwidth.
  template <class T>
  void process_slots(const Block& block, const T* rows, SumGroup& sums) const {
    const BoxTree<T> tree = labeller_.kept_tree(block, rows);
    const Index first = block.offset % cache_->tree_rows;
    const Index slots = round_up(block.rows, box_leaf_rows);
    const auto labels = std::make_unique_for_overwrite<Label[]>(slots);
    tree.label_slots(labeller_.kernels(), shard_.budget(), centres_, first, std::span(labels.get(), slots));
    const auto weight_of = [&](Index slot) {
      if (block.weights == nullptr && tree.slots() == tree.rows()) return 1.0;
      return tree.position(slot) < tree.rows() ? block.weight(tree.position(slot)) : 0.0;
    };
    std::array<std::array<T, box_max_columns>, batch> copies;  // NOLINT(*-member-init): filled as the batch is.
    move_rows<T>(block, labels.get(), slots, sums, [&](Index slot, std::size_t place) {
      tree.copy_row(first + slot, copies[place].data());
      return std::pair(copies[place].data(), weight_of(first + slot));
    });
  }

  /// `row_of(index, place)` gives the values and weight that go with a label, for that place in the batch.
  template <class T, class RowOf>
  void move_rows(const Block& block, const Label* labels, Index labelled, SumGroup& sums, RowOf row_of) const {
    Label* kept = cache_ ? cache_->labels.data<Label>() + block.offset : nullptr;
    const bool has_previous = cache_ && cache_->filled;
    std::array<RowUpdate<T>, batch> updates;  // NOLINT(*-member-init): filled up to `count`.
    std::size_t count = 0;
    const auto flush = [&] {
      sums.add_rows<T>(block.worker, labeller_.kernels(), std::span(updates).first(std::exchange(count, 0)));
    };
    const auto move = [&](Index index) {
      const auto [values, weight] = row_of(index, count);
      updates[count++] = {labels[index], values, weight};
      if (has_previous) updates[count++] = {kept[index], values, -weight};
      if (kept != nullptr) kept[index] = labels[index];
      if (count == batch) flush();
    };
    for_each_where(labelled, [=](Index index) { return !has_previous || kept[index] != labels[index]; }, move);
    flush();
  }

  const Points& centres_;
  Shard& shard_;
  std::shared_ptr<CpuCache> cache_;
  CpuLabeller labeller_;
};

class LabelStep final : public Step {
 public:
  LabelStep(const LabelPass& pass, Shard& shard)
      : pass_(pass), labeller_(cpu_labeller(shard, pass.assignment, distances_for(pass))) {}

  Needs needs() const override { return labeller_->needs(); }

  void process(const Block& block, Reduction& reduction) override {
    const bool outputs_labels = pass_.output == LabelPass::Output::labels;
    std::vector<Label> own_labels(outputs_labels ? 0 : block.rows);
    Label* labels = outputs_labels ? reinterpret_cast<Label*>(block.output) : own_labels.data();
    if (!pass_.needs_distances()) return labeller_->label(block, labels);

    std::vector<double> distances(block.rows);
    labeller_->measure(block, labels, distances.data());
    if (pass_.output == LabelPass::Output::scores) {
      std::ranges::transform(distances, reinterpret_cast<double*>(block.output), std::negate{});
    }
    if (!pass_.totals) return;
    const std::span<const Label> clusters(labels, block.rows);
    reduction.get<SumGroup>(0).add_terms(block.worker, clusters, distances.data(), block.weights);
    reduction.get<Counts>(1).update(block.worker, [&](auto& sizes) {
      for (Index row = 0; row < block.rows; ++row) {
        if (!block.is_dropped(row)) ++sizes[labels[row]];
      }
    });
  }

 private:
  const LabelPass& pass_;
  std::unique_ptr<Labeller> labeller_;
};

class FarthestStep final : public Step {
 public:
  FarthestStep(const FarthestPass& pass, Shard& shard)
      : labeller_(cpu_labeller(shard, pass.assignment, Distances::exact)) {}

  Needs needs() const override { return labeller_->needs(); }

  void process(const Block& block, Reduction& reduction) override {
    std::vector<Label> labels(block.rows);
    std::vector<double> distances(block.rows);
    labeller_->measure(block, labels.data(), distances.data());
    reduction.get<TopGroup>().update(block.worker, [&](const KeyedRow& /*cutoff*/, const auto& offer) {
      for (Index row = 0; row < block.rows; ++row) {
        offer({FarthestPass::key(distances[row], block.weight(row)), block.first_row + row});
      }
    });
  }

 private:
  std::unique_ptr<Labeller> labeller_;
};

template <class T, class Out>
void transform(const CpuKernels& kernels, const Points& centres, const T* rows, Index count, Out* out) {
  // A chunk of centres stays in the cache while it meets every row of the block.
  const Index chunk = std::min(centres.count(), round_up(divide_up(8192, centres.columns), 4));
  std::vector<double> squares(chunk);
  for (Index first = 0; first < centres.count(); first += chunk) {
    const CentresView part{centres[first].data(), std::min(chunk, centres.count() - first), centres.columns};
    for (Index row = 0; row < count; ++row) {
      kernels.rows<T>().distances_to_all(part, rows + row * centres.columns, squares.data());
      Out* distances = out + row * centres.count() + first;
      for (Index centre = 0; centre < part.count; ++centre)
        distances[centre] = static_cast<Out>(std::sqrt(squares[centre]));
    }
  }
}

}  // namespace

std::unique_ptr<Step> cpu_step(const LloydPass& pass, Shard& shard) {
  return std::make_unique<LloydStep>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const LabelPass& pass, Shard& shard) {
  return std::make_unique<LabelStep>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const FarthestPass& pass, Shard& shard) {
  return std::make_unique<FarthestStep>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const TransformPass& pass, Shard& shard) {
  if (shard.is_sparse()) return cpu_sparse_transform(pass, shard);
  const CpuKernels& kernels = cpu_kernels(shard.context().instruction_set());
  return step_from([&](const Block& block, Reduction& /*reduction*/) {
    block.visit([&](const auto* rows) {
      visit_real(pass.output, [&]<class Out>(Out) {
        transform(kernels, pass.assignment.centres, rows, block.rows, reinterpret_cast<Out*>(block.output));
      });
    });
  });
}

}  // namespace orefold::kmeans
