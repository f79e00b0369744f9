#include "mining/itemsets/prefix_tree.hpp"

#include <numeric>

namespace orefold::itemsets {
namespace {

/// Returns the depth from which a prefix needs nodes of its own.
Index shared_depth(const Candidates& candidates, Index number) {
  if (number == 0) return 0;
  const Item* prefix = candidates.prefix(number);
  return std::mismatch(prefix, prefix + candidates.length - 1, candidates.prefix(number - 1)).first - prefix;
}

}  // namespace

PrefixTree::PrefixTree(Context& context, const Candidates& candidates) : roots_(candidates.bound(), no_node) {
  const Index depths = candidates.length - 1;
  std::vector<std::int32_t> next(depths + 1);  // It has the next node of each depth.
  for (Index number = 0; number < candidates.prefix_count(); ++number) {
    for (Index depth = shared_depth(candidates, number); depth < depths; ++depth) ++next[depth];
  }
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  const std::int32_t inner = next.back();
  items_ = {context.budget(host), inner + std::ssize(candidates.lasts) + PrefixTreeView::overrun,
            "a tree of candidates"};
  std::fill(items_.end() - PrefixTreeView::overrun, items_.end(), 0);
  children_ = {context.budget(host), Index{inner} + 1, "a tree of candidates"};

  for (Index number = 0; number < candidates.prefix_count(); ++number) {
    next.back() = inner + candidates.firsts[number];
    for (Index depth = shared_depth(candidates, number); depth < depths; ++depth) {
      const std::int32_t node = next[depth]++;
      items_[node] = candidates.prefix(number)[depth];
      children_[node] = next[depth + 1];
      if (depth == 0) roots_[items_[node]] = node;
    }
  }
  children_[inner] = inner + candidates.firsts.back();
  context.for_ranges(std::ssize(candidates.lasts), 2, [&](Index first, Index last) {
    std::copy(candidates.lasts.begin() + first, candidates.lasts.begin() + last, &items_[inner + first]);
  });
  map_children(context);
}

/// Builds the maps of the nodes that have many children. Maps take no more memory than the children that they stand
/// for.
void PrefixTree::map_children(Context& context) {
  constexpr Index least_mapped = 16;
  const Index inner = first_leaf();
  map_starts_ = {context.budget(host), inner + 1, "a tree of candidates"};
  map_starts_[0] = 0;
  for (Index node = 0; node < inner; ++node) {
    const Index children = children_[node + 1] - children_[node];
    const Item maps = children < least_mapped ? 0 : items_[children_[node + 1] - 1] / 32 + 2;
    map_starts_[node + 1] = map_starts_[node] + (2 * maps <= children ? maps : 0);
    most_children_ = std::max(most_children_, children);
  }
  maps_ = {context.budget(host), map_starts_[inner], "a tree of candidates"};
  context.for_ranges(inner, 8 * items_.size() / inner, [&](Index first, Index last) {
    std::fill(maps_.data() + map_starts_[first], maps_.data() + map_starts_[last], ChildMap{});
    for (Index node = first; node < last; ++node) {
      if (map_starts_[node] == map_starts_[node + 1]) continue;
      for (std::int32_t child = children_[node + 1] - 1; child >= children_[node]; --child) {
        ChildMap& map = maps_[map_starts_[node] + items_[child] / 32];
        map = {map.items | 1U << items_[child] % 32, child};
      }
    }
  });
}

}  // namespace orefold::itemsets
