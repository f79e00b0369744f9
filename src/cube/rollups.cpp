// Chooses roll-ups by the greedy view selection of Harinarayan, Rajaraman and Ullman, for queries on up to three
// dimensions. The coarser grains of a time count as further dimensions, of which a set has one at most.

#include <cmath>
#include <map>

#include "cube/calendar.hpp"
#include "cube/member_runs.hpp"
#include "cube/segment.hpp"

namespace orefold::cube {
namespace {

constexpr std::size_t most_rollups = 12;
constexpr std::size_t most_candidates = 2500;
constexpr int widest_query = 3;
constexpr int widest_rollup = 4;

/// A grain is worth having if it has this many times fewer members than the one before.
constexpr Index least_coarsening = 4;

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

/// The lattice has the dimensions, followed by the coarser grains of the time that has the most members.
class Lattice {
 public:
  Lattice(const Schema& schema, const Segment& segment)
      : members_(cuboid_spec_in(schema, segment, schema.all_dimensions()).sizes), dimensions_(schema.dimensions) {
    for (int axis = 0; axis < dimensions_; ++axis) {
      const bool has_one_grain = !schema.is_coarser_grain(axis) && !schema.is_coarser_grain(axis + 1);
      if (schema.axes[axis].type.is_time() && has_one_grain && (time_ < 0 || members_[axis] > members_[time_]))
        time_ = axis;
    }
    if (time_ >= 0) add_grains(schema.axes[time_], *segment.dictionaries[time_]);
  }

  std::span<const Index> members() const { return members_; }
  bool can_add(Mask set, Index axis) const {
    return members_[axis] > 1 && ((bit(axis) & times_) == 0 || (set & times_) == 0);
  }

  /// Calls `use` on each set that follows from this one.
  template <class Use>
  void for_answerable(Mask set, const Use& use) const {
    const Mask others = set & ~times_;
    const Mask times = (set & times_) != 0 ? times_ & ~((set & times_) - 1) : 0;
    for (Mask subset = others;; subset = (subset - 1) & others) {
      use(subset);
      for (Mask rest = times; rest != 0; rest &= rest - 1) use(subset | bit(std::countr_zero(rest)));
      if (subset == 0) return;
    }
  }

  RollupChoice choice_of(Mask set) const {
    const Mask coarser = set >> dimensions_;
    if (coarser == 0) return {set};
    return {(set & (bit(dimensions_) - 1)) | bit(time_), {time_, grains_[std::countr_zero(coarser)]}};
  }

 private:
  void add_grains(const Axis& axis, const Dictionary& times) {
    times_ = bit(time_);
    Index finer = times.size();
    for (const Grain grain : {Grain::minute, Grain::hour, Grain::day, Grain::month}) {
      if (grain <= axis.grain || !nests_in(axis.grain, grain) || std::ssize(members_) == max_axes) continue;
      const Index periods = std::ssize(runs_by_period(axis, times, grain));
      if (periods < 2 || periods > finer / least_coarsening) continue;
      times_ |= bit(std::ssize(members_));
      members_.push_back(periods);
      grains_.push_back(grain);
      finer = periods;
    }
  }

  std::vector<Index> members_;
  int dimensions_;
  int time_ = -1;
  Mask times_ = 0;  // These are the time and its grains, from the finest on.
  std::vector<Grain> grains_;
};

double cost_of(double cells) {
  return std::log2(cells + fixed_cells);
}

/// Returns the sets of dimensions that have more than one member, taken from the narrowest up.
std::map<Mask, RollupCandidate> candidates(const Lattice& lattice, double values, double base) {
  const std::span<const Index> members = lattice.members();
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
        if (lattice.can_add(axes, axis)) wider[axes | bit(axis)] = combinations * static_cast<double>(members[axis]);
      }
    }
    level = std::move(wider);
  }
  return views;
}

}  // namespace

std::vector<RollupChoice> choose_rollups(const Schema& schema, const Segment& segment, const Cuboid& cuboid) {
  const auto base = static_cast<double>(cuboid.cells());
  if (base < fixed_cells) return {};
  const Lattice lattice(schema, segment);
  Mask constants = 0;  // Dimensions with one member cost nothing to keep.
  for (int axis = 0; axis < schema.dimensions; ++axis) constants |= lattice.members()[axis] == 1 ? bit(axis) : 0;
  const Mask other = cuboid.axes & ~schema.all_dimensions();
  const Index values = other != 0 ? segment.dictionaries[std::countr_zero(other)]->size() : 1;

  std::map<Mask, RollupCandidate> views = candidates(lattice, static_cast<double>(values), base);
  std::vector<RollupChoice> chosen;
  for (double room = base / 2; chosen.size() < most_rollups;) {
    std::optional<Mask> best;
    double best_score = 0;
    for (const auto& [axes, view] : views) {
      if (view.cells > std::min(room, base / 4)) continue;
      double benefit = 0;
      lattice.for_answerable(axes, [&, cost = cost_of(view.cells)](Mask query) {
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
    lattice.for_answerable(*best, [&](Mask query) { views[query].cost = std::min(views[query].cost, cost_of(size)); });
    room -= size;
    chosen.push_back(lattice.choice_of(*best | constants));
  }
  return chosen;
}

}  // namespace orefold::cube
