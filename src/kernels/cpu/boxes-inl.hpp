#pragma once

// The filtering algorithm of Kanungo et al. (2002): going down a tree of boxes, drop each centre that loses to
// another everywhere in the box. A leaf measures the few that remain in float64, so nothing is left to settle.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"
#include "kernels/distance.hpp"

namespace orefold::OREFOLD_TARGET {

template <class T, int columns>
class BoxSearch {
  static_assert(columns <= distance_lanes, "each column must be a partial sum of its own");

 public:
  BoxSearch(const CentresView& centres, const BoxTreeView<T>& tree, Label* labels)
      : centres_(centres.values), tree_(tree), labels_(labels) {}

  /// `candidates` is in ascending order, and the space after it is free.
  void descend(int node, int first_leaf, int leaves, Label* candidates, int count) const {
    Label* kept = candidates + count;
    count = prune(tree_.boxes + Index{node} * 2 * columns, candidates, count, kept);
    if (leaves == 1 || count == 1) {
      for (int leaf = first_leaf; leaf < first_leaf + leaves; ++leaf) label_leaf(leaf, kept, count);
      return;
    }
    const int left = leaves / 2;
    descend(node + 1, first_leaf, left, kept, count);
    descend(node + 2 * left, first_leaf + left, leaves - left, kept, count);
  }

 private:
  static constexpr int width = lanes / 2;
  using Doubles = Vector<double, width>;

  const double* centre(Label index) const { return centres_ + Index{index} * columns; }

  const double* nearest_to(const double (&point)[columns], const Label* candidates, int count) const {
    double least = __builtin_inf();
    Label nearest = candidates[0];
    for (int index = 0; index < count; ++index) {
      const double* rival = centre(candidates[index]);
      double distance = 0;
      for (int column = 0; column < columns; ++column) {
        distance = add_squared_difference(distance, point[column], rival[column]);
      }
      nearest = distance < least ? candidates[index] : nearest;
      least = minimum(distance, least);
    }
    return centre(nearest);
  }

  /// With W the centre nearest the box's middle, and offsets x and r from W, a rival is farther than W by
  /// |r|^2 - 2 r.x, which is least at a corner. It is dropped if that exceeds all rounding, here and in the leaves.
  int prune(const T* box, const Label* candidates, int count, Label* kept) const {
    double middle[columns];
    for (int column = 0; column < columns; ++column) middle[column] = (double{box[column]} + box[columns + column]) / 2;
    const double* winner = nearest_to(middle, candidates, count);
    double low[columns];
    double high[columns];
    double reach = 0;
    for (int column = 0; column < columns; ++column) {
      low[column] = 2 * (box[column] - winner[column]);
      high[column] = 2 * (box[columns + column] - winner[column]);
      reach += maximum(low[column] * low[column], high[column] * high[column]);
    }
    constexpr double rounding = 0x1p-44;
    const double allowance = rounding * reach + 0x1p-1000;
    int kept_count = 0;
    for (int index = 0; index < count; ++index) {
      const double* rival = centre(candidates[index]);
      double square = 0;
      double advantage = 0;
      for (int column = 0; column < columns; ++column) {
        const double offset = rival[column] - winner[column];
        square += offset * offset;
        advantage += maximum(offset * low[column], offset * high[column]);
      }
      kept[kept_count] = candidates[index];
      kept_count += square * (1 - rounding) - advantage <= allowance ? 1 : 0;
    }
    return kept_count;
  }

  OREFOLD_INLINE static Doubles distances(const Doubles (&rows)[columns], const double* point) {
    Doubles squares[columns];
    OREFOLD_UNROLL
    for (int column = 0; column < columns; ++column) {
      const Doubles difference = rows[column] - point[column];
      squares[column] = difference * difference;
    }
    // `join_lanes`, less the additions of zero.
    Doubles sum = squares[0];
    if constexpr (columns > 1) sum += squares[1];
    if constexpr (columns == 3) sum += squares[2];
    if constexpr (columns == 4) sum += squares[2] + squares[3];
    return sum;
  }

  void label_leaf(int leaf, const Label* candidates, int count) const {
    using Indices = Vector<Index, width>;
    constexpr int parts = 2;  // Independent chains of comparisons.
    const T* values = tree_.leaves + Index{leaf} * columns * box_leaf_rows;
    const std::uint16_t* positions = tree_.rows + Index{leaf} * box_leaf_rows;
    for (int first = 0; first < box_leaf_rows; first += parts * width) {
      Doubles rows[parts][columns];
      Doubles least[parts];
      Indices nearest[parts];
      for (int part = 0; part < parts; ++part) {
        for (int column = 0; column < columns; ++column) {
          rows[part][column] = load_doubles<width>(values + column * box_leaf_rows + first + part * width);
        }
        least[part] = broadcast<Doubles>(__builtin_inf());
        nearest[part] = Indices{};
      }
      for (int index = 0; index < count; ++index) {
        OREFOLD_UNROLL
        for (int part = 0; part < parts; ++part) {
          const Doubles distance = distances(rows[part], centre(candidates[index]));
          nearest[part] = distance < least[part] ? broadcast<Indices>(Index{candidates[index]}) : nearest[part];
          least[part] = minimum(least[part], distance);
        }
      }
      Index found[parts * width];
      for (int part = 0; part < parts; ++part) store(found + part * width, nearest[part]);
      for (int row = 0; row < parts * width; ++row) labels_[positions[first + row]] = static_cast<Label>(found[row]);
    }
  }

  const double* centres_;
  BoxTreeView<T> tree_;
  Label* labels_;
};

template <class T, int columns = box_max_columns>
void nearest_in_boxes(const CentresView& centres, const BoxTreeView<T>& tree, Label* candidates, Label* labels) {
  if constexpr (columns > 1) {
    if (centres.columns < columns) return nearest_in_boxes<T, columns - 1>(centres, tree, candidates, labels);
  }
  const auto count = static_cast<int>(centres.count);
  for (int index = 0; index < count; ++index) candidates[index] = index;
  BoxSearch<T, columns>(centres, tree, labels).descend(0, 0, tree.leaf_count, candidates, count);
}

}  // namespace orefold::OREFOLD_TARGET
