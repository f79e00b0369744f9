#include "mining/tree/entries/median_tree.hpp"

#include <bit>

namespace orefold::tree {

void MedianTree::reset(const DrawnRows& rows, Index output, double factor) {
  rows_ = rows;
  output_ = output;
  std::vector<std::pair<double, Index>> sorted(rows.size());
  for (Index at = 0; at < rows.size(); ++at) sorted[at] = {rows.target(at, output) + 0.0, at};
  std::ranges::sort(sorted, {}, &std::pair<double, Index>::first);
  targets_.clear();
  ranks_.resize(rows.size());
  for (const auto& [target, at] : sorted) {
    if (targets_.empty() || targets_.back() != target) targets_.push_back(target);
    ranks_[at] = static_cast<std::uint32_t>(targets_.size() - 1);
  }
  scale_ = {targets_.front(), factor};
  all_.assign(targets_.size() + 1, {});
  moved_ = all_;
  for (Index at = 0; at < rows.size(); ++at) add(all_, at, 1);
}

void MedianTree::add(std::vector<Sums>& cells, Index position, Weight sign) const {
  const Sums own{sign * rows_.rows[position].weight, sign * rows_.upper(position, output_)};
  const auto add_to = [&](Sums& sums) { sums = {sums.weight + own.weight, sums.upper + own.upper}; };
  add_to(cells[0]);
  for (Index number = Index{ranks_[position]} + 1; number < std::ssize(cells); number += number & -number)
    add_to(cells[number]);
}

MedianTree::Sums MedianTree::cell(Side side, Index number) const {
  const Sums moved = moved_[number];
  return side == Side::moved ? moved : Sums{all_[number].weight - moved.weight, all_[number].upper - moved.upper};
}

std::pair<Index, MedianTree::Sums> MedianTree::first_above(Side side, Weight weight) const {
  Index rank = 0;
  Sums below;
  for (auto step = static_cast<Index>(std::bit_floor(targets_.size())); step > 0; step /= 2) {
    if (rank + step > std::ssize(targets_)) continue;
    const Sums more = cell(side, rank + step);
    if (below.weight + more.weight > weight) continue;
    below = {below.weight + more.weight, below.upper + more.upper};
    rank += step;
  }
  return {rank, below};
}

/// Where exactly half the weight lies up to a target, the median is midway to the next.
double MedianTree::median(Side side) const {
  const Weight weight = cell(side, 0).weight;
  const double low = targets_[first_above(side, (weight - 1) / 2).first];
  const double high = targets_[first_above(side, weight / 2).first];
  return low == high ? low : low / 2 + high / 2;
}

double MedianTree::cost(Side side) const {
  const Sums whole = cell(side, 0);
  const auto [rank, below] = first_above(side, whole.weight / 2);
  return static_cast<double>(whole.upper - 2 * below.upper) -
         scale_.share(targets_[rank]) * static_cast<double>(whole.weight - 2 * below.weight);
}

}  // namespace orefold::tree
