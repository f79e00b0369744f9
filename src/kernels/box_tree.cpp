#include "kernels/box_tree.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <memory>

#include "kernels/keyed/values.hpp"

namespace orefold {
namespace {

constexpr Index box_values_per_leaf = 4;  // Per column, a leaf accounts for two nodes of two corners each.

/// Moves the entries for which `goes_first` holds to the front. The test is unpredictable, so a run of entries at each
/// end becomes a mask of the misplaced ones, which are then swapped (Edelkamp and Weiss, 2016).
template <class Entry, class Test>
Entry* partition(Entry* first, Entry* last, Test goes_first) {
  constexpr Index run = 32;
  const auto firsts_among = [&](const Entry* entries, Index count) {
    std::uint64_t mask = 0;
    for (Index index = count - 1; index >= 0; --index) mask = 2 * mask + (goes_first(entries[index]) ? 1 : 0);
    return mask;
  };
  const auto swap_misplaced = [](Entry* front, std::uint64_t& in_front, Entry* back, std::uint64_t& at_back) {
    for (; in_front != 0 && at_back != 0; in_front &= in_front - 1, at_back &= at_back - 1) {
      std::swap(front[std::countr_zero(in_front)], back[std::countr_zero(at_back)]);
    }
  };
  std::uint64_t in_front = 0;
  std::uint64_t at_back = 0;
  while (last - first >= 2 * run) {
    if (in_front == 0) in_front = firsts_among(first, run) ^ keyed::low_bits(run);
    if (at_back == 0) at_back = firsts_among(last - run, run);
    swap_misplaced(first, in_front, last - run, at_back);
    if (in_front == 0) first += run;
    if (at_back == 0) last -= run;
  }
  const std::uint64_t firsts = firsts_among(first, last - first);
  const int count = std::popcount(firsts);
  in_front = ~firsts & keyed::low_bits(count);
  at_back = firsts & ~keyed::low_bits(count);
  swap_misplaced(first, in_front, first, at_back);
  return first + count;
}

/// Returns the median of three keys. In a long range it returns the key of a sample that has the same rank as `nth`,
/// moved a little towards the middle, so that `nth` most likely ends up in the shorter part (Floyd and Rivest, 1975).
template <class Entry, class Key>
auto choose_pivot(const Entry* first, const Entry* nth, const Entry* last, Key key) {
  constexpr Index samples = 63;
  const Index count = last - first;
  if (count < 32 * samples) {
    const auto [low, high] = std::minmax({key(first[count / 4]), key(first[count / 2])});
    return std::clamp(key(first[count * 3 / 4]), low, high);
  }
  std::array<decltype(key(*first)), samples> sample{};
  for (Index index = 0; index < samples; ++index) sample[index] = key(first[index * (count / samples)]);
  const Index rank = (nth - first) * samples / count;
  const auto pivot = sample.begin() + rank + std::clamp<Index>(samples / 2 - rank, -3, 3);
  std::ranges::nth_element(sample, pivot);
  return *pivot;
}

/// Approximates std::nth_element. It leaves the last few entries unordered, and gives up after a number of poor pivots.
/// Either shortcut only loosens the boxes.
template <class Entry, class Key>
void select(Entry* first, Entry* nth, Entry* last, Key key) {
  const Index unordered = std::min<Index>((last - first) / 8, box_leaf_rows);
  for (int round = 0; round < 32 && first < nth && last - first > unordered; ++round) {
    const auto pivot = choose_pivot(first, nth, last, key);
    Entry* boundary = partition(first, last, [&](const Entry& entry) { return key(entry) < pivot; });
    if (boundary == first) boundary = partition(first, last, [&](const Entry& entry) { return key(entry) <= pivot; });
    if (boundary == last) return;
    (boundary <= nth ? first : last) = boundary;
  }
}

}  // namespace

/// A row's values and its position in the block, while the tree is being built.
template <class T>
struct BoxTree<T>::Entry {
  std::array<T, box_max_columns> values;
  std::int32_t position;
};

template <class T>
struct BoxTree<T>::Box {
  std::array<T, box_max_columns> low;
  std::array<T, box_max_columns> high;

  static Box around(const Entry* first, const Entry* last, Index step) {
    Box box{first->values, first->values};
    for (Index at = step; at < last - first; at += step) box.include({first[at].values, first[at].values});
    return box;
  }

  void include(const Box& other) {
    for (int column = 0; column < box_max_columns; ++column) {
      low[column] = std::min(low[column], other.low[column]);
      high[column] = std::max(high[column], other.high[column]);
    }
  }

  int widest_column() const {
    int widest = 0;
    for (int column = 1; column < box_max_columns; ++column) {
      if (high[column] - low[column] > high[widest] - low[widest]) widest = column;
    }
    return widest;
  }
};

template <class T>
Index BoxTree<T>::bytes_for(Index rows, Index columns) {
  const Index values = (box_leaf_rows + box_values_per_leaf) * columns;
  const auto leaf_bytes = static_cast<Index>(values * sizeof(T) + box_leaf_rows * sizeof(std::int32_t));
  return divide_up(rows, box_leaf_rows) * leaf_bytes;
}

template <class T>
BoxTree<T>::BoxTree(std::byte* memory, Index rows, Index columns)
    : rows_(rows),
      columns_(columns),
      leaf_count_(static_cast<int>(divide_up(rows, box_leaf_rows))),
      leaves_(reinterpret_cast<T*>(memory)),
      boxes_(leaves_ + leaf_count_ * columns * box_leaf_rows),
      positions_(reinterpret_cast<std::int32_t*>(boxes_ + leaf_count_ * columns * box_values_per_leaf)) {}

template <class T>
void BoxTree<T>::build(const T* rows, Index clusters) {
  // Where a cluster has many rows, the search scores all the leaves of a small subtree against one short list, so their
  // order does not matter.
  unordered_leaves_ = rows_ >= clusters * box_leaf_rows ? box_subtree_leaves : 1;
  std::vector<Entry> entries(slots());
  for (Index index = 0; index < std::ssize(entries); ++index) {
    Entry& entry = entries[index];
    const T* row = rows + std::min(index, rows_ - 1) * columns_;
    for (Index column = 0; column < columns_; ++column) entry.values[column] = row[column];
    entry.position = static_cast<std::int32_t>(index);
  }
  split(entries.data(), 0, 0, leaf_count_);
  for (Index index = 0; index < std::ssize(entries); ++index) {
    for (Index column = 0; column < columns_; ++column) value(index, column) = entries[index].values[column];
    positions_[index] = entries[index].position;
  }
}

template <class T>
typename BoxTree<T>::Box BoxTree<T>::split(Entry* entries, int node, int first_leaf, int leaves) {
  Entry* first = entries + Index{first_leaf} * box_leaf_rows;
  Entry* last = first + Index{leaves} * box_leaf_rows;
  // A leaf's worth of the rows is enough to choose a column by.
  Box box = Box::around(first, last, leaves);
  if (leaves > 1) {
    const int widest = box.widest_column();
    const int left = leaves / 2;
    const auto key = [=](const Entry& entry) { return entry.values[widest]; };
    if (leaves > unordered_leaves_) select(first, first + Index{left} * box_leaf_rows, last, key);
    box = split(entries, node + 1, first_leaf, left);
    box.include(split(entries, node + 2 * left, first_leaf + left, leaves - left));
  }
  T* corners = boxes_ + 2 * columns_ * node;
  std::copy_n(box.low.begin(), columns_, corners);
  std::copy_n(box.high.begin(), columns_, corners + columns_);
  return box;
}

template <class T>
Index BoxTree<T>::search_bytes(Index rows, const Points& centres) {
  const Index lists = std::bit_width(static_cast<unsigned>(divide_up(rows, box_leaf_rows))) + 2;
  return lists * (centres.columns + 1) * (centres.count() + box_list_padding) * Index{sizeof(double)};
}

template <class T>
void BoxTree<T>::label_slots(const CpuKernels& kernels, Budget& budget, const Points& centres, Index first,
                             std::span<Label> labels) const {
  const Buffer scratch = budget.allocate(search_bytes(slots(), centres), "lists of centres");
  const auto first_leaf = static_cast<int>(first / box_leaf_rows);
  const auto last_leaf = static_cast<int>(first_leaf + labels.size() / box_leaf_rows);
  const BoxTreeView<T> view{leaves_, boxes_, leaf_count_, first_leaf, last_leaf};
  kernels.rows<T>().nearest_in_boxes(view_of(centres), view, scratch.data<double>(), labels.data());
}

template <class T>
void BoxTree<T>::label_rows(const CpuKernels& kernels, Budget& budget, const Points& centres, Label* labels) const {
  const auto found = std::make_unique_for_overwrite<Label[]>(slots());
  label_slots(kernels, budget, centres, 0, std::span(found.get(), slots()));
  for (Index slot = 0; slot < slots(); ++slot) {
    if (position(slot) < rows_) labels[position(slot)] = found[slot];
  }
}

template class BoxTree<float>;
template class BoxTree<double>;

}  // namespace orefold
