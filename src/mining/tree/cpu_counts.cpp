#include <algorithm>

#include "mining/tree/cpu_rows.hpp"

namespace orefold::tree {
namespace {

/// Counts one column of one leaf at a time, so that the branches repeat. Cells are found before any is updated, which
/// lets the updates wait for memory together.
class BlockCounter {
 public:
  BlockCounter(const CountPass& pass, const Block& block, const Reduction& reduction)
      : view_(pass.view(on_host)),
        block_(block),
        lanes_(pass.lanes()),
        groups_{{reduction, 0, block.worker}, {reduction, 1, block.worker}} {}

  void run() {
    const std::vector<std::int32_t> leaves = leaves_of(view_.routes, block_);
    for_each_target(view_.reading, block_, leaves, [&](Index leaf, RowNumbers rows) {
      const Ruler* const rulers = view_.rulers;
      for (Index first = view_.ruler_starts[leaf]; first < view_.ruler_starts[leaf + 1];
           first = rulers[first].column_end) {
        count_column({rulers + first, rulers + rulers[first].column_end}, rows);
      }
    });
    for (CellUpdates& group : groups_) {
      group.weights.flush();
      group.extremes.flush();
    }
  }

 private:
  static constexpr std::size_t batch = 256;

  struct CellUpdates {
    CellUpdates(const Reduction& reduction, std::size_t group, int worker)
        : weights(CountPass::weights(reduction, group).port(worker)),
          extremes(CountPass::extremes(reduction, group).port(worker)) {}

    detail::ThreadUpdates<CountBy> weights;
    detail::ThreadUpdates<Min<Index>> extremes;
  };

  struct Hit {
    Index cell;
    Index key;
    Index row;
  };

  /// Several rulers are all ranges within the column, which share a group and have no cell for missing values.
  void count_column(std::span<const Ruler> rulers, RowNumbers rows) {
    const Ruler& ruler = rulers.front();
    for (std::size_t first = 0; first < rows.size(); first += batch) {
      const RowNumbers some = rows.subspan(first, std::min(batch, rows.size() - first));
      read_column(view_.reading, block_, ruler.column, some, values_.data());
      update(ruler, rulers.size() == 1 ? hits_in(ruler, some) : hits_among(rulers, some));
    }
  }

  static auto appending_to(Hit*& next, Index row) {
    return [&next, row](const Ruler& /*ruler*/, Index cell, double value) { *next++ = {cell, key_of(value), row}; };
  }

  /// A copy of the ruler can stay in registers.
  std::span<const Hit> hits_in(const Ruler ruler, RowNumbers rows) {
    Hit* hit = hits_.data();
    for (std::size_t at = 0; at < rows.size(); ++at) {
      ruler.count(values_[at], appending_to(hit, rows[at]));
    }
    return {hits_.data(), hit};
  }

  /// All the values take each step of a binary search together.
  std::span<const Hit> hits_among(std::span<const Ruler> rulers, RowNumbers rows) {
    std::array<std::uint32_t, batch> found;
    std::fill_n(found.begin(), rows.size(), 0);
    for (auto size = static_cast<std::uint32_t>(rulers.size()); size > 1; size -= size / 2) {
      for (std::size_t at = 0; at < rows.size(); ++at) {
        found[at] += size / 2 & -std::uint32_t{rulers[found[at] + size / 2].low <= values_[at]};
      }
    }
    Hit* hit = hits_.data();
    for (std::size_t at = 0; at < rows.size(); ++at) {
      const Ruler& ruler = rulers[found[at]];
      // One test, which nearly always fails, is predicted better than two.
      if (std::max(ruler.low - values_[at], values_[at] - ruler.high) > 0) continue;
      ruler.count(values_[at], appending_to(hit, rows[at]));
    }
    return {hits_.data(), hit};
  }

  void update(const Ruler& ruler, std::span<const Hit> hits) {
    CellUpdates& group = groups_[ruler.group];
    const Label* const labels = block_.labels;
    const Index lanes = lanes_;
    if (view_.reading.class_weights == nullptr) {
      for (const Hit& hit : hits) group.weights[hit.cell * lanes + labels[hit.row]].update(1);
    } else {
      for (const Hit& hit : hits) {
        group.weights[hit.cell * lanes + labels[hit.row]].update(view_.reading.weight(block_, hit.row));
        group.weights[hit.cell * lanes + lanes - 1].update(1);
      }
    }
    if (ruler.is_whole) return;
    for (const Hit& hit : hits) {
      group.extremes[2 * hit.cell].update(hit.key);
      group.extremes[2 * hit.cell + 1].update(-hit.key);
    }
  }

  CountView view_;
  const Block& block_;
  Index lanes_;
  CellUpdates groups_[CountPass::groups];
  std::array<double, batch> values_;
  std::array<Hit, batch> hits_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const CountPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& reduction) { BlockCounter(pass, block, reduction).run(); });
}

}  // namespace orefold::tree
