#include "mining/ensemble/term_columns.hpp"

#include <bit>
#include <cstring>

#include "kernels/vectorised.hpp"

namespace orefold::ensemble {
namespace {

/// Calls `loop(kind, term_at)` with the loss as a constant, compiled for the instruction set.
template <class Loop>
void for_terms(InstructionSet set, const TermColumns& terms, const Loop& loop) {
  const double quantile = terms.objective.quantile(terms.output);
  visit_loss(terms.objective.kind, [&](auto kind) {
    vectorised(set, [=] {
      loop(kind, [=, output = static_cast<double>(terms.output)](Index row) {
        return term_of(kind, output, terms.margins[row], terms.normalisers[row], terms.responses[row],
                       terms.weights[row], quantile);
      });
    });
  });
}

/// Term t belongs to the row that lies `position_of(t)` after the first.
template <class PositionOf>
void quantise_terms(InstructionSet set, const TermColumns& terms, const Quantiser& quantiser,
                    std::uint32_t first_number, QuantisedRow* out, PositionOf position_of) {
  for_terms(set, terms, [=, first = terms.first, count = terms.count](auto kind, auto term_at) {
    // Only whole words vectorise well, so each row is put together as one.
    constexpr Index batch = 256;
    std::uint64_t words[batch];
    for (Index start = 0; start < count; start += batch) {
      const Index size = std::min(batch, count - start);
      const Quantiser own = quantiser;
      for (Index row = start, at = 0; at < size; ++row, ++at) {
        const QuantisedRow one = own.quantised(derivatives_of(kind, term_at(row)), first + position_of(row), 0);
        words[at] = static_cast<std::uint64_t>(first_number + position_of(row)) |
                    std::uint64_t{static_cast<std::uint16_t>(one.gradient)} << 32 |
                    std::uint64_t{static_cast<std::uint16_t>(one.hessian)} << 48;
      }
      static_assert(std::endian::native == std::endian::little && sizeof(QuantisedRow) == sizeof(std::uint64_t));
      std::memcpy(out + start, words, size * sizeof(QuantisedRow));
    }
  });
}

}  // namespace

void TermColumns::measure_derivatives(InstructionSet set, Index& largest_gradient, Index& largest_hessian) const {
  for_terms(set, *this, [count = count, &largest_gradient, &largest_hessian](auto kind, auto term_at) {
    Index gradient = largest_gradient;
    Index hessian = largest_hessian;
    for (Index row = 0; row < count; ++row) {
      const Derivatives own = derivatives_of(kind, term_at(row));
      gradient = std::max(gradient, magnitude_key(own.gradient));
      hessian = std::max(hessian, magnitude_key(own.hessian));
    }
    largest_gradient = gradient;
    largest_hessian = hessian;
  });
}

void TermColumns::measure_loss(InstructionSet set, const FixedPoint& fixed, Measurements& found) const {
  for_terms(set, *this, [*this, fixed, &found](auto kind, auto term_at) {
    Index largest = found.largest_loss;
    Index all = 0;
    Index held_out = 0;
    for (Index row = 0; row < count; ++row) {
      const double loss = loss_of(kind, term_at(row));
      const Index units = fixed(loss);
      largest = std::max(largest, magnitude_key(loss));
      all += units;
      held_out += units & -Index{objective.is_held_out(first + row)};
    }
    found.largest_loss = largest;
    found.losses[0] += all - held_out;
    found.losses[1] += held_out;
  });
}

void TermColumns::quantise(InstructionSet set, const Quantiser& quantiser, std::uint32_t first_number,
                           QuantisedRow* out) const {
  quantise_terms(set, *this, quantiser, first_number, out, [](Index row) { return row; });
}

void TermColumns::quantise_gathered(InstructionSet set, const Quantiser& quantiser, const std::uint32_t* positions,
                                    QuantisedRow* out) const {
  quantise_terms(set, *this, quantiser, 0, out, [positions](Index row) { return Index{positions[row]}; });
}

std::vector<std::int32_t> TermColumns::taken(InstructionSet set, const Quantiser& quantiser) const {
  std::vector<std::int32_t> is_taken(count);
  vectorised(set, [*this, quantiser, out = is_taken.data()] {
    for (Index row = 0; row < count; ++row) out[row] = quantiser.takes(objective, first + row, weights[row]) ? 1 : 0;
  });
  return is_taken;
}

}  // namespace orefold::ensemble
