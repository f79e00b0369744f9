#include "mining/tree/contest.hpp"

#include <algorithm>
#include <functional>
#include <tuple>

namespace orefold::tree {
namespace {

bool precedes(const Candidate& one, const Candidate& other) {
  const auto order = [](const Rule& rule) { return std::tuple(rule.column, rule.threshold, rule.missing_goes_left); };
  return order(one.rule) < order(other.rule);
}

}  // namespace

Totals Stretches::left_of(Index stretch, Index lanes, bool with_missing) const {
  Totals left(sums + stretch * lanes, sums + (stretch + 1) * lanes);
  if (with_missing) std::transform(left.begin(), left.end(), missing, left.begin(), std::plus{});
  return left;
}

void Contest::offer(Candidate candidate) {
  if (!admits(candidate.cost)) return;
  const std::scoped_lock lock(mutex_);
  const auto beats = [](const Candidate& one, const Candidate& other) {
    return one.cost <= other.cost && precedes(one, other);
  };
  if (std::ranges::any_of(leaders_, [&](const Candidate& leader) { return beats(leader, candidate); })) return;
  if (candidate.cost < lowest_) lowest_.store(candidate.cost, std::memory_order_relaxed);
  std::erase_if(leaders_, [&](const Candidate& leader) { return !admits(leader.cost) || beats(candidate, leader); });
  if (admits(candidate.cost)) leaders_.push_back(std::move(candidate));
}

void Contest::offer_missing_alone(std::int32_t column, const Weight* missing) {
  if (missing[judge_.classes()] == 0) return;
  Totals present(judge_.lanes());
  std::transform(judge_.totals(), judge_.totals() + judge_.lanes(), missing, present.begin(), std::minus{});
  const double cost = judge_.cost(present.data(), nothing());
  offer({cost, {column, false, HUGE_VAL}, std::move(present)});
}

double Contest::bound(const Stretches& stretches, Index number) const {
  const Weight* least = stretches.sums + number * judge_.lanes();
  const Weight* most = least + judge_.lanes();
  const double bound = judge_.bound(least, most, nothing());
  return has_missing(stretches) ? std::min(bound, judge_.bound(least, most, stretches.missing)) : bound;
}

std::optional<Candidate> Contest::take_winner() {
  if (leaders_.empty()) return std::nullopt;
  return std::move(*std::ranges::min_element(leaders_, precedes));
}

}  // namespace orefold::tree
