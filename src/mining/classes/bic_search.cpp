#include "mining/classes/bic_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace orefold {

BicSearch::BicSearch(int most, double penalty, std::function<double()> look_ahead)
    : most_(most), penalty_(penalty), look_ahead_(std::move(look_ahead)) {}

void BicSearch::record(int count, double bic) {
  bics_[count] = bic;
  if (std::pair(bic, count) < std::pair(bics_.at(best_), best_)) best_ = count;
}

std::optional<int> BicSearch::next() {
  if (const auto count = above_all()) return count;
  if (const auto count = in_a_gap()) return count;
  return near_the_best();
}

std::vector<double> BicSearch::bics() const {
  std::vector<double> all(bics_.rbegin()->first, HUGE_VAL);
  for (const auto& [count, bic] : bics_) all[count - 1] = bic;
  return all;
}

/// Fits end in local optima, so a bound may be off. Past the best number the deviance should be level. Whatever a fit
/// has gained there, a luckier start could gain again.
double BicSearch::noise() const {
  double least = deviance(best_);
  for (auto trial = bics_.find(best_); trial != bics_.end(); ++trial) least = std::min(least, deviance(trial->first));
  return deviance(best_) - least;
}

bool BicSearch::could_win(int count, double least_deviance) const {
  return least_deviance - noise() + penalty_ * count < bics_.at(best_);
}

/// The numbers grow by half. BIC can rise for long before it falls, as on a grid of clusters, and the look ahead tells
/// whether it will.
std::optional<int> BicSearch::above_all() {
  const int highest = bics_.rbegin()->first;
  if (highest == most_) return std::nullopt;
  if (highest >= best_ + std::max(3, best_ / 2)) {
    if (!deviance_ahead_) deviance_ahead_ = deviance(best_) - look_ahead_();
    double least = *deviance_ahead_;
    for (const auto& trial : bics_) least = std::min(least, deviance(trial.first));
    if (!could_win(highest + 1, least)) return std::nullopt;
  }
  return std::min(most_, highest + std::max(1, highest / 2));
}

/// Halves the gap between fitted numbers that has the lowest bound.
std::optional<int> BicSearch::in_a_gap() const {
  std::optional<int> middle;
  double lowest = HUGE_VAL;
  for (int below = 0; const auto& trial : bics_) {
    const int above = trial.first;
    const int first = std::exchange(below, above) + 1;
    const double bound = deviance(above) + penalty_ * first;
    if (first == above || !(bound < lowest) || !could_win(first, deviance(above))) continue;
    lowest = bound;
    middle = (first + above - 1) / 2;
  }
  return middle;
}

/// One poor start can rule out a better number beside it, so these are always fitted.
std::optional<int> BicSearch::near_the_best() const {
  constexpr int reach = 2;
  for (int count = std::max(best_ - reach, 1); count <= std::min(best_ + reach, most_); ++count) {
    if (!bics_.contains(count)) return count;
  }
  return std::nullopt;
}

}  // namespace orefold
