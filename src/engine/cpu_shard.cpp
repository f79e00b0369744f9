#include "data/table_source.hpp"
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
    Buffer filling = allocate_encoded_copy();
    const std::unique_ptr<Step> step = pass.start(*this, host);
    // Where memory is short, reading and the blocks share what the reduction leaves.
    const Index for_blocks = std::clamp<Index>((held.bytes() - reduction_bytes) / 3, 0, scratch_bytes());
    held.shrink_to(std::min(held.bytes(), reduction_bytes + for_blocks));

    const Encoding unchanged;
    if (copy_) {
      TableSource copied({{copy_.data(), type(), rows(), columns(), columns()}, source().table()->weights, {}});
      CpuPass(*this, {copied, unchanged}, pass, *step, sink).run(result, reusable_, std::move(held));
    } else {
      CpuPass(*this, {source(), encoding(), filling.data()}, pass, *step, sink).run(result, reusable_, std::move(held));
      copy_ = std::move(filling);
    }
    step->finish(result);
    return result;
  }

  GatheredRows gather(std::span<const Index> rows) override { return gather_on_host(rows); }

  void drop_caches() override {
    Shard::drop_caches();
    copy_ = {};
    reusable_.reset();
  }

 private:
  Budget untouched_budget() const { return {host, budget().limit()}; }

  Index scratch_bytes() const {
    constexpr Index usual_scratch = Index{4} << 20;
    return std::min(2 * window_allowance(untouched_budget()), context().threads() * usual_scratch);
  }

  /// Sets aside what the pass cannot do without, so that no new cache takes it. Old ones go if they are in its way.
  Reservation reserve_for_pass(Index working_bytes) {
    const Index wanted = working_bytes + source().reading_bytes(untouched_budget());
    if (!source().table()) copy_ = {};  // The source has released its rows, and their weights with them.
    if (budget().available() < wanted) drop_caches();
    if (budget().available() < wanted) source().release_memory(context());
    return budget().reserve(std::clamp<Index>(budget().available(), 0, wanted), "a pass");
  }

  /// Allocates an encoded copy if that would save work and fits. Otherwise the buffer is empty.
  Buffer allocate_encoded_copy() {
    if (!reread_ || copy_ || !source().is_resident() || encoding().drops) return {};
    if (encoding().is_identity() && is_plain(source().table()->values)) return {};
    return budget().allocate_if_spare(rows() * row_bytes());
  }

  bool reread_;
  Buffer copy_;
  ReusableMemory reusable_;
};

}  // namespace

std::unique_ptr<Shard> detail::open_cpu_shard(Context& context, std::shared_ptr<Source> source, Index first_row,
                                              bool reread) {
  return std::make_unique<CpuShard>(context, std::move(source), first_row, reread);
}

}  // namespace orefold
