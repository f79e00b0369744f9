#pragma once

#include <algorithm>
#include <array>

#include "reduce/rounding.hpp"

namespace orefold {

/// One exact sum of up to 2^30 finite doubles. It allocates nothing, so it suits a short calculation.
class ExactSum {
 public:
  void add(double term) {
    split_term(term, [&](int limb, std::int64_t units) {
      limbs_[limb] += low_digit(units);
      limbs_[limb + 1] += carry_of(units);
      lowest_ = std::min(lowest_, limb);
      end_ = std::max(end_, limb + 2);
    });
  }

  /// Adds first * second without rounding the product.
  void add_product(double first, double second) {
    if (first == 0 || second == 0) return;
    add(first * second);
    add(product_error(first, second));
  }

  Rounded rounded() const {
    if (end_ == 0) return {};
    return rounded_sum(lowest_, end_ - lowest_, [&](int level) { return limbs_[lowest_ + level]; });
  }

 private:
  std::array<std::int64_t, limb_count> limbs_{};
  int lowest_ = limb_count;
  int end_ = 0;
};

}  // namespace orefold
