#include "mining/tree/list_search.hpp"

#include <algorithm>

namespace orefold::tree {
namespace {

constexpr Index most_searched_whole = 48;
constexpr Index shortest_stretch = 16;

/// Fewer rows cost less to count again than their totals do to keep for each candidate.
constexpr Index least_rows_totalled = 1024;

/// Their sums should stay in the nearest caches.
Index most_stretches(Index lanes) {
  return std::clamp<Index>(8192 / lanes, 16, 512);
}

}  // namespace

void ListSearch::search(Contest& contest, std::int32_t column, std::span<const Entry> entries) {
  if (lists_.layout().key(entries.front() ^ entries.back()) == 0) return;
  contest_ = &contest;
  column_ = column;
  start_ = entries.data();
  if (categories_[column] > 0) return search_categories(entries);
  const std::span<const Entry> present = lists_.present(column, entries);
  missing_.assign(contest.judge().lanes(), 0);
  if (present.size() < entries.size()) {
    lists_.add(contest.judge(), entries.subspan(present.size()), missing_.data());
    contest.offer_missing_alone(column, missing_.data());
  }
  search_numbers(start_, start_ + present.size(), contest.nothing(), 0);
}

const Entry* ListSearch::end_of_value(const Entry* first, const Entry* last) const {
  const auto is_same = [&](Entry entry) { return lists_.layout().key(entry ^ *first) == 0; };
  Index step = 1;
  while (step < last - first && is_same(first[step])) step *= 2;
  return std::partition_point(first + step / 2, first + std::min(step, last - first), is_same);
}

void ListSearch::search_categories(std::span<const Entry> entries) {
  const Judge& judge = contest_->judge();
  Totals& weights = levels_.front().sums;
  weights.clear();
  codes_.clear();
  const Entry* end = entries.data() + entries.size();
  for (const Entry* first = entries.data(); first != end;) {
    const Entry* last = end_of_value(first, end);
    const double code = lists_.value(column_, *first);
    codes_.push_back(is_missing(code) ? -1 : static_cast<std::int32_t>(code));
    weights.resize(weights.size() + judge.lanes());
    lists_.add(judge, {first, last}, &weights[weights.size() - judge.lanes()]);
    first = last;
  }
  contest_->offer_subset(column_, codes_, weights.data());
}

/// Judges the splits between stretches, and then goes into those stretches that could hold a better one.
void ListSearch::search_numbers(const Entry* first, const Entry* last, const Weight* before, std::size_t depth) {
  const Index lanes = contest_->judge().lanes();
  const bool is_short = last - first <= most_searched_whole;
  const Index length = is_short ? 1 : std::max(divide_up(last - first, most_stretches(lanes)), shortest_stretch);
  const auto room = static_cast<std::size_t>(2 * divide_up(last - first, length) + 2);
  Level& level = depth < levels_.size() ? levels_[depth] : levels_.emplace_back();
  if (level.starts.size() < room) level.starts.resize(room);
  if (level.sums.size() < room * lanes) level.sums.resize(room * lanes);
  std::copy_n(before, lanes, level.sums.begin());
  level.starts[0] = first;

  const Index count = is_short ? divide_by_value(first, last, level) : divide_by_length(first, last, length, level);
  const Stretches stretches{level.sums.data(), count, missing_.data()};
  contest_->offer_boundaries(stretches, [&](double cost, Index boundary, bool missing_goes_left) {
    const Index below = level.starts[boundary] - start_;
    Candidate candidate{cost, {column_, missing_goes_left, static_cast<double>(below)}};
    if (below >= least_rows_totalled) candidate.left = stretches.left_of(boundary, lanes, missing_goes_left);
    return candidate;
  });
  for (Index number = 0; number < count && !is_short; ++number) {
    const Entry* const* ends = &level.starts[number];
    if (lists_.layout().key(*ends[0] ^ ends[1][-1]) == 0) continue;
    if (!contest_->admits(contest_->bound(stretches, number))) continue;
    search_numbers(ends[0], ends[1], stretches.sums + number * lanes, depth + 1);
  }
}

/// A stretch for each value. The last one's sums are left out.
Index ListSearch::divide_by_value(const Entry* first, const Entry* last, Level& level) const {
  const Judge& judge = contest_->judge();
  const EntryLayout layout = lists_.layout();
  const Weight* weights = lists_.pile().weights();
  const Index lanes = judge.lanes();
  Index count = 1;
  if (lanes == 3) {
    Weight sums[] = {level.sums[0], level.sums[1], level.sums[2]};
    for (const Entry* entry = first + 1; entry < last; ++entry) {
      const Weight weight = weights != nullptr ? weights[layout.row(entry[-1])] : 1;
      const Weight second = layout.label(entry[-1]) == judge.label(1) ? weight : 0;
      level.sums[3 * count] = sums[0] += weight - second;
      level.sums[3 * count + 1] = sums[1] += second;
      level.sums[3 * count + 2] = ++sums[2];
      level.starts[count] = entry;
      count += layout.key(entry[-1] ^ entry[0]) != 0 ? 1 : 0;
    }
    return count;
  }
  std::copy_n(level.sums.begin(), lanes, &level.sums[lanes]);
  for (const Entry* entry = first + 1; entry < last; ++entry) {
    Weight* sums = &level.sums[count * lanes];
    sums[judge.lane(layout.label(entry[-1]))] += weights != nullptr ? weights[layout.row(entry[-1])] : 1;
    ++sums[lanes - 1];
    if (layout.key(entry[-1] ^ entry[0]) == 0) continue;
    level.starts[count++] = entry;
    std::copy_n(sums, lanes, sums + lanes);
  }
  return count;
}

/// Stretches end where the value changes. One that is longer than `length` has a single value.
Index ListSearch::divide_by_length(const Entry* first, const Entry* last, Index length, Level& level) const {
  const Judge& judge = contest_->judge();
  Index count = 0;
  for (; first != last; first = level.starts[count]) {
    const Entry* end = first + std::min(length, last - first);
    const auto differs = [&](Entry entry) { return lists_.layout().key(entry ^ *end) != 0; };
    if (end != last && !differs(end[-1])) {
      end = differs(*first) ? std::partition_point(first, end, differs) : end_of_value(end, last);
    }
    level.starts[++count] = end;
    Weight* sums = &level.sums[count * judge.lanes()];
    for (Index lane = 0; lane < judge.lanes(); ++lane) sums[lane] = sums[lane - judge.lanes()];
    lists_.add(judge, {first, end}, sums);
  }
  return count;
}

}  // namespace orefold::tree
