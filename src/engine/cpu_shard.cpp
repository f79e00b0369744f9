#include "engine/cpu_pass.hpp"

namespace orefold {
namespace {

/// A shard that the CPU's threads work on. It may keep an encoded copy of its rows.
class CpuShard final : public Shard {
 public:
  CpuShard(Context& context, std::shared_ptr<Source> source, Index first_row, bool reread)
      : Shard(context, std::move(source), first_row, host), reread_(reread) {}

  Reduction run(const Pass& pass, Sink* sink) override {
    Reduction result = pass.reduction(columns());
    const Index reduction_bytes = result.least_bytes(context().config().technique);
    Reservation held = reserve_for_pass(reduction_bytes + scratch_bytes());
    RowState* state = row_state_for(pass);
    std::optional<RowStore> filling = allocate_encoded_copy();
    const std::unique_ptr<Step> step = pass.start(*this);
    // Where memory is short, reading and the blocks share what the reduction leaves.
    const Index for_blocks = std::clamp<Index>((held.bytes() - reduction_bytes) / 3, 0, scratch_bytes());
    held.shrink_to(std::min(held.bytes(), reduction_bytes + for_blocks));

    if (state != nullptr) state->begin_pass(*pass.row_state());
    const PassInput input{source(), copy_ ? &*copy_ : nullptr, filling ? &*filling : nullptr, state};
    CpuPass(*this, input, pass, *step, sink).run(result, reusable_, std::move(held));
    if (filling) copy_ = std::move(filling);
    if (state != nullptr) state->end_pass();
    step->finish(result);
    return result;
  }

  GatheredRows gather(std::span<const Index> rows) override { return gather_on_host(rows); }

  void drop_caches() override {
    Shard::drop_caches();
    if (copy_ && copy_->is_resident()) copy_.reset();
    reusable_.reset();
  }

 private:
  void encoding_changed() override {
    copy_.reset();
    Shard::encoding_changed();
  }

  Budget untouched_budget() const { return {host, budget().limit()}; }

  Index scratch_bytes() const {
    constexpr Index usual_scratch = Index{4} << 20;
    return std::min(2 * window_allowance(untouched_budget()), context().threads() * usual_scratch);
  }

  /// Sets aside what the pass cannot do without, so that no new cache takes it. Old ones go if they are in its way.
  Reservation reserve_for_pass(Index working_bytes) {
    const Index wanted = working_bytes + source().reading_bytes(untouched_budget());
    if (budget().available() < wanted) drop_caches();
    if (budget().available() < wanted) source().release_memory(context());
    if (budget().available() < wanted) spill_row_state();
    return budget().reserve_up_to(wanted);
  }

  /// Allocates an encoded copy if that would save work. Floats must fit in memory. Bins are so much smaller than the
  /// rows, and so slow to find, that they are worth a file.
  std::optional<RowStore> allocate_encoded_copy() {
    if (!reread_ || copy_ || columns() == 0 || encoding().drops) return {};
    if (layout() == FeatureLayout::binned) return RowStore(context(), host, rows(), row_bytes());
    if (!source().is_resident() || (encoding().is_identity() && is_plain(source().table()->values))) return {};
    return RowStore::resident_if_spare(context(), host, rows(), row_bytes());
  }

  bool reread_;
  std::optional<RowStore> copy_;
  ReusableMemory reusable_;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cpu_shard(Context& context, std::shared_ptr<Source> source, Index first_row,
                                              bool reread) {
  return std::make_unique<CpuShard>(context, std::move(source), first_row, reread);
}

}  // namespace orefold
