#include "mining/kmeans/seeding.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <tuple>

#include "mining/kmeans/greedy.hpp"

namespace orefold::kmeans {
namespace {

constexpr int rounds = 4;

Index drawn_in_a_round(Index clusters) {
  return clusters + clusters / 2 + 4;
}

bool comes_before(std::span<const double> one, std::span<const double> other) {
  return std::ranges::lexicographical_compare(one, other);
}

bool comes_before(const SparseRow& one, const SparseRow& other) {
  double first_difference = 0;
  for_union(one, other, [&](std::int32_t /*column*/, double x, double y) {
    first_difference = first_difference != 0 ? first_difference : x - y;
  });
  return first_difference < 0;
}

/// Chooses first centres, as Points or as SparseRows.
template <class Rows>
class Seeder {
 public:
  Seeder(Dataset& data, const ValueRange& value_range, Index clusters)
      : data_(data), value_range_(value_range), clusters_(clusters) {}

  Rows randomly(const RandomStream& random) const { return padded(draw(Rows{data_.width()}, clusters_, random)); }

  Rows plus_plus(const RandomStream& random) const {
    Centres candidates = draw(Rows{data_.width()}, 1, random.branch(0));
    // Repeated rows can leave the usual rounds short of candidates.
    for (int round = 1; clusters_ > 1 && (round <= rounds || candidates.count() < clusters_); ++round) {
      const Rows drawn = draw(candidates, drawn_in_a_round(clusters_), random.branch(round));
      if (drawn.count() == 0) break;
      candidates = with_distinct(rows_of(candidates), drawn);
    }
    if (candidates.count() <= clusters_) return padded(rows_of(candidates));

    Reduction result = data_.fold(WeighPass{{candidates, value_range_}});
    std::vector<double> weights(candidates.count());
    for (Index index = 0; double& weight : weights) weight = result.get<SumGroup>().totals()[index++].rounded(0).value;
    return choose_centres(data_.context(), rows_of(candidates), weights, clusters_, random.branch(-1));
  }

 private:
  static constexpr bool is_sparse = std::is_same_v<Rows, SparseRows>;

  static const Rows& rows_of(const Centres& centres) {
    if constexpr (is_sparse) {
      return centres.sparse();
    } else {
      return centres.points();
    }
  }

  Rows draw(const Centres& chosen, Index count, const RandomStream& random) const {
    const DrawPass pass{{chosen, value_range_}, random, count};
    GatheredRows drawn = data_.gather(data_.fold(pass).get<TopGroup>().totals().rows());
    return std::move(std::get<Rows&>(std::tie(drawn.rows, drawn.sparse)));
  }

  /// When there are too few distinct rows, the surplus centres are copies, which no row chooses.
  Rows padded(const Rows& centres) const {
    std::vector<Index> numbers(clusters_);
    std::iota(numbers.begin(), numbers.begin() + centres.count(), 0);
    return chosen_from(centres, numbers);
  }

  static Rows with_distinct(const Rows& earlier, const Rows& drawn) {
    Rows candidates{earlier.columns};
    candidates.values.reserve(earlier.values.size() + drawn.values.size());
    for (Index index = 0; index < earlier.count(); ++index) candidates.append(earlier[index]);
    const auto before = [&](Index a, Index b) { return comes_before(drawn[a], drawn[b]); };
    std::set<Index, decltype(before)> seen(before);
    for (Index index = 0; index < drawn.count(); ++index) {
      if (seen.insert(index).second) candidates.append(drawn[index]);
    }
    return candidates;
  }

  Dataset& data_;
  const ValueRange& value_range_;
  Index clusters_;
};

}  // namespace

Points seed_randomly(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random) {
  data.context().begin_stage("Seeding", 1);
  if (data.is_sparse()) return Seeder<SparseRows>(data, value_range, clusters).randomly(random).dense();
  return Seeder<Points>(data, value_range, clusters).randomly(random);
}

Points seed_plus_plus(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random) {
  data.context().begin_stage("Seeding", rounds + 2);
  if (data.is_sparse()) return Seeder<SparseRows>(data, value_range, clusters).plus_plus(random).dense();
  return Seeder<Points>(data, value_range, clusters).plus_plus(random);
}

Index rows_held_by_plus_plus(Index clusters) {
  // The last round holds the candidates both before and after it, and the rows that it drew.
  return clusters == 1 ? 1 : 2 * (1 + rounds * drawn_in_a_round(clusters));
}

}  // namespace orefold::kmeans
