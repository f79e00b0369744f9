#include "mining/neighbors/scans.hpp"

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

/// The step of a pass whose `Handler` gives the pairs to a group of `Lists`.
template <class SearchPass, class Handler, class Lists>
class CpuSearchStep final : public Step {
 public:
  CpuSearchStep(const SearchPass& pass, Shard& shard) : pass_(pass), scan_(cpu_scan(pass.comparison, shard)) {}

  Needs needs() const override { return scan_->needs(); }

  void process(const Block& block, Reduction& reduction) override {
    Handler handler(pass_, reduction.get<Lists>(), block.worker);
    scan_->scan(block, handler);
  }

 private:
  const SearchPass& pass_;
  std::unique_ptr<PairScan> scan_;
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
  return std::make_unique<CpuSearchStep<NearestPass, SharedResultHandler, TopLists>>(pass, shard);
}

std::unique_ptr<Step> cpu_step(const RadiusPass& pass, Shard& shard) {
  return std::make_unique<CpuSearchStep<RadiusPass, RadiusHandler, RowLists>>(pass, shard);
}

}  // namespace orefold::neighbors
