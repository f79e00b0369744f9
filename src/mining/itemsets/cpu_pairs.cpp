#include "mining/itemsets/passes.hpp"

namespace orefold::itemsets {
namespace {

class CpuPairs final : public Step {
 public:
  explicit CpuPairs(const PairPass& pass)
      : cells_{pass.first, pass.last, pass.shift, pass.row_starts.data(), pass.ranges.data()},
        is_triangle_(pass.is_triangle()) {}

  Needs needs() const override { return {.may_be_slow = true}; }

  void process(const Block& block, Reduction& reduction) override {
    reduction.get<Counts>().update(block.worker, [&](Updates<Count>& counts) {
      const Entries baskets = block.entries;
      for (Index row = 0; row < baskets.rows; ++row) count(baskets[row], counts);
    });
  }

 private:
  [[gnu::always_inline]] void count(std::span<const Item> basket, Updates<Count>& counts) const {
    const PairCells cells = cells_;
    for (std::size_t position = 1; position < basket.size() && basket[position] < cells.last; ++position) {
      const Item rare = basket[position];
      if (rare < cells.first) continue;
      if (is_triangle_) {
        const Index start = cells.start_of_row(rare);
        for (const Item common : basket.first(position)) ++counts[start + common];
        continue;
      }
      for (const Item common : basket.first(position)) {
        if (const Index cell = cells.in_ranges(rare, common); cell != PairCells::none) ++counts[cell];
      }
    }
  }

  PairCells cells_;
  bool is_triangle_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const PairPass& pass, Shard& /*shard*/) {
  return std::make_unique<CpuPairs>(pass);
}

}  // namespace orefold::itemsets
