#include "engine/statistics/widening.hpp"

#include "core/device_copy.hpp"
#include "engine/statistics/validation.hpp"

namespace orefold {
namespace {

/// The map whose output is the encoded rows themselves.
struct RowCopyPass {
  static constexpr auto name = "row copy";

  Index row_bytes;

  static Reduction reduction(Index /*columns*/) { return {}; }
  static Index work_per_value() { return 1; }
  Index output_bytes() const { return row_bytes; }
};

std::unique_ptr<Step> cpu_step(const RowCopyPass& pass, Shard& shard) {
  return step_from([&](const Block& block, Reduction& /*reduction*/) {
    copy_on(shard.place(), block.output, block.values, block.rows * pass.row_bytes);
  });
}

std::unique_ptr<Step> cuda_step(const RowCopyPass& pass, Shard& shard) {
  return cpu_step(pass, shard);
}

}  // namespace

void widen_rows(Dataset& data, Sink& sink) {
  data.encode({.widens = true});
  validate_input(data);
  data.map(RowCopyPass{data.columns() * Index{sizeof(double)}}, sink);
}

}  // namespace orefold
