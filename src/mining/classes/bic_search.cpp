#include "mining/classes/bic_search.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/portable_math.hpp"

namespace orefold {

BicSearch::BicSearch(const BicSettings& settings, std::function<double()> gain_ahead)
    : most_(settings.most),
      weight_(settings.weight),
      parameters_per_class_(static_cast<double>(settings.parameters_per_class)),
      penalty_(parameters_per_class_ * log_of_any(weight_)),
      shortfall_(weight_ * 20 * std::max(settings.tolerance, 1e-3)),
      gain_ahead_(std::move(gain_ahead)) {}

void BicSearch::record(int count, double bic) {
  bics_[count] = bic;
  if (std::pair(bic, count) < std::pair(bics_.at(best_), best_)) best_ = count;
}

std::optional<int> BicSearch::next() {
  if (const auto count = next_above()) return count;
  if (const auto count = next_in_gap()) return count;
  return next_near_best();
}

std::vector<double> BicSearch::bics() const {
  std::vector<double> all(bics_.rbegin()->first, HUGE_VAL);
  for (const auto& [count, bic] : bics_) all[count - 1] = bic;
  return all;
}

/// Estimates the noise in the deviances. Fits end in local optima, so a bound may be off. Past the best number the
/// deviance should fall only by one for each parameter, and the range of what is left shows by how much.
double BicSearch::noise() const {
  double least = deviance(best_);
  double greatest = least;
  for (auto trial = bics_.find(best_); trial != bics_.end(); ++trial) {
    if (!std::isfinite(trial->second)) continue;
    const double levelled = deviance(trial->first) + parameters_per_class_ * (trial->first - best_);
    least = std::min(least, levelled);
    greatest = std::max(greatest, levelled - shortfall_);
  }
  return greatest - least;
}

bool BicSearch::could_win(int count, double least_deviance) const {
  return least_deviance - noise() + penalty_ * count < bics_.at(best_);
}

/// Proposes a number above all those fitted. The numbers grow by half, to at least twice the best. BIC can rise for
/// longer before it falls, as on a grid of clusters, and the look-ahead tells whether it will.
std::optional<int> BicSearch::next_above() {
  const int highest = bics_.rbegin()->first;
  if (highest == most_) return std::nullopt;
  const int next = std::min(most_, highest + std::max(1, highest / 2));
  if (const int enough = best_ + std::max(3, best_); highest < enough) return std::min(next, enough);
  if (!deviance_ahead_) deviance_ahead_ = deviance(best_) - 2 * weight_ * gain_ahead_();
  double least = *deviance_ahead_;
  for (const auto& trial : bics_) least = std::min(least, deviance(trial.first));
  return could_win(highest + 1, least) ? std::optional(next) : std::nullopt;
}

/// Halves the gap between fitted numbers that has the lowest bound.
std::optional<int> BicSearch::next_in_gap() const {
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

/// Proposes an unfitted number near the best. One poor start can rule out a better number beside it, so these are
/// always fitted.
std::optional<int> BicSearch::next_near_best() const {
  constexpr int reach = 2;
  for (int count = std::max(best_ - reach, 1); count <= std::min(best_ + reach, most_); ++count) {
    if (!bics_.contains(count)) return count;
  }
  return std::nullopt;
}

}  // namespace orefold
