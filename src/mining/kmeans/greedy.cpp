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

void distances_to_all(const CpuKernels& kernels, const Points& all, std::span<const double> point, double* out) {
  kernels.doubles.distances_to_all(view_of(all), point.data(), out);
}

void distances_to_all(const CpuKernels& /*kernels*/, const SparseRows& all, const SparseRow& point, double* out) {
  for (Index other = 0; other < all.count(); ++other) out[other] = squared_distance(point, all[other]);
}

/// Chooses centres among weighted points, by greedy k-means++ and local search.
template <class Rows>
class GreedySeeder {
 public:
  GreedySeeder(Context& context, const Rows& points, const std::vector<double>& weights, const RandomStream& random)
      : context_(context),
        kernels_(cpu_kernels(context.instruction_set())),
        points_(points),
        weights_(weights),
        random_(random),
        nearest_(weights.size()) {}

  Rows centres() const { return chosen_from(points_, centres_); }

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
      nearest_[point].offer(distance(point, best), std::ssize(centres_));
    centres_.push_back(trials_[best]);
  }

  /// Lets each of the drawn points replace the centre whose loss would cost least, if that lowers the total cost.
  void try_swaps(Index count) {
    draw_trials(count);
    for (Index trial = 0; trial < count; ++trial) {
      double gain = 0;
      std::vector<double> losses(std::ssize(centres_));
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
      total += weights_[point] * (centres_.empty() ? 1 : nearest_[point].first);
      running[point] = total;
    }
    trials_.clear();
    trial_count_ = count;
    for (Index trial = 0; trial < count; ++trial) {
      const auto drawn = std::upper_bound(running.begin(), running.end() - 1, random_.uniform(draws_++) * total);
      trials_.push_back(drawn - running.begin());
    }
    distances_.resize(points_.count() * count);
    const Rows trials = chosen_from(points_, trials_);
    const Index length = std::ssize(points_.values) / points_.count();
    context_.for_ranges(points_.count(), 4 * count * (length + 8), [&](Index first, Index last) {
      for (Index point = first; point < last; ++point) {
        distances_to_all(kernels_, trials, points_[point], &distances_[point * count]);
      }
    });
  }

  void replace(Index centre, Index trial) {
    centres_[centre] = trials_[trial];
    const Rows all = centres();
    std::vector<double> to_centres(std::ssize(centres_));
    for (Index point = 0; point < points_.count(); ++point) {
      NearestTwo& nearest = nearest_[point];
      if (nearest.first_centre != centre && nearest.second_centre != centre) {
        nearest.offer(distance(point, trial), centre);
        continue;
      }
      distances_to_all(kernels_, all, points_[point], to_centres.data());
      nearest = {};
      for (Index other = 0; other < std::ssize(to_centres); ++other) nearest.offer(to_centres[other], other);
    }
  }

  Context& context_;
  const CpuKernels& kernels_;
  const Rows& points_;
  const std::vector<double>& weights_;
  RandomStream random_;
  Index draws_ = 0;
  std::vector<Index> centres_;  // These and the trials are numbers of points.
  std::vector<NearestTwo> nearest_;
  std::vector<Index> trials_;
  Index trial_count_ = 0;
  std::vector<double> distances_;  // [point][trial]
};

}  // namespace

template <class Rows>
Rows choose_centres(Context& context, const Rows& points, const std::vector<double>& weights, Index clusters,
                    const RandomStream& random) {
  constexpr Index trials = 4;
  GreedySeeder seeder(context, points, weights, random);
  seeder.add_best_of(1);
  for (Index centre = 1; centre < clusters; ++centre) seeder.add_best_of(trials);
  // The search matters most with few centres, where one that is misplaced is much of the cost.
  for (Index round = 0; round < std::min<Index>(clusters, 256); ++round) seeder.try_swaps(trials);
  return seeder.centres();
}

template Points choose_centres(Context&, const Points&, const std::vector<double>&, Index, const RandomStream&);
template SparseRows choose_centres(Context&, const SparseRows&, const std::vector<double>&, Index, const RandomStream&);

}  // namespace orefold::kmeans
