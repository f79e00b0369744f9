#include "mining/kmeans/greedy.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/cpu/kernels.hpp"

namespace orefold::kmeans {
namespace {

/// A point's two nearest centres.
struct NearestTwo {
  double first = HUGE_VAL;
  double second = HUGE_VAL;
  Index first_centre = -1;
  Index second_centre = -1;

  void offer(double distance, Index centre) {
    if (distance < first) {
      *this = {distance, first, centre, first_centre};
    } else if (distance < second) {
      second = distance;
      second_centre = centre;
    }
  }
};

/// Chooses centres among weighted points, by greedy k-means++ and local search.
class GreedySeeder {
 public:
  GreedySeeder(Context& context, const GatheredRows& points, const RandomStream& random)
      : context_(context),
        kernels_(cpu_kernels(context.instruction_set()).doubles),
        points_(points.rows),
        weights_(points.weights),
        random_(random),
        centres_{points.rows.columns, {}},
        nearest_(points.weights.size()) {}

  const Points& centres() const { return centres_; }

  /// Adds whichever of the drawn points lowers the cost most.
  void add_best_of(Index count) {
    draw_trials(count);
    std::vector<double> costs(count);
    for (Index point = 0; point < points_.count(); ++point) {
      for (Index trial = 0; trial < count; ++trial) {
        costs[trial] += weights_[point] * std::min(nearest_[point].first, distance(point, trial));
      }
    }
    const Index best = std::ranges::min_element(costs) - costs.begin();
    for (Index point = 0; point < points_.count(); ++point)
      nearest_[point].offer(distance(point, best), centres_.count());
    centres_.append(trials_[best]);
  }

  /// Lets each of the drawn points replace the centre whose loss would cost least, if that lowers the total cost.
  void try_swaps(Index count) {
    draw_trials(count);
    for (Index trial = 0; trial < count; ++trial) {
      double gain = 0;
      std::vector<double> losses(centres_.count());
      for (Index point = 0; point < points_.count(); ++point) {
        const NearestTwo& nearest = nearest_[point];
        const double with_trial = std::min(nearest.first, distance(point, trial));
        gain += weights_[point] * (nearest.first - with_trial);
        losses[nearest.first_centre] +=
            weights_[point] * (std::min(nearest.second, distance(point, trial)) - with_trial);
      }
      const auto least = std::ranges::min_element(losses);
      if (*least < gain) replace(least - losses.begin(), trial);
    }
  }

 private:
  double distance(Index point, Index trial) const { return distances_[point * trial_count_ + trial]; }

  /// Draws points in proportion to their share of the cost, and measures all points against them.
  void draw_trials(Index count) {
    std::vector<double> running(weights_.size());
    double total = 0;
    for (Index point = 0; point < points_.count(); ++point) {
      total += weights_[point] * (centres_.values.empty() ? 1 : nearest_[point].first);
      running[point] = total;
    }
    trials_ = {points_.columns, {}};
    trial_count_ = count;
    for (Index trial = 0; trial < count; ++trial) {
      const auto drawn = std::upper_bound(running.begin(), running.end() - 1, random_.uniform(draws_++) * total);
      trials_.append(points_[drawn - running.begin()]);
    }
    distances_.resize(points_.count() * count);
    const CentresView trials = view_of(trials_);
    context_.for_ranges(points_.count(), 4 * count * (points_.columns + 8), [&](Index first, Index last) {
      for (Index point = first; point < last; ++point) {
        kernels_.distances_to_all(trials, points_[point].data(), &distances_[point * count]);
      }
    });
  }

  void replace(Index centre, Index trial) {
    std::ranges::copy(trials_[trial], centres_[centre].begin());
    std::vector<double> to_centres(centres_.count());
    for (Index point = 0; point < points_.count(); ++point) {
      NearestTwo& nearest = nearest_[point];
      if (nearest.first_centre != centre && nearest.second_centre != centre) {
        nearest.offer(distance(point, trial), centre);
        continue;
      }
      kernels_.distances_to_all(view_of(centres_), points_[point].data(), to_centres.data());
      nearest = {};
      for (Index other = 0; other < std::ssize(to_centres); ++other) nearest.offer(to_centres[other], other);
    }
  }

  Context& context_;
  const RowKernels<double>& kernels_;
  const Points& points_;
  const std::vector<double>& weights_;
  RandomStream random_;
  Index draws_ = 0;
  Points centres_;
  std::vector<NearestTwo> nearest_;
  Points trials_;
  Index trial_count_ = 0;
  std::vector<double> distances_;  // [point][trial]
};

}  // namespace

Points choose_centres(Context& context, const GatheredRows& points, Index clusters, const RandomStream& random) {
  constexpr Index trials = 4;
  GreedySeeder seeder(context, points, random);
  seeder.add_best_of(1);
  while (seeder.centres().count() < clusters) seeder.add_best_of(trials);
  // The search matters most with few centres, where one that is misplaced is much of the cost.
  for (Index round = 0; round < std::min<Index>(clusters, 256); ++round) seeder.try_swaps(trials);
  return seeder.centres();
}

}  // namespace orefold::kmeans
