#include "mining/tree/best_split.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

namespace orefold::tree {

bool BestSplit::precedes(const SplitCandidate& one, const SplitCandidate& other) const {
  const auto order = [&](const SplitCondition& condition) {
    return std::tuple(order_.rank_of(condition.column), condition.threshold, condition.missing_goes_left);
  };
  return order(one.condition) < order(other.condition);
}

Totals StretchSums::left_of(Index stretch, Index lanes, bool with_missing) const {
  Totals left(sums + stretch * lanes, sums + (stretch + 1) * lanes);
  if (with_missing) std::transform(left.begin(), left.end(), missing, left.begin(), std::plus{});
  return left;
}

void BestSplit::offer(SplitCandidate candidate) {
  if (!admits(candidate.cost)) return;
  const std::scoped_lock lock(mutex_);
  const auto beats = [&](const SplitCandidate& one, const SplitCandidate& other) {
    return one.cost <= other.cost && precedes(one, other);
  };
  if (std::ranges::any_of(contenders_, [&](const SplitCandidate& contender) { return beats(contender, candidate); }))
    return;
  if (candidate.cost < lowest_) lowest_.store(candidate.cost, std::memory_order_relaxed);
  std::erase_if(contenders_, [&](const SplitCandidate& contender) {
    return !admits(contender.cost) || beats(candidate, contender);
  });
  if (admits(candidate.cost)) contenders_.push_back(std::move(candidate));
}

void BestSplit::expect(double cost) {
  const std::scoped_lock lock(mutex_);
  if (cost < lowest_) lowest_.store(cost, std::memory_order_relaxed);
}

void BestSplit::offer_missing_alone(std::int32_t column, const Weight* missing) {
  if (missing[evaluator_.classes()] == 0) return;
  Totals present(evaluator_.lanes());
  std::transform(evaluator_.totals(), evaluator_.totals() + evaluator_.lanes(), missing, present.begin(), std::minus{});
  const double cost = evaluator_.cost(present.data(), zeros());
  offer({cost, {column, false, HUGE_VAL}, std::move(present), true});
}

double BestSplit::bound(const StretchSums& stretches, Index number) const {
  const Weight* least = stretches.sums + number * evaluator_.lanes();
  const Weight* most = least + evaluator_.lanes();
  const double bound = evaluator_.bound(least, most, zeros());
  return has_missing(stretches) ? std::min(bound, evaluator_.bound(least, most, stretches.missing)) : bound;
}

std::optional<SplitCandidate> BestSplit::take_winner() {
  std::erase_if(contenders_, [&](const SplitCandidate& contender) { return !admits(contender.cost); });
  if (contenders_.empty()) return std::nullopt;
  return std::move(*std::ranges::min_element(contenders_, std::bind_front(&BestSplit::precedes, this)));
}

}  // namespace orefold::tree
