#include "mining/itemsets/candidates.hpp"

#include <numeric>

namespace orefold::itemsets {
namespace {

Item plain(Item last) {
  return last < 0 ? ~last : last;
}

/// Keeps those of `wanted` that are in the group of last items which starts at `group`. Both lists ascend.
void keep_common(std::vector<Item>& wanted, const Item* group) {
  std::size_t kept = 0;
  Item offered = ~*group;
  for (std::size_t next = 0; next < wanted.size() && offered >= 0;) {
    const Item item = wanted[next];
    wanted[kept] = item;
    kept += item == offered ? 1 : 0;
    next += item <= offered ? 1 : 0;
    const bool moves = offered <= item;
    group += moves ? 1 : 0;
    offered = moves ? *group : offered;
  }
  wanted.resize(kept);
}

}  // namespace

CandidateGenerator::CandidateGenerator(Context& context, const Level& level)
    : context_(context),
      level_(level),
      groups_(context, level, level.length - 1),
      lasts_(context.budget(host), level.size() + 1, "making candidates"),
      firsts_(context.budget(host), level.size() + 1, "making candidates") {
  context.for_ranges(level.size(), 16 * level.length, [&](Index first, Index last) {
    for (Index row = first; row < last; ++row) {
      const ItemSpan items = level[row];
      const bool follows = row > 0 && std::equal(items.begin(), items.end() - 1, level[row - 1].begin());
      lasts_[row] = follows ? items.back() : ~items.back();
    }
  });
  lasts_[level.size()] = ~0;
  firsts_[0] = 0;
  for_rows(0, level.size(), [&](Index row, const std::vector<Item>& lasts) { firsts_[row + 1] = std::ssize(lasts); });
  prefixes_ = std::ranges::count_if(firsts_, [](Index count) { return count > 0; });
  std::partial_sum(firsts_.begin(), firsts_.end(), firsts_.begin());
}

template <class Use>
void CandidateGenerator::for_rows(Index first, Index last, const Use& use) const {
  context_.for_ranges(last - first, 2048, [&](Index from, Index to) {
    std::vector<Item> start;
    std::vector<Item> lasts;
    for (Index row = first + from; row < first + to; ++row) {
      extend(row, start, lasts);
      use(row, lasts);
    }
  });
}

/// Lists the last items of the row's candidates. A subset that lacks one of the row's first items is sought in the
/// group that starts with the other items.
void CandidateGenerator::extend(Index row, std::vector<Item>& start, std::vector<Item>& lasts) const {
  lasts.clear();
  if (lasts_[row] < 0) return;
  const ItemSpan items = level_[row];
  start.assign(items.begin() + 1, items.end());
  for (std::size_t lacking = 0; lacking < start.size(); ++lacking) {
    const Index group = groups_.find(start);
    if (group == LevelIndex::absent) return lasts.clear();
    if (lacking == 0) {
      Index sibling = row;
      while (lasts_[sibling] >= 0) --sibling;
      lasts.resize(row - sibling);
      std::transform(&lasts_[sibling], &lasts_[row], lasts.begin(), plain);
    }
    keep_common(lasts, &lasts_[group]);
    if (lasts.empty()) return;
    start[lacking] = items[lacking];
  }
}

Index CandidateGenerator::rows_within(Index first, Index most) const {
  const Index* next = std::upper_bound(firsts_.begin(), firsts_.end(), before(first));
  return std::upper_bound(next + 1, static_cast<const Index*>(firsts_.end()), before(first) + most) - firsts_.begin() -
         1;
}

Index CandidateGenerator::bytes_each() const {
  return 3 * Index{sizeof(Item)} + divide_up(prefixes_ * prefix_bytes(), std::max<Index>(size(), 1));
}

CandidateGenerator::Part CandidateGenerator::make(Index first, Index last) const {
  Part part{{}, std::make_shared<Candidates>(), {}};
  for (Index row = first; row < last; ++row) {
    if (before(row + 1) > before(row)) part.rows.push_back(row);
  }
  const Index count = before(last) - before(first);
  const Index bytes = std::ssize(part.rows) * (4 * level_.length + 12) + count * Index{sizeof(Item)};
  part.memory = context_.budget(host).reserve(bytes, "the candidates");
  Candidates& made = *part.candidates;
  made.length = level_.length + 1;
  made.prefixes.reserve(part.rows.size() * level_.length);
  made.firsts.reserve(part.rows.size() + 1);
  for (const Index row : part.rows) {
    made.prefixes.insert(made.prefixes.end(), level_[row].begin(), level_[row].end());
    made.firsts.push_back(static_cast<std::int32_t>(before(row) - before(first)));
  }
  made.firsts.push_back(static_cast<std::int32_t>(count));
  made.lasts.resize(count);
  for_rows(first, last, [&](Index row, const std::vector<Item>& lasts) {
    std::ranges::copy(lasts, made.lasts.begin() + (before(row) - before(first)));
  });
  return part;
}

}  // namespace orefold::itemsets
