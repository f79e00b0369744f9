#include "mining/tree/list_search.hpp"

#include <algorithm>

namespace orefold::tree {
namespace {

constexpr Index most_searched_whole = 48;
constexpr Index shortest_stretch = 16;

/// Below this many rows, counting them again costs less than keeping their totals for each candidate.
constexpr Index least_rows_totalled = 1024;

/// Limits the stretches so that their sums stay in the nearest caches.
Index most_stretches(Index lanes) {
  return std::clamp<Index>(8192 / lanes, 16, 512);
}

}  // namespace

void ListSearch::search(BestSplit& best_split, std::int32_t column, std::span<const Entry> entries) {
  if (lists_.layout().key(entries.front() ^ entries.back()) == 0) return;
  best_split_ = &best_split;
  column_ = column;
  start_ = entries.data();
  if (categories_[column] > 0) return search_categories(entries);
  const std::span<const Entry> present = lists_.present(column, entries);
  missing_.assign(best_split.evaluator().lanes(), 0);
  if (present.size() < entries.size()) {
    lists_.add(best_split.evaluator(), entries.subspan(present.size()), missing_.data());
    best_split.offer_missing_alone(column, missing_.data());
  }
  search_numbers(start_, start_ + present.size(), best_split.zeros(), 0);
}

const Entry* ListSearch::end_of_value(const Entry* first, const Entry* last) const {
  const auto is_same = [&](Entry entry) { return lists_.layout().key(entry ^ *first) == 0; };
  Index step = 1;
  while (step < last - first && is_same(first[step])) step *= 2;
  return std::partition_point(first + step / 2, first + std::min(step, last - first), is_same);
}

void ListSearch::search_categories(std::span<const Entry> entries) {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  Totals& weights = divisions_.front().sums;
  weights.clear();
  codes_.clear();
  const Entry* end = entries.data() + entries.size();
  for (const Entry* first = entries.data(); first != end;) {
    const Entry* last = end_of_value(first, end);
    const double code = lists_.value(column_, *first);
    codes_.push_back(is_missing(code) ? -1 : static_cast<std::int32_t>(code));
    weights.resize(weights.size() + evaluator.lanes());
    lists_.add(evaluator, {first, last}, &weights[weights.size() - evaluator.lanes()]);
    first = last;
  }
  best_split_->offer_subset(column_, codes_, weights.data());
}

/// Evaluates the splits between stretches, and then recurses into those stretches that could hold a better one.
void ListSearch::search_numbers(const Entry* first, const Entry* last, const Weight* before, std::size_t depth) {
  const Index lanes = best_split_->evaluator().lanes();
  const bool is_short = last - first <= most_searched_whole;
  const Index length = is_short ? 1 : std::max(divide_up(last - first, most_stretches(lanes)), shortest_stretch);
  const auto room = static_cast<std::size_t>(2 * divide_up(last - first, length) + 2);
  Subdivision& division = depth < divisions_.size() ? divisions_[depth] : divisions_.emplace_back();
  if (division.starts.size() < room) division.starts.resize(room);
  if (division.sums.size() < room * lanes) division.sums.resize(room * lanes);
  std::copy_n(before, lanes, division.sums.begin());
  division.starts[0] = first;

  const Index count =
      is_short ? divide_by_value(first, last, division) : divide_by_length(first, last, length, division);
  const StretchSums stretches{division.sums.data(), count, missing_.data()};
  best_split_->offer_boundaries(stretches, [&](double cost, Index boundary, bool missing_goes_left) {
    const Index below = division.starts[boundary] - start_;
    SplitCandidate candidate{cost, {column_, missing_goes_left, static_cast<double>(below)}};
    if (below >= least_rows_totalled) candidate.left = stretches.left_of(boundary, lanes, missing_goes_left);
    return candidate;
  });
  for (Index number = 0; number < count && !is_short; ++number) {
    const Entry* const* ends = &division.starts[number];
    if (lists_.layout().key(*ends[0] ^ ends[1][-1]) == 0) continue;
    if (!best_split_->admits(best_split_->bound(stretches, number))) continue;
    search_numbers(ends[0], ends[1], stretches.sums + number * lanes, depth + 1);
  }
}

/// Makes a stretch for each value, and returns their number. The last one's sums are left out.
Index ListSearch::divide_by_value(const Entry* first, const Entry* last, Subdivision& division) const {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  const EntryLayout layout = lists_.layout();
  const Weight* weights = lists_.node_rows().weights();
  const Index lanes = evaluator.lanes();
  Index count = 1;
  if (lanes == 3) {
    const double* targets = lists_.node_rows().targets();
    Weight sums[] = {division.sums[0], division.sums[1], division.sums[2]};
    for (const Entry* entry = first + 1; entry < last; ++entry) {
      const Weight weight = weights != nullptr ? weights[layout.row(entry[-1])] : 1;
      const Weight second = targets != nullptr ? evaluator.scale().upper(targets[layout.row(entry[-1])], weight)
                            : layout.label(entry[-1]) == evaluator.label(1) ? weight
                                                                            : 0;
      division.sums[3 * count] = sums[0] += weight - second;
      division.sums[3 * count + 1] = sums[1] += second;
      division.sums[3 * count + 2] = ++sums[2];
      division.starts[count] = entry;
      count += layout.key(entry[-1] ^ entry[0]) != 0 ? 1 : 0;
    }
    return count;
  }
  std::copy_n(division.sums.begin(), lanes, &division.sums[lanes]);
  for (const Entry* entry = first + 1; entry < last; ++entry) {
    Weight* sums = &division.sums[count * lanes];
    sums[evaluator.lane(layout.label(entry[-1]))] += weights != nullptr ? weights[layout.row(entry[-1])] : 1;
    ++sums[lanes - 1];
    if (layout.key(entry[-1] ^ entry[0]) == 0) continue;
    division.starts[count++] = entry;
    std::copy_n(sums, lanes, sums + lanes);
  }
  return count;
}

/// Makes stretches that end where the value changes, and returns their number. One that is longer than `length` has a
/// single value.
Index ListSearch::divide_by_length(const Entry* first, const Entry* last, Index length, Subdivision& division) const {
  const SplitEvaluator& evaluator = best_split_->evaluator();
  Index count = 0;
  for (; first != last; first = division.starts[count]) {
    const Entry* end = first + std::min(length, last - first);
    const auto differs = [&](Entry entry) { return lists_.layout().key(entry ^ *end) != 0; };
    if (end != last && !differs(end[-1])) {
      end = differs(*first) ? std::partition_point(first, end, differs) : end_of_value(end, last);
    }
    division.starts[++count] = end;
    Weight* sums = &division.sums[count * evaluator.lanes()];
    for (Index lane = 0; lane < evaluator.lanes(); ++lane) sums[lane] = sums[lane - evaluator.lanes()];
    lists_.add(evaluator, {first, end}, sums);
  }
  return count;
}

}  // namespace orefold::tree
