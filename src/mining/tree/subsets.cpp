// This file finds the best split of a categorical column.

#include <algorithm>
#include <bit>
#include <numeric>

#include "mining/tree/best_split.hpp"
#include "mining/tree/shrinkage.hpp"

namespace orefold::tree {
namespace {

constexpr Index most_orders = 16;

/// Searches for the cheapest way to divide a node's categories into two sides.
class SubsetSearch {
 public:
  SubsetSearch(const BestSplit& best_split, Index count, const Weight* weights)
      : best_split_(best_split),
        evaluator_(best_split.evaluator()),
        count_(count),
        weights_(weights),
        left_(evaluator_.lanes()) {
    // With two classes, the best split is a cut in the order of one class's share (Breiman et al., 1984).
    const bool order_suffices = evaluator_.classes() == 2 && !evaluator_.limits_sides();
    if (count <= max_enumerated_categories && !order_suffices) {
      enumerate();
    } else {
      for (const Index lane : heaviest_classes()) cut_by_share_of(lane);
    }
  }

  double cost() const { return cost_; }

  /// Returns whether each category is on the first side.
  const std::vector<bool>& chosen() const { return chosen_; }

  void add(Totals& sum, Index category, Weight sign = 1) const {
    for (Index lane = 0; lane < evaluator_.lanes(); ++lane) sum[lane] += sign * of(category)[lane];
  }

 private:
  const Weight* of(Index category) const { return weights_ + category * evaluator_.lanes(); }

  bool improves() {
    const double cost = evaluator_.cost(left_.data(), best_split_.zeros());
    if (!(cost + evaluator_.tolerance() < cost_)) return false;
    cost_ = cost;
    return true;
  }

  /// Tries every subset in the order of a Gray code, in which each differs from the last by one category.
  void enumerate() {
    unsigned best = 0;
    for (unsigned step = 1; step < 1U << (count_ - 1); ++step) {
      const unsigned subset = step ^ step >> 1;
      const int changed = std::countr_zero(step);
      add(left_, changed, (subset >> changed & 1) != 0 ? 1 : -1);
      if (improves()) best = subset;
    }
    for (Index category = 0; category < count_; ++category) chosen_.push_back((best >> category & 1) != 0);
  }

  std::vector<Index> heaviest_classes() const {
    if (evaluator_.classes() == 2) return {0};
    std::vector<Index> lanes(evaluator_.classes());
    std::iota(lanes.begin(), lanes.end(), 0);
    std::ranges::sort(lanes, {}, [&](Index lane) { return std::pair(-evaluator_.totals()[lane], lane); });
    lanes.resize(std::min(evaluator_.classes(), most_orders));
    return lanes;
  }

  void cut_by_share_of(Index lane) {
    std::vector<std::pair<double, Index>> order(count_);
    for (Index category = 0; category < count_; ++category) {
      const Weight all = std::reduce(of(category), of(category) + evaluator_.classes());
      order[category] = {static_cast<double>(of(category)[lane]) / static_cast<double>(all), category};
    }
    std::ranges::sort(order);
    std::ranges::fill(left_, 0);
    Index best = 0;
    for (Index taken = 1; taken < count_; ++taken) {
      add(left_, order[taken - 1].second);
      if (improves()) best = taken;
    }
    if (best == 0) return;
    chosen_.assign(count_, false);
    for (Index taken = 0; taken < best; ++taken) chosen_[order[taken].second] = true;
  }

  const BestSplit& best_split_;
  const SplitEvaluator& evaluator_;
  Index count_;
  const Weight* weights_;
  Totals left_;
  double cost_ = impossible;
  std::vector<bool> chosen_;
};

}  // namespace

void BestSplit::offer_subset(std::int32_t column, std::span<const std::int32_t> codes, const Weight* weights) {
  const Index count = std::ssize(codes);
  if (count < 2) return;
  const std::span cells(weights, codes.size() * evaluator_.lanes());
  const double factor =
      count > max_enumerated_categories ? shrinkage_factor(evaluator_, cells, params_, dispersion_) : 1;
  const double unsplit = factor < 1 ? evaluator_.unsplit_cost() : 0;
  if (factor == 0 && !(params_.grows_pure_leaves && admits(unsplit))) return;
  const SubsetSearch search(*this, count, weights);
  if (search.cost() == impossible) return;
  const double cost = factor * search.cost() + (1 - factor) * unsplit;
  if (!admits(cost)) return;
  const auto side = [&](bool is_first) {
    SplitCandidate candidate{cost, {column}, zeros_};
    for (Index category = 0; category < count; ++category) {
      if (search.chosen()[category] != is_first) continue;
      candidate.condition.codes.push_back(codes[category]);
      search.add(candidate.left, category);
    }
    return candidate;
  };
  // What is not listed goes right. So that is the side with the missing values, or else the heavier one.
  SplitCandidate first = side(true);
  const bool goes_right = codes.back() < 0 ? search.chosen().back() : 2 * weight_of(first.left) > evaluator_.weight();
  offer(goes_right ? side(false) : std::move(first));
}

}  // namespace orefold::tree
