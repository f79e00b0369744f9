#pragma once

// This is the filtering algorithm of Kanungo et al. (2002). Going down a tree of boxes, it drops each centre that loses
// to another everywhere in the box. The few that remain near the leaves are scored in float32. If that leaves a row
// undecided, its leaf is measured against them in float64.

#include "kernels/cpu/box_lists-inl.hpp"
#include "kernels/distance.hpp"

namespace orefold::OREFOLD_TARGET {

/// One descent of a BoxTree, which labels the rows of the wanted leaves.
template <class T, int columns>
class BoxSearch {
  static_assert(columns <= distance_lanes, "each column must be a partial sum of its own");

 public:
  BoxSearch(const BoxTreeView<T>& tree, Label* labels) : tree_(tree), labels_(labels) {}

  void run(const CentresView& centres, double* scratch) const {
    List all{scratch, centres.count + width, static_cast<int>(centres.count)};
    for (int index = 0; index < all.count; ++index) {
      for (int column = 0; column < columns; ++column)
        all[column][index] = centres.values[Index{index} * columns + column];
      all[columns][index] = index;
    }
    all.pad();
    descend(0, 0, tree_.leaf_count, all);
  }

 private:
  static constexpr int width = lanes / 2;
  using List = CandidateList<columns>;
  using Point = Doubles[columns];

  const T* box_of(int node) const { return tree_.boxes + Index{node} * 2 * columns; }
  Label* labels_of(int leaf) const { return labels_ + Index{leaf - tree_.first_wanted} * box_leaf_rows; }

  void descend(int node, int first_leaf, int leaves, const List& inherited) const {
    const int first = maximum(first_leaf, tree_.first_wanted);
    const int last = minimum(first_leaf + leaves, tree_.last_wanted);
    if (first >= last) return;
    // Pruning at every other level, counting up from the leaves, saves more than the longer lists cost.
    const bool prunes = leaves <= box_subtree_leaves || __builtin_clz(leaves - 1) % 2 == 0;
    const List list = prunes ? prune(box_of(node), inherited) : inherited;
    if (list.count == 1) {
      const auto only = static_cast<Label>(list[columns][0]);
      for (Index row = 0; row < Index{last - first} * box_leaf_rows; ++row) labels_of(first)[row] = only;
      return;
    }
    if (leaves <= box_subtree_leaves && score_subtree(node, first, last, list)) return;
    if (leaves == 1) return measure_leaf(first_leaf, list);
    const int left = leaves / 2;
    descend(node + 1, first_leaf, left, list);
    descend(node + 2 * left, first_leaf + left, leaves - left, list);
  }

  /// Returns false, and labels nothing, if the list is too long or its scores are beyond float32's range.
  bool score_subtree(int node, int first_leaf, int last_leaf, const List& list) const {
    FloatCandidates<T, columns> near;
    if (!near.prepare(box_of(node), list)) return false;
    for (int leaf = first_leaf; leaf < last_leaf; ++leaf) {
      prefetch(node + 2 * (leaf - first_leaf), leaf);
      if (!near.label_leaf(tree_, leaf, labels_of(leaf))) measure_leaf(leaf, list);
    }
    return true;
  }

  /// The tree is read in order, but in bursts that the hardware does not run ahead of.
  OREFOLD_INLINE void prefetch(int node, int leaf) const {
    constexpr int ahead = 2 * box_subtree_leaves;
    if (leaf + ahead >= tree_.leaf_count) return;
    const Index first_row = Index{leaf + ahead} * box_leaf_rows;
    OREFOLD_UNROLL
    for (int value = 0; value < columns * box_leaf_rows; value += 64 / sizeof(T)) {
      __builtin_prefetch(tree_.leaves + first_row * columns + value);
    }
    __builtin_prefetch(box_of(node + 2 * ahead));
  }

  /// Returns a candidate that is only roughly the nearest, since each distance gives up its low bits to carry its
  /// position. Any candidate would be correct.
  OREFOLD_INLINE static int nearest_to_middle(const T* box, const List& list) {
    constexpr Index position_mask = (1 << 25) - 1;
    Longs positions;
    for (int lane = 0; lane < width; ++lane) positions[lane] = lane;
    auto least = broadcast<Doubles>(__builtin_inf());
    for (int first = 0; first < list.count; first += width, positions += width) {
      auto distance = broadcast<Doubles>(0x1p-1000);
      OREFOLD_UNROLL
      for (int column = 0; column < columns; ++column) {
        const auto middle = broadcast<Doubles>((double{box[column]} + box[columns + column]) / 2);
        distance = add_squared_difference(distance, load<Doubles>(list[column] + first), middle);
      }
      least = minimum(least, Doubles((Longs(distance) & ~position_mask) | positions));
    }
    double lowest = least[0];
    for (int lane = 1; lane < width; ++lane) lowest = minimum(lowest, least[lane]);
    return static_cast<int>(bits_as<Index>(lowest) & position_mask);
  }

  /// With W the centre nearest the box's middle, and offsets x and r from W, a rival is farther than W by
  /// |r|^2 - 2 r.x, which is least at a corner. It is dropped if that exceeds all rounding, here and in the leaves.
  static List prune(const T* box, const List list) {
    const int nearest = nearest_to_middle(box, list);
    Point winner;
    Point low;
    Point high;
    Doubles reach{};
    OREFOLD_UNROLL
    for (int column = 0; column < columns; ++column) {
      winner[column] = broadcast<Doubles>(list[column][nearest]);
      low[column] = 2 * (double{box[column]} - winner[column]);
      high[column] = 2 * (double{box[columns + column]} - winner[column]);
      reach += maximum(low[column] * low[column], high[column] * high[column]);
    }
    constexpr double rounding = 0x1p-44;
    const Doubles allowance = rounding * reach + 0x1p-1000;
    List kept = list.next();
    // Testing a run of vectors before storing any keeps the stores' addresses from waiting on the arithmetic.
    constexpr int run = 16;
    for (int start = 0; start < list.count; start += run * width) {
      const int end = minimum(start + run * width, list.count);
      unsigned survivors[run];
      for (int first = start, turn = 0; first < end; first += width, ++turn) {
        Doubles square{};
        Doubles advantage = allowance;
        OREFOLD_UNROLL
        for (int column = 0; column < columns; ++column) {
          const Doubles offset = load<Doubles>(list[column] + first) - winner[column];
          square += offset * offset;
          advantage += maximum(offset * low[column], offset * high[column]);
        }
        survivors[turn] = lanes_at_most(square * (1 - rounding), advantage);
      }
      for (int first = start, turn = 0; first < end; first += width, ++turn) kept.append(list, first, survivors[turn]);
    }
    kept.pad();
    return kept;
  }

  OREFOLD_INLINE static Doubles distances(const Point& rows, const Point& centre) {
    Point squares;
    OREFOLD_UNROLL
    for (int column = 0; column < columns; ++column) {
      const Doubles difference = rows[column] - centre[column];
      squares[column] = difference * difference;
    }
    // This is `join_lanes` without the additions of zero.
    Doubles sum = squares[0];
    if constexpr (columns > 1) sum += squares[1];
    if constexpr (columns == 3) sum += squares[2];
    if constexpr (columns == 4) sum += squares[2] + squares[3];
    return sum;
  }

  void measure_leaf(int leaf, const List list) const {
    constexpr int parts = box_leaf_rows / width;
    const T* values = tree_.leaves + Index{leaf} * columns * box_leaf_rows;
    Point rows[parts];
    Doubles least[parts];
    Doubles nearest[parts];
    // The candidates are the outer loop, so that a leaf has one branch that cannot be predicted.
    const auto measure = [&](int index, auto&& keep) {
      Point centre;
      OREFOLD_UNROLL
      for (int column = 0; column < columns; ++column) centre[column] = broadcast<Doubles>(list[column][index]);
      const auto label = broadcast<Doubles>(list[columns][index]);
      OREFOLD_UNROLL
      for (int part = 0; part < parts; ++part) keep(part, distances(rows[part], centre), label);
    };
    OREFOLD_UNROLL
    for (int part = 0; part < parts; ++part) {
      OREFOLD_UNROLL
      for (int column = 0; column < columns; ++column) {
        rows[part][column] = load_doubles<width>(values + column * box_leaf_rows + part * width);
      }
    }
    measure(0, [&](int part, Doubles distance, Doubles label) {
      least[part] = distance;
      nearest[part] = label;
    });
    for (int index = 1; index < list.count; ++index) {
      measure(index, [&](int part, Doubles distance, Doubles label) {
        nearest[part] = distance < least[part] ? label : nearest[part];
        least[part] = minimum(least[part], distance);
      });
    }
    OREFOLD_UNROLL
    for (int part = 0; part < parts; ++part) {
      store(labels_of(leaf) + part * width, __builtin_convertvector(nearest[part], Vector<Label, width>));
    }
  }

  BoxTreeView<T> tree_;
  Label* labels_;
};

template <class T, int columns = box_max_columns>
void nearest_in_boxes(const CentresView& centres, const BoxTreeView<T>& tree, double* scratch, Label* labels) {
  if constexpr (columns > 1) {
    if (centres.columns < columns) return nearest_in_boxes<T, columns - 1>(centres, tree, scratch, labels);
  }
  BoxSearch<T, columns>(tree, labels).run(centres, scratch);
}

}  // namespace orefold::OREFOLD_TARGET
