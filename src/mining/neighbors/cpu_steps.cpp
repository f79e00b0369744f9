#include "core/host_copy.hpp"
#include "kernels/query_scan.hpp"
#include "mining/neighbors/passes.hpp"
#include "orefold/error.hpp"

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

Queries owning(Matrix shape, std::vector<std::uint8_t> bytes) {
  auto owner = std::make_shared<const std::vector<std::uint8_t>>(std::move(bytes));
  shape.data = owner->data();
  shape.place = host;
  return {shape, std::move(owner)};
}

}  // namespace

Queries Queries::on_host() const {
  return rows.place == host ? *this : owning(rows, copied_to_host<std::uint8_t>(rows.data, rows.place, bytes()));
}

void Queries::save(Archive& archive, const std::string& name) const {
  archive.put_array(name, rows.type, {rows.rows, rows.columns}, on_host().rows.data);
}

void Queries::load(const Archive& archive, const std::string& name) {
  const auto found = archive.arrays().find(name);
  if (found == archive.arrays().end() || found->second.shape.size() != 2) {
    throw FormatError("The archive is damaged: it has no matrix of queries.");
  }
  const auto& [type, shape, data] = found->second;
  *this = owning({nullptr, type, shape[0], shape[1], shape[1]},
                 copied_to_host<std::uint8_t>(data.data(), host, std::ssize(data)));
}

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
