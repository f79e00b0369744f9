// Chooses roll-ups by the greedy view selection of Harinarayan, Rajaraman and Ullman, for queries on up to three
// dimensions.

#include <cmath>
#include <map>

#include "cube/segment.hpp"

namespace orefold::cube {
namespace {

constexpr std::size_t most_rollups = 12;
constexpr std::size_t most_candidates = 2500;
constexpr int widest_query = 3;
constexpr int widest_rollup = 4;

/// Every query has a fixed cost, about that of reading this many cells.
constexpr double fixed_cells = 2000;

/// A benefit is measured in halvings of the time of an average query.
constexpr double least_benefit = 0.02;

/// Holds the estimates for one set of dimensions that could become a roll-up.
struct RollupCandidate {
  double cells;
  double weight;  // This weighs the queries on exactly its dimensions. Each width has the same share.
  double cost;    // This is the logarithm of the cells that those queries read now.
};

double cost_of(double cells) {
  return std::log2(cells + fixed_cells);
}

/// Returns the sets of dimensions that have more than one member, taken from the narrowest up.
std::map<Mask, RollupCandidate> candidates(std::span<const Index> members, double values, double base) {
  std::map<Mask, RollupCandidate> views;
  std::map<Mask, double> level{{0, values}};
  for (int width = 0; width <= widest_rollup && views.size() + level.size() <= most_candidates; ++width) {
    std::map<Mask, double> wider;
    for (const auto& [axes, combinations] : level) {
      // This assumes that the base's cells fall on the combinations at random. Skew and correlation only give fewer.
      const double cells = -combinations * std::expm1(-base / combinations);
      const double weight = width <= widest_query ? 1.0 / static_cast<double>((widest_query + 1) * level.size()) : 0;
      views[axes] = {cells, weight, cost_of(base)};
      for (auto axis = static_cast<Index>(std::bit_width(axes)); axis < std::ssize(members); ++axis) {
        if (members[axis] > 1) wider[axes | bit(axis)] = combinations * static_cast<double>(members[axis]);
      }
    }
    level = std::move(wider);
  }
  return views;
}

template <class Use>
void for_subsets(Mask set, const Use& use) {
  for (Mask subset = set; subset != 0; subset = (subset - 1) & set) use(subset);
  use(0);
}

}  // namespace

std::vector<Mask> choose_rollups(std::span<const Index> members, Index values, Index cells) {
  const auto base = static_cast<double>(cells);
  if (base < fixed_cells) return {};
  Mask constants = 0;  // Dimensions with one member cost nothing to keep.
  for (Index axis = 0; axis < std::ssize(members); ++axis) constants |= members[axis] == 1 ? bit(axis) : 0;

  std::map<Mask, RollupCandidate> views = candidates(members, static_cast<double>(values), base);
  std::vector<Mask> chosen;
  for (double room = base / 2; chosen.size() < most_rollups;) {
    std::optional<Mask> best;
    double best_score = 0;
    for (const auto& [axes, view] : views) {
      if (view.cells > std::min(room, base / 4)) continue;
      double benefit = 0;
      for_subsets(axes, [&, cost = cost_of(view.cells)](Mask query) {
        benefit += views[query].weight * std::max(views[query].cost - cost, 0.0);
      });
      // A roll-up uses up one of the `most_rollups`, and its share of the cells that all may have.
      const double score = benefit / (1.0 / most_rollups + 2 * view.cells / base);
      if (benefit < least_benefit || score <= best_score) continue;
      best = axes;
      best_score = score;
    }
    if (!best) break;
    const double size = views[*best].cells;
    for_subsets(*best, [&](Mask query) { views[query].cost = std::min(views[query].cost, cost_of(size)); });
    room -= size;
    chosen.push_back(*best | constants);
  }
  return chosen;
}

}  // namespace orefold::cube
