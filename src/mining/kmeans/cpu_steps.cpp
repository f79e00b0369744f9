#include <array>
#include <cmath>

#include "kernels/select.hpp"
#include "mining/kmeans/cpu_labeller.hpp"

namespace orefold::kmeans {
namespace {

std::shared_ptr<CpuMemory> resume_or_start(Shard& shard, const LloydPass& pass) {
  auto memory = shard.take_cache<CpuMemory>();
  if (memory && memory->drift.applies_to(pass.assignment.centres, pass.assignment.scale(shard.type()))) {
    if (pass.settling) memory->groups.reset();
    return memory;
  }
  memory.reset();
  return CpuMemory::allocate(shard, pass.assignment);
}

/// With a memory, only the rows that change cluster are summed. Sums are exact, so the totals never drift.
class Lloyd final : public Step {
 public:
  Lloyd(const LloydPass& pass, Shard& shard)
      : shard_(shard), memory_(resume_or_start(shard, pass)), labeller_(shard, pass.assignment, memory_, true) {}

  Needs needs() const override { return labeller_.needs(); }

  void process(const Block& block, Reduction& reduction) override {
    const auto labels = std::make_unique_for_overwrite<Label[]>(block.rows);
    labeller_.label(block, labels.get());
    Label* kept = memory_ ? memory_->labels.data<Label>() + block.offset : nullptr;
    const Label* previous = memory_ && memory_->filled ? kept : nullptr;
    block.visit([&](const auto* rows) { move_rows(block, rows, previous, labels.get(), reduction.get<SumGroup>()); });
    if (kept != nullptr) std::copy_n(labels.get(), block.rows, kept);
  }

  void finish(Reduction& reduction) override {
    if (!memory_) return;
    auto& sums = reduction.get<SumGroup>().totals();
    memory_->totals.take_from(shard_.context(), sums);
    sums.assign(shard_.context(), memory_->totals);
    labeller_.stamp(*memory_);
    shard_.keep_cache(memory_);
  }

 private:
  template <class T>
  void move_rows(const Block& block, const T* rows, const Label* previous, const Label* labels, SumGroup& sums) const {
    constexpr std::size_t batch = 256;
    std::array<RowUpdate<T>, batch> updates;  // NOLINT(*-member-init): filled up to `count`.
    std::size_t count = 0;
    const auto flush = [&] {
      sums.add_rows<T>(block.worker, labeller_.kernels(), std::span(updates).first(std::exchange(count, 0)));
    };
    const auto move = [&](Index row) {
      const T* values = rows + row * block.columns;
      __builtin_prefetch(values);
      updates[count++] = {labels[row], values, block.weight(row)};
      if (previous != nullptr) updates[count++] = {previous[row], values, -block.weight(row)};
      if (count == batch) flush();
    };
    for_each_where(block.rows, [=](Index row) { return previous == nullptr || previous[row] != labels[row]; }, move);
    flush();
  }

  Shard& shard_;
  std::shared_ptr<CpuMemory> memory_;
  CpuLabeller labeller_;
};

class Labels final : public Step {
 public:
  Labels(const LabelPass& pass, Shard& shard) : pass_(pass), labeller_(shard, pass.assignment) {}

  Needs needs() const override { return labeller_.needs(); }

  void process(const Block& block, Reduction& reduction) override {
    const bool outputs_labels = pass_.output == LabelPass::Output::labels;
    std::vector<Label> own_labels(outputs_labels ? 0 : block.rows);
    Label* labels = outputs_labels ? reinterpret_cast<Label*>(block.output) : own_labels.data();
    if (outputs_labels && !pass_.totals) return labeller_.label(block, labels);

    std::vector<double> distances(block.rows);
    labeller_.measure(block, labels, distances.data());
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
  CpuLabeller labeller_;
};

class Farthest final : public Step {
 public:
  Farthest(const FarthestPass& pass, Shard& shard) : labeller_(shard, pass.assignment) {}

  Needs needs() const override { return labeller_.needs(); }

  void process(const Block& block, Reduction& reduction) override {
    std::vector<Label> labels(block.rows);
    std::vector<double> distances(block.rows);
    labeller_.measure(block, labels.data(), distances.data());
    reduction.get<TopGroup>().update(block.worker, [&](const KeyedRow& /*cutoff*/, const auto& offer) {
      for (Index row = 0; row < block.rows; ++row) {
        offer({FarthestPass::key(distances[row], block.weight(row)), block.first_row + row});
      }
    });
  }

 private:
  CpuLabeller labeller_;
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
  return std::make_unique<Lloyd>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const LabelPass& pass, Shard& shard) {
  return std::make_unique<Labels>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const FarthestPass& pass, Shard& shard) {
  return std::make_unique<Farthest>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const TransformPass& pass, Shard& shard) {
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
