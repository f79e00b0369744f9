#include "mining/itemsets/apriori.hpp"

#include <atomic>
#include <numeric>

#include "mining/itemsets/candidates.hpp"
#include "mining/itemsets/pairs.hpp"

namespace orefold::itemsets {
namespace {

Level frequent_items(const MiningJob& job) {
  Level items{1};
  items.resize(job.budget(), job.vocabulary.frequent(job.constraints.min_count));
  std::iota(items.items.begin(), items.items.end(), 0);
  std::copy_n(job.vocabulary.counts.begin(), items.size(), items.counts.begin());
  return items;
}

/// Appends the frequent candidates to `longer`, and returns the mean count of all candidates.
double keep_frequent(const MiningJob& job, const Candidates& candidates, const Tallies& counts, Level& longer) {
  const auto for_prefixes = [&](const auto& work) {
    const Index work_each = 64 + 16 * std::ssize(candidates.lasts) / candidates.prefix_count();
    job.context().for_ranges(candidates.prefix_count(), work_each, work);
  };
  const HostArray<Index> places(job.budget(), candidates.prefix_count() + 1, "the candidates");
  std::atomic<Index> total = 0;
  for_prefixes([&](Index first, Index last) {
    Index sum = 0;
    for (Index prefix = first; prefix < last; ++prefix) {
      Index frequent = 0;
      for (Index leaf = candidates.firsts[prefix]; leaf < candidates.firsts[prefix + 1]; ++leaf) {
        sum += counts.state(leaf);
        frequent += counts.state(leaf) >= job.constraints.min_count ? 1 : 0;
      }
      places[prefix + 1] = frequent;
    }
    total += sum;
  });
  places[0] = longer.size();
  std::partial_sum(places.begin(), places.end(), places.begin());
  longer.resize(job.budget(), places[candidates.prefix_count()]);
  for_prefixes([&](Index first, Index last) {
    for (Index prefix = first, row = places[first]; prefix < last; ++prefix) {
      for (Index leaf = candidates.firsts[prefix]; row < places[prefix + 1]; ++leaf) {
        if (counts.state(leaf) < job.constraints.min_count) continue;
        *std::copy_n(candidates.prefix(prefix), longer.length - 1, &longer.items[row * longer.length]) =
            candidates.lasts[leaf];
        longer.counts[row++] = counts.state(leaf);
      }
    }
  });
  return static_cast<double>(total) / static_cast<double>(candidates.lasts.size());
}

Level next_level(const MiningJob& job, const Level& level) {
  if (level.length == 1) return frequent_pairs(job, static_cast<Item>(level.size()));
  const CandidateGenerator generator(job.context(), level);
  Level longer{level.length + 1};
  auto mean_count = static_cast<double>(job.constraints.min_count);  // This guess serves until a pass has measured it.
  for (Index first = 0, last = 0; generator.before(first) < generator.size(); first = last) {
    const Index left = generator.size() - generator.before(first);
    const Index most_nodes = INT32_MAX / 2 / longer.length;
    last = generator.rows_within(first,
                                 std::min(job.counts_per_pass(left, generator.bytes_each(), mean_count), most_nodes));
    const CandidateGenerator::Part part = generator.make(first, last);
    const bool is_whole = std::ssize(part.candidates->lasts) == generator.size();
    const Reduction counted = job.data.fold(SupportPass{part.candidates, is_whole});
    mean_count = keep_frequent(job, *part.candidates, counted.get<Tallies>(), longer);
  }
  return longer;
}

/// Throws early if the result must be too large: the items that every basket of an itemset has can join it in any
/// combination.
void expect_implied(const MiningJob& job, const Level& level, const Level& longer) {
  Index most = 0;
  for (Index row = 0, prefix = 0, implied = 0; row < longer.size(); ++row) {
    for (; !std::ranges::equal(level[prefix], longer[row].first(level.length)); ++prefix) implied = 0;
    implied += longer.counts[row] == level.counts[prefix] ? 1 : 0;
    most = std::max(most, implied);
  }
  job.collector.expect(level.length, most);
}

/// Flags the itemsets that a longer one keeps from being closed, or maximal.
HostArray<bool> find_covered(const MiningJob& job, const Level& level, const Level& longer) {
  HostArray<bool> covered(job.budget(), level.size(), "the frequent itemsets");
  std::ranges::fill(covered, false);
  if (job.constraints.kind == Kind::all) return covered;
  const LevelIndex index(job.context(), level, level.length);
  job.context().for_ranges(longer.size(), 256 * longer.length, [&](Index first, Index last) {
    std::vector<Item> subset;
    for (Index row = first; row < last; ++row) {
      const ItemSpan items = longer[row];
      subset.assign(items.begin() + 1, items.end());
      for (Index lacking = 0; lacking < longer.length; ++lacking) {
        if (lacking > 0) subset[lacking - 1] = items[lacking - 1];
        const Index shorter = index.find(subset);
        if (job.constraints.kind == Kind::closed && level.counts[shorter] != longer.counts[row]) continue;
        std::atomic_ref(covered[shorter]).store(true, std::memory_order_relaxed);
      }
    }
  });
  return covered;
}

void report(const MiningJob& job, const Level& level, const HostArray<bool>& covered) {
  constexpr Index task_rows = 2048;
  job.collector.run(divide_up(level.size(), task_rows), [&](Index task, int worker) {
    for (Index row = task * task_rows; row < std::min((task + 1) * task_rows, level.size()); ++row) {
      if (!covered[row]) job.collector.add(worker, level[row], {}, level.counts[row]);
    }
  });
}

}  // namespace

void apriori(const MiningJob& job) {
  job.context().begin_stage("Counting candidates", 0);
  for (Level level = frequent_items(job); level.size() > 0;) {
    const bool is_last = level.length == job.constraints.max_length;
    Level longer = is_last && job.constraints.kind == Kind::all ? Level{} : next_level(job, level);
    expect_implied(job, level, longer);
    report(job, level, find_covered(job, level, longer));
    level = is_last ? Level{} : std::move(longer);
  }
}

}  // namespace orefold::itemsets
