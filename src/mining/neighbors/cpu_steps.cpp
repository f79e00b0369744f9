#include "kernels/query_scan.hpp"
#include "mining/neighbors/passes.hpp"

namespace orefold::neighbors {
namespace {

/// Passes one worker's results to the reduction's lists, which all workers share.
class SharedResultHandler final : public ResultHandler {
 public:
  SharedResultHandler(const NearestPass& pass, TopLists& lists, int worker)
      : pass_(pass), lists_(lists), worker_(worker) {}

  double ceiling(Index query) const override { return std::min(lists_.ceiling(query), pass_.ceiling(query)); }

  void offer(Index query, std::span<const KeyedRow> entries) override { lists_.offer(worker_, query, entries); }

 private:
  const NearestPass& pass_;
  TopLists& lists_;
  int worker_;
};

class CpuNearestStep final : public Step {
 public:
  CpuNearestStep(const NearestPass& pass, Shard& shard)
      : pass_(pass), scan_(shard.context(), pass.queries.on_host().rows, shard.type(), pass.magnitude) {}

  Needs needs() const override { return {.worker_bytes = scan_.worker_bytes()}; }

  void process(const Block& block, Reduction& reduction) override {
    SharedResultHandler handler(pass_, reduction.get<TopLists>(), block.worker);
    scan_.scan(block.worker, {block.values, block.rows, block.first_row, 0, scan_.size()}, handler);
  }

 private:
  const NearestPass& pass_;
  QueryScan scan_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const CopyPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& /*reduction*/) {
    block.visit([&]<class T>(const T* rows) {
      auto* out = reinterpret_cast<T*>(block.output);
      for (const T* row = rows; row != rows + block.rows * block.columns; row += block.columns) {
        out = std::copy_n(row, block.columns, out);
        if (pass.flags_zeros) *out++ = CopyPass::copied(row, block.columns, block.columns);
      }
    });
  });
}

std::unique_ptr<Step> cpu_step(const NearestPass& pass, Shard& shard) {
  return std::make_unique<CpuNearestStep>(pass, shard);
}

}  // namespace orefold::neighbors
