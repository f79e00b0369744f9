#include "mining/kmeans/seeding.hpp"

#include <algorithm>
#include <set>

#include "mining/kmeans/greedy.hpp"

namespace orefold::kmeans {
namespace {

constexpr int rounds = 4;

Index drawn_in_a_round(Index clusters) {
  return clusters + clusters / 2 + 4;
}

Points draw(Dataset& data, const Assignment& chosen, Index count, const RandomStream& random) {
  return data.gather(data.fold(DrawPass{chosen, random, count}).get<TopGroup>().totals().rows()).rows;
}

/// When there are too few distinct rows, the surplus centres are copies, which no row chooses.
Points padded(Points centres, Index clusters) {
  const std::vector<double> first(centres[0].begin(), centres[0].end());
  while (centres.count() < clusters) centres.append(first);
  return centres;
}

Points with_distinct(const Points& earlier, const Points& drawn) {
  Points candidates{earlier.columns, {}};
  candidates.values.reserve(earlier.values.size() + drawn.values.size());
  candidates.append(earlier.values);
  const auto before = [&](Index a, Index b) { return std::ranges::lexicographical_compare(drawn[a], drawn[b]); };
  std::set<Index, decltype(before)> seen(before);
  for (Index index = 0; index < drawn.count(); ++index) {
    if (seen.insert(index).second) candidates.append(drawn[index]);
  }
  return candidates;
}

}  // namespace

Points seed_randomly(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random) {
  data.context().begin_stage("Seeding", 1);
  return padded(draw(data, {Points{data.columns(), {}}, value_range}, clusters, random), clusters);
}

Points seed_plus_plus(Dataset& data, const ValueRange& value_range, Index clusters, const RandomStream& random) {
  data.context().begin_stage("Seeding", rounds + 2);
  Centres candidates = draw(data, {Points{data.columns(), {}}, value_range}, 1, random.branch(0));
  if (clusters == 1) return std::move(candidates).take();
  // Repeated rows can leave the usual rounds short of candidates.
  for (int round = 1; round <= rounds || candidates.count() < clusters; ++round) {
    const Points drawn = draw(data, {candidates, value_range}, drawn_in_a_round(clusters), random.branch(round));
    if (drawn.count() == 0) break;
    candidates = with_distinct(candidates, drawn);
  }
  if (candidates.count() <= clusters) return padded(std::move(candidates).take(), clusters);

  Reduction result = data.fold(WeighPass{{candidates, value_range}});
  GatheredRows summary{std::move(candidates).take(), {}};
  for (Index index = 0; index < summary.rows.count(); ++index) {
    summary.weights.push_back(result.get<SumGroup>().totals()[index].rounded(0).value);
  }
  return choose_centres(data.context(), summary, clusters, random.branch(-1));
}

Index rows_held_by_plus_plus(Index clusters) {
  // The last round holds the candidates both before and after it, and the rows that it drew.
  return clusters == 1 ? 1 : 2 * (1 + rounds * drawn_in_a_round(clusters));
}

}  // namespace orefold::kmeans
