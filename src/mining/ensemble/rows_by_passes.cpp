#include <cstring>
#include <map>

#include "mining/ensemble/histogram_jobs.hpp"
#include "mining/ensemble/passes.hpp"

namespace orefold::ensemble {
namespace {

/// Counts each batch of nodes in a pass, and searches their histograms on the host. Of two children, the larger is its
/// parent less the smaller, if there was room to keep the parent's histogram.
class RowsByPasses final : public SerialTrainingRows {
 public:
  RowsByPasses(Dataset& data, const Objective& objective, const HistogramLayout& layout)
      : data_(data), context_(data.context()), layout_(layout), margins_{objective} {
    constexpr Index most_bytes = Index{256} << 20;
    // A histogram is in the pass, is kept, and has a copy of a third of its size for each thread.
    const Index share = std::clamp<Index>(2 * data.global_max(context_.threads()), 5, 16);
    most_histograms_ = std::max<Index>(std::min(data.reduction_memory() / share, most_bytes) / histogram_bytes(), 1);
  }

  void reset(std::span<const double> baseline, const BinnedTrees& trees) override {
    margins_.baseline.assign(baseline.begin(), baseline.end());
    model_ = trees;
    round_ = {};
    send_whole_model();
  }

  Measurements measure(const std::optional<FixedPoint>& loss) override {
    if (!round_.empty()) begin_round();
    const Reduction result = fold(MeasuringPass{{margins_}, loss.has_value(), loss.value_or(FixedPoint{})});
    const RowTotals totals{result};
    Measurements found{{}, {}, loss ? totals.maximum(0) : 0, {totals.sum(1), totals.sum(2)}};
    for (Index output = 0; output < margins_.objective.outputs; ++output) {
      found.largest_gradients.push_back(totals.maximum(1 + 2 * output));
      found.largest_hessians.push_back(totals.maximum(2 + 2 * output));
    }
    return found;
  }

  void grow(GrowingTree& tree, const Quantiser& quantiser) override {
    quantiser_ = quantiser;
    const Reduction root = count({{}}, std::array{HistogramJob{0}});
    const Cells cells = HistogramPass::histograms(root)[0];
    Sums sums;
    for (Index bin = 0; bin <= layout_.missing_bins[0]; ++bin) sums = sums + cells[bin * tile_columns];
    tree.start(sums, RowTotals{root}.sum(1));
    search(tree, std::array{HistogramJob{0}}, root);
    for (std::vector<std::int32_t> parents; !(parents = tree.split_next(1)).empty();) {
      const std::vector<HistogramJob> jobs = histogram_jobs(tree, parents, kept_);
      for (Index first = 0; first < std::ssize(jobs); first += most_histograms_) {
        const auto some = std::span(jobs).subspan(first, std::min(most_histograms_, std::ssize(jobs) - first));
        search(tree, some, count(tree.all_nodes(), some));
      }
    }
    kept_.clear();
  }

  std::vector<Index> count_digits(const GrowingTree::Finished& tree, const DigitQuery& query) override {
    const Reduction result = fold(DigitPass{{margins_}, quantiser_, {tree.nodes}, query});
    std::vector<Index> weights(tree.nodes.size() * digit_values);
    for (Index slot = 0; slot < std::ssize(weights); ++slot) weights[slot] = RowTotals{result}.sum(1 + slot);
    return weights;
  }

  void add(const GrowingTree::Finished& tree) override { round_.push_back(tree.nodes); }

 private:
  Index histogram_bytes() const { return Cells::planes * layout_.cells() * Index{sizeof(Index)}; }

  void send_whole_model() {
    ++margins_.version;
    margins_.earlier_version = -1;
    margins_.trees = model_;
  }

  void begin_round() {
    margins_.earlier_version = margins_.version++;
    margins_.trees = {};
    for (const std::vector<BinnedNode>& tree : std::exchange(round_, {})) {
      margins_.trees.add(tree);
      model_.add(tree);
    }
  }

  template <class P>
  Reduction fold(P pass) {
    while (true) {
      Reduction result = data_.run(pass, nullptr);
      if (RowTotals{result}.sum(0) > 0) {
        send_whole_model();
        pass.margins = margins_;
        continue;
      }
      margins_.earlier_version = margins_.version;
      margins_.trees = {};
      return result;
    }
  }

  Reduction count(std::vector<BinnedNode> nodes, std::span<const HistogramJob> jobs) {
    std::vector<std::int32_t> slots(nodes.size(), -1);
    for (std::int32_t slot = 0; const HistogramJob& job : jobs) slots[job.counted] = slot++;
    return fold(HistogramPass{{margins_}, quantiser_, {std::move(nodes)}, std::move(slots), std::ssize(jobs), layout_});
  }

  void search(GrowingTree& tree, std::span<const HistogramJob> jobs, const Reduction& counts) {
    const HistogramGroup& counted = HistogramPass::histograms(counts);
    const InstructionSet set = context_.instruction_set();
    std::vector<std::array<Split, 2>> splits(jobs.size() * layout_.blocks());
    context_.run(std::ssize(splits), [&](Index task, int /*worker*/) {
      const Index slot = task / layout_.blocks();
      const Index block = task % layout_.blocks();
      const auto [node, sibling] = jobs[slot];
      const Cells own = counted[slot].from(layout_.block_start(block));
      if (tree.may_split(node)) splits[task][0] = best_split(set, layout_, tree.rules(), tree[node], own, block);
      if (sibling < 0) return;
      const Cells rest = Cells{kept_.at(sibling).data<Index>(), layout_.cells()}.from(layout_.block_start(block));
      add_cells(set, rest, own, layout_.block_cells(block), -1);
      splits[task][1] = best_split(set, layout_, tree.rules(), tree[sibling], rest, block);
    });
    for (Index slot = 0; const auto [node, sibling] : jobs) {
      for (const auto& [own, of_sibling] : std::span(splits).subspan(slot * layout_.blocks(), layout_.blocks())) {
        tree[node].split.offer(own);
        if (sibling >= 0) tree[sibling].split.offer(of_sibling);
      }
      if (sibling >= 0 && tree[sibling].split.column < 0) kept_.erase(sibling);
      if (tree[node].split.column >= 0 && std::ssize(kept_) < most_histograms_) {
        kept_[node] = context_.budget(host).allocate(histogram_bytes(), "the histograms of nodes");
        std::memcpy(kept_[node].data(), counted[slot].words, histogram_bytes());
      }
      ++slot;
    }
  }

  Dataset& data_;
  Context& context_;
  const HistogramLayout& layout_;
  Index most_histograms_;  // This limits both those of a pass and those that are kept. It is the same on every rank.
  Margins margins_;
  BinnedTrees model_;
  std::vector<std::vector<BinnedNode>> round_;  // These trees are not in the margins yet.
  Quantiser quantiser_;
  std::map<std::int32_t, Buffer> kept_;
};

}  // namespace

std::unique_ptr<TrainingRows> rows_by_passes(Dataset& data, const Objective& objective, const HistogramLayout& layout) {
  return std::make_unique<RowsByPasses>(data, objective, layout);
}

}  // namespace orefold::ensemble
