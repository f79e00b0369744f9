#pragma once

// These lists hold the candidates: the centres that may still be nearest to a row in a box.

#include "kernels/cpu/kernels.hpp"
#include "kernels/cpu/simd-inl.hpp"

namespace orefold::OREFOLD_TARGET {

/// A list of candidates in ascending order. It has an array for each column, and one for their labels. The space after
/// it is free.
template <int columns>
struct CandidateList {
  static constexpr int width = lanes / 2;
  static_assert(width <= box_list_padding);
  static constexpr double far_away = 1e150;

  double* arrays;
  Index stride;
  int count;

  double* operator[](int array) const { return arrays + array * stride; }
  CandidateList next() const { return {(*this)[columns + 1], count + width, 0}; }

  /// Appends those candidates of one vector whose bits are set in `chosen`.
  OREFOLD_INLINE void append(const CandidateList& from, int first, unsigned chosen) {
    Doubles values[columns + 1];
    OREFOLD_UNROLL
    for (int array = 0; array <= columns; ++array) values[array] = compress(load<Doubles>(from[array] + first), chosen);
    OREFOLD_UNROLL
    for (int array = 0; array <= columns; ++array) store((*this)[array] + count, values[array]);
    count += __builtin_popcount(chosen);
  }

  /// Fills the last vector with candidates so far away that they lose everywhere.
  void pad() const {
    for (int array = 0; array <= columns; ++array) store((*this)[array] + count, broadcast<Doubles>(far_away));
  }
};

/// A list of candidates in float32, with its origin at the middle of a box. A candidate's score is bias + factors .
/// row.
template <class T, int columns>
class FloatCandidates {
 public:
  /// Returns false if the list is too long, or its scores are beyond float32's range.
  /// With X and C relative to the origin, and R the longest of them, a score is at most 3 R^2 in magnitude. Rounding X,
  /// C and the sums costs under 2^-19 R^2, and the position that replaces its lowest six bits under 3 * 2^-17 R^2.
  OREFOLD_INLINE bool prepare(const T* box, const CandidateList<columns>& list) {
    constexpr int width = lanes / 2;
    if (list.count > longest) return false;
    double radius = 0;
    for (int column = 0; column < columns; ++column) {
      const T middle = origin_[column] = box[column] / 2 + box[columns + column] / 2;
      const double half = maximum(double{box[columns + column]} - middle, middle - double{box[column]});
      radius += half * half;
    }
    auto farthest = broadcast<Doubles>(radius);
    for (int first = 0; first < list.count; first += width) {
      const auto labels = load<Doubles>(list[columns] + first);
      const auto is_candidate = labels < list.far_away;
      Doubles norm{};
      OREFOLD_UNROLL
      for (int column = 0; column < columns; ++column) {
        const Doubles offset = load<Doubles>(list[column] + first) - double{origin_[column]};
        norm += offset * offset;
        store(factors_[column] + first, __builtin_convertvector(-2 * offset, Vector<float, width>));
      }
      store(bias_ + first, __builtin_convertvector(norm, Vector<float, width>));
      store(labels_ + first, __builtin_convertvector(is_candidate ? labels : Doubles{}, Vector<Label, width>));
      farthest = maximum(farthest, is_candidate ? norm : Doubles{});
    }
    for (int lane = 0; lane < width; ++lane) radius = maximum(radius, farthest[lane]);
    if (radius < 0x1p-80 || radius > 0x1p100) return false;
    count_ = list.count;
    error_ = static_cast<float>(radius) * 0x1p-14F;
    return true;
  }

  /// Returns whether every row's label is certain.
  OREFOLD_INLINE bool label_leaf(const BoxTreeView<T>& tree, int leaf, Label* labels) const {
    constexpr int parts = 2;
    constexpr int position_mask = longest - 1;
    const T* values = tree.leaves + Index{leaf} * columns * box_leaf_rows;
    std::int32_t winners[box_leaf_rows];
    unsigned undecided_lanes = 0;
    for (int first = 0; first < box_leaf_rows; first += parts * lanes) {
      Floats rows[parts][columns];
      Floats best[parts];
      Floats second[parts];
      OREFOLD_UNROLL
      for (int part = 0; part < parts; ++part) {
        best[part] = second[part] = broadcast<Floats>(__builtin_inff());
        OREFOLD_UNROLL
        for (int column = 0; column < columns; ++column) {
          const auto row = load<Vector<T, lanes>>(values + column * box_leaf_rows + first + part * lanes);
          rows[part][column] = __builtin_convertvector(row - origin_[column], Floats);
        }
      }
      Ints position{};
      for (int index = 0; index < count_; ++index, position += 1) {
        OREFOLD_UNROLL
        for (int part = 0; part < parts; ++part) {
          auto score = broadcast<Floats>(bias_[index]);
          OREFOLD_UNROLL
          for (int column = 0; column < columns; ++column) {
            score = multiply_add(score, rows[part][column], broadcast<Floats>(factors_[column][index]));
          }
          score = Floats((Ints(score) & ~position_mask) | position);
          second[part] = minimum(second[part], maximum(score, best[part]));
          best[part] = minimum(score, best[part]);
        }
      }
      OREFOLD_UNROLL
      for (int part = 0; part < parts; ++part) {
        undecided_lanes |= lanes_at_most(second[part] - best[part], broadcast<Floats>(error_));
        store(winners + first + part * lanes, Ints(best[part]) & position_mask);
      }
    }
    OREFOLD_UNROLL
    for (int row = 0; row < box_leaf_rows; ++row) labels[row] = labels_[winners[row]];
    return undecided_lanes == 0;
  }

 private:
  static constexpr int longest = 64;

  T origin_[columns];
  float factors_[columns][longest];
  float bias_[longest];
  Label labels_[longest];
  int count_;
  float error_;  // Two scores that are farther apart are in the order of the float64 distances.
};

}  // namespace orefold::OREFOLD_TARGET
