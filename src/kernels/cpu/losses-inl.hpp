#pragma once

// These kernels compute the terms of a metric for a tile of rows. Their loops are plain, for the compiler to vectorise.

#include <limits>
#include <type_traits>

#include "kernels/limbs.hpp"
#include "kernels/losses.hpp"

namespace orefold::OREFOLD_TARGET {

using metrics::Term;
using metrics::TermRows;

template <class T>
bool are_below(const T* numbers, Index count, double bound, bool may_be_negative) {
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr Bits sign = ~(~Bits{0} >> 1);
  constexpr T largest = std::numeric_limits<T>::max();
  const Bits most = bits_as<Bits>(bound < largest ? static_cast<T>(bound) : largest) - 1;
  const Bits kept = may_be_negative ? ~sign : ~Bits{0};
  Bits flags = 0;
  for (Index index = 0; index < count; ++index) {
    const Bits bits = bits_as<Bits>(numbers[index]) & kept;
    flags |= bits | (most - bits);
  }
  return (flags & sign) == 0;
}

template <Term term, class T>
void terms_of(const TermRows<T> rows, Index count, const double* weights, double* __restrict terms,
              double* __restrict errors) {
  const auto for_items = [&](const auto& use) {
    if (rows.outputs == 1) {
      for (Index row = 0; row < count; ++row) use(row, row, rows.value(term, row, 0));
      return;
    }
    for (Index row = 0; row < count; ++row) {
      for (Index output = 0; output < rows.outputs; ++output) {
        use(row * rows.outputs + output, row, rows.value(term, row, output));
      }
    }
  };
  if (weights == nullptr) return for_items([&](Index item, Index /*row*/, double value) { terms[item] = value; });
  for_items([&](Index item, Index row, double value) {
    const double weight = weights[row];
    const double kept = weight != 0 ? value : 0;
    terms[item] = weight * kept;
    if constexpr (is_weighted_exactly(term)) errors[item] = product_error(weight, kept);
  });
}

template <class T>
void weighted_terms(Term term, const TermRows<T>& rows, Index count, const double* weights, double* terms,
                    double* errors) {
  switch (term) {
    case Term::correct: return terms_of<Term::correct>(rows, count, weights, terms, errors);
    case Term::log_loss: return terms_of<Term::log_loss>(rows, count, weights, terms, errors);
    case Term::squared_error: return terms_of<Term::squared_error>(rows, count, weights, terms, errors);
    case Term::absolute_error: return terms_of<Term::absolute_error>(rows, count, weights, terms, errors);
    case Term::target: return terms_of<Term::target>(rows, count, weights, terms, errors);
  }
}

}  // namespace orefold::OREFOLD_TARGET
