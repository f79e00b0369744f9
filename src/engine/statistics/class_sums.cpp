#include "engine/statistics/class_sums.hpp"

#include <algorithm>
#include <optional>
#include <ranges>

#include "reduce/exact_sum.hpp"

namespace orefold {
namespace {

/// Empties the sums at these positions into terms, [term][position]. There is at least one term.
std::vector<double> take_terms(ExactVector& sums, const auto& positions) {
  std::vector<double> terms;
  for (bool has_more = true; has_more;) {
    has_more = false;
    for (const Index position : positions) {
      terms.push_back(sums.rounded(position).value);
      sums.add(position, -terms.back());
      has_more = has_more || !sums.is_zero(position);
    }
  }
  return terms;
}

Rounded sum_of_two(double first, double second) {
  const double sum = first + second;
  const double taken = sum - first;
  return {sum, (first - (sum - taken)) + (second - taken)};
}

/// Returns the sum of every `step`th number from `first`, if two doubles hold each partial sum exactly, as they mostly
/// do.
std::optional<Rounded> short_sum(std::span<const double> given, Index first, Index step) {
  Rounded sum;
  for (Index at = first; at < std::ssize(given); at += step) {
    const Rounded high = sum_of_two(sum.value, given[at]);
    const Rounded low = sum_of_two(sum.remainder, high.remainder);
    if (low.remainder != 0) return std::nullopt;
    sum = {high.value, low.value};
  }
  return sum_of_two(sum.value, sum.remainder);
}

/// Sums every `step`th number of `given` from each of its first `slots`, and returns the terms as [term][slot].
std::vector<double> merged_terms(std::span<const double> given, Index slots, Index step) {
  std::vector<double> terms(slots);
  const auto put = [&](Index at, double term) {
    if (at >= std::ssize(terms)) terms.resize(terms.size() + slots);
    terms[at] = term;
  };
  for (Index slot = 0; slot < slots; ++slot) {
    if (const std::optional<Rounded> sum = short_sum(given, slot, step)) {
      put(slot, sum->value);
      if (sum->remainder != 0) put(slots + slot, sum->remainder);
      continue;
    }
    ExactSum sum;
    for (Index at = slot; at < std::ssize(given); at += step) sum.add(given[at]);
    for (Index at = slot;; at += slots) {
      const double term = sum.rounded().value;
      if (term == 0) break;
      put(at, term);
      sum.add(-term);
    }
  }
  return terms;
}

/// Lays the terms of each class, [term][slot], out as [term][class][slot].
std::vector<double> interleaved(const std::vector<std::vector<double>>& by_class, Index slots) {
  const Index longest = std::ssize(*std::ranges::max_element(by_class, {}, &std::vector<double>::size));
  const Index classes = std::ssize(by_class);
  std::vector<double> terms(longest * classes);
  for (Index label = 0; label < classes; ++label) {
    for (Index first = 0; first < std::ssize(by_class[label]); first += slots) {
      std::copy_n(&by_class[label][first], slots, &terms[first * classes + label * slots]);
    }
  }
  return terms;
}

/// Returns one class's sums as terms, [term][slot].
std::vector<double> terms_in_slots(const ClassSumsPass& pass, const Reduction& result, Index label) {
  const auto sums_of = [&](int group) -> ExactVector& { return result.get<SumGroup>(group).totals()[label]; };
  const Slots& slots = pass.slots;
  std::vector<double> terms;
  if (pass.has_tallies())
    terms = take_terms(sums_of(ClassSumsPass::tallies), std::views::iota(Index{0}, slots.count()));
  const Index width = slots.columns() + 1;
  for (const int group : {ClassSumsPass::values, ClassSumsPass::squares}) {
    const std::vector<double> found = take_terms(sums_of(group), std::views::iota(Index{0}, width));
    const Index depth = std::ssize(found) / width;
    terms.resize(std::max(std::ssize(terms), depth * slots.count()));
    for (Index term = 0; term < depth; ++term) {
      double* row = &terms[term * slots.count()];
      if (group == ClassSumsPass::values) row[0] = found[term * width + slots.columns()];
      for (Index column = 0; column < slots.columns(); ++column) {
        if (slots.categories[column] == 0) row[slots.starts[column] + group] = found[term * width + column];
      }
    }
  }
  return terms;
}

/// Frees each form of the sums before it makes the next, since wide rows leave no room for all of them.
ClassSums take_sums(Context& context, const ClassSumsPass& pass, Reduction result) {
  std::vector<std::vector<double>> by_class(pass.classes);
  context.for_ranges(pass.classes, 200 * pass.slots.count(), [&](Index first, Index last) {
    for (Index label = first; label < last; ++label) by_class[label] = terms_in_slots(pass, result, label);
  });
  result = {};
  return {pass.classes, pass.slots, interleaved(std::exchange(by_class, {}), pass.slots.count())};
}

/// This must come before `take_sums`, which needs the slots that it empties.
ClassSums take_zeros(const ClassSumsPass& pass, const Reduction& result) {
  const Index columns = pass.slots.columns();
  std::vector<Index> positions(1 + columns);  // The tally at position 0 is always 0.
  for (Index column = 0; column < columns; ++column) {
    if (pass.slots.categories[column] == 0) positions[1 + column] = pass.slots.starts[column];
  }
  std::vector<std::vector<double>> by_class(pass.classes);
  for (Index label = 0; label < pass.classes; ++label) {
    by_class[label] = take_terms(result.get<SumGroup>(ClassSumsPass::tallies).totals()[label], positions);
  }
  return {pass.classes, {columns, Categories(columns, 1)}, interleaved(by_class, 1 + columns)};
}

/// Throws a LimitError unless the sums fit. `bytes_per_sum` covers a sum's limbs, and what is made of it.
void require_room_for_sums(Dataset& data, Index classes, Index sums_per_class, double bytes_per_sum) {
  const double sums = static_cast<double>(classes) * static_cast<double>(sums_per_class);
  data.context().budget(host).require(bytes_per_sum * sums, "the sums of each class and column");
}

}  // namespace

ClassSums::ClassSums(Context& context, Index classes, Slots slots, std::span<const double> terms)
    : classes_(classes), slots_(std::move(slots)) {
  const Index size = slots_.count();
  std::vector<std::vector<double>> by_class(classes);
  context.for_ranges(classes, 200 * std::ssize(terms) / classes, [&](Index first, Index last) {
    for (Index label = first; label < last; ++label) {
      by_class[label] = merged_terms(terms.subspan(label * size), size, classes * size);
    }
  });
  terms_ = interleaved(by_class, size);
}

Moments ClassSums::moments(Index label, Index column) const {
  const Index size = slots_.count();
  const auto for_terms = [&](const auto& add) {
    for (Index start = label * size; start < std::ssize(terms_); start += classes_ * size) {
      const double* own = &terms_[start + slots_.starts[column]];
      add(terms_[start], own[0], own[1]);
      if (own[2] != 0) add(-own[2], 0.0, 0.0);
    }
  };
  const auto leading_terms = [&](Index slot) {
    const Index second = (classes_ + label) * size + slot;
    return Rounded{rounded(label, slot), second < std::ssize(terms_) ? terms_[second] : 0};
  };
  Rounded present = leading_terms(0);
  if (rounded(label, slots_.starts[column] + 2) != 0) {
    ExactSum weight;
    for_terms([&](double weights, double /*values*/, double /*squares*/) { weight.add(weights); });
    present = weight.rounded();
  }
  if (present.value <= 0) return {};

  // The sums of deviations from the rounded mean, and of their squares, are exact too, so nothing cancels.
  const double mean = divide(leading_terms(slots_.starts[column]), present);
  ExactSum offset;
  ExactSum scatter;
  for_terms([&](double weights, double values, double squares) {
    offset.add(values);
    offset.add_product(weights, -mean);
    scatter.add(squares);
    scatter.add_product(values, -2 * mean);
    scatter.add_product(weights * mean, mean);
    scatter.add_product(product_error(weights, mean), mean);
  });
  const double shift = divide(offset.rounded(), present);
  return {present.value, mean, std::max(divide(scatter.rounded(), present) - shift * shift, 0.0)};
}

ClassSums class_sums(Dataset& data, const ValueRange& value_range, Index classes, const Categories& categories,
                     bool use_weights) {
  const ClassSumsPass pass{value_range, classes, {data.width(), categories}, use_weights};
  require_room_for_sums(data, classes, pass.slots.count(), 80);
  return take_sums(data.context(), pass, data.fold(pass));
}

SumsAndZeros class_sums_and_zeros(Dataset& data, const ValueRange& value_range, Index classes,
                                  const Categories& categories) {
  const ClassSumsPass pass{
      .value_range = value_range, .classes = classes, .slots = {data.columns(), categories}, .counts_zeros = true};
  require_room_for_sums(data, classes, pass.slots.count(), 80);
  Reduction result = data.fold(pass);
  ClassSums zeros = take_zeros(pass, result);
  return {take_sums(data.context(), pass, std::move(result)), std::move(zeros)};
}

std::vector<Moments> column_moments(Dataset& data, const ValueRange& value_range, bool use_weights) {
  const ClassSums sums = class_sums(data, value_range, 1, {}, use_weights);
  std::vector<Moments> moments(data.width());
  data.context().for_ranges(data.width(), 2000, [&](Index first, Index last) {
    for (Index column = first; column < last; ++column) moments[column] = sums.moments(0, column);
  });
  return moments;
}

std::vector<double> class_totals(Dataset& data, const ValueRange& value_range, Index classes) {
  const Index width = data.width() + 1;
  require_room_for_sums(data, classes, width, 32);
  const Reduction result = data.fold(ClassSumsPass{value_range, classes, {data.width(), {}}, true, true});
  const ExactSums& sums = result.get<SumGroup>().totals();
  std::vector<double> totals = huge_page_zeros(classes * width);
  for (Index label = 0; label < classes; ++label) {
    data.context().for_ranges(width, 20, [&](Index first, Index last) {
      for (Index column = first; column < last; ++column) {
        if (!sums[label].is_zero(column)) totals[label * width + column] = sums[label].rounded(column).value;
      }
    });
  }
  return totals;
}

}  // namespace orefold
