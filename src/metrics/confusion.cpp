#include "metrics/confusion.hpp"

namespace orefold::metrics {
namespace {

template <class T>
void add_confusions(const ConfusionPass pass, const Block block, Reduction& reduction) {
  if (pass.is_weighted) {
    return reduction.get<SumGroup>().update(block.worker, [&](const auto& add) {
      for (Index row = 0; row < block.rows; ++row) {
        pass.count<T>(block, row, [&](Index truth, Index predicted) { add(truth, predicted, block.weight(row), 1); });
      }
    });
  }
  reduction.get<Tallies>().update(block.worker, [&](auto& cells) {
    for (Index row = 0; row < block.rows; ++row) {
      pass.count<T>(block, row,
                    [&](Index truth, Index predicted) { cells[truth * pass.classes + predicted].update(1); });
    }
  });
}

}  // namespace

std::unique_ptr<Step> cpu_step(const ConfusionPass& pass, Shard& /*shard*/) {
  return step_from([&](const Block& block, Reduction& reduction) {
    visit_real(block.type, [&]<class T>(T) { add_confusions<T>(pass, block, reduction); });
  });
}

}  // namespace orefold::metrics
