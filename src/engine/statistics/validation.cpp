#include "engine/statistics/validation.hpp"

#include <array>
#include <cmath>

#include "core/message.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/magnitudes.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

template <class T>
void examine(const CpuKernels& kernels, const T* numbers, Index count, Index first_index, const AllowedValues& allowed,
             Index base, Updates<Min<Index>>& found) {
  auto [smallest, largest] = kernels.rows<T>().magnitudes(numbers, count);
  if (!allowed.negative || !(largest <= allowed.most)) {
    const T* bad = std::find_if_not(numbers, numbers + count, [&](T number) { return allowed.has(number); });
    if (bad != numbers + count) return found[base + ValidationPass::first_bad].update(first_index + (bad - numbers));
  }
  if (is_missing(largest)) {
    found[base + ValidationPass::any_missing].update(0);
    MagnitudeBits<T> present;
    for (Index index = 0; index < count; ++index) present.add(is_missing(numbers[index]) ? 0 : numbers[index]);
    smallest = present.smallest();
    largest = present.largest();
  }
  if (largest > 0) found[base + ValidationPass::smallest].update(bits_as<Index>(double{smallest}));
  found[base + ValidationPass::negated_largest].update(-bits_as<Index>(double{largest}));
}

[[noreturn]] void reject_position(Dataset& data, Index position) {
  const Index row = position / data.columns();
  const Index feature = position % data.columns();
  const Encoding& encoding = data.encoding();
  const std::string place =
      place_of_value(row, encoding.sources.empty() ? feature : encoding.sources[feature], data.column_names());
  if (!encoding.mean.empty()) {
    throw InputError(message("The value at ", place, " is too large once standardised. Remove that row."));
  }
  reject_value(data.gather(std::array{row}).rows[0][feature], place);
}

[[noreturn]] void reject_weight(Dataset& data, Index row) {
  const double weight = data.gather(std::array{row}).weights[0];
  throw InputError(message("sample_weight is ", std::isnan(weight) ? "NaN" : message(weight), " at row ", row,
                           " (counting from 0). Weights must lie between 0 and ", max_weight, "."));
}

double largest_of(const Results<Min<Index>>& found, Index base) {
  return bits_as<double>(-std::min<Index>(found[base + ValidationPass::negated_largest], 0));
}

BitRange range_of(const Results<Min<Index>>& found, Index base, Scalar type) {
  return BitRange::between(bits_as<double>(found[base + ValidationPass::smallest]), largest_of(found, base), type);
}

}  // namespace

std::unique_ptr<Step> cpu_step(const ValidationPass& pass, Shard& shard) {
  const CpuKernels& kernels = cpu_kernels(shard.context().instruction_set());
  return step_from([&](const Block& block, Reduction& result) {
    result.get<Minima>().update(block.worker, [&](auto& found) {
      if (block.entries.count > 0) examine(kernels, block.entries.values, block.entries.count, 0, {}, 0, found);
      block.visit([&](const auto* values) {
        if (values == nullptr) return;
        examine(kernels, values, block.rows * block.columns, block.first_row * block.columns, pass.allowed, 0, found);
      });
      if (block.weights == nullptr) return;
      examine(kernels, block.weights, block.rows, block.first_row, allowed_weights, ValidationPass::statistic_count,
              found);
    });
  });
}

ValueRange validate_input(Dataset& data, const AllowedValues& allowed, bool for_prediction) {
  const auto found = data.fold(ValidationPass{allowed}).get<Minima>().results();
  constexpr Index weights = ValidationPass::statistic_count;
  if (const Index bad = found[ValidationPass::first_bad]; bad != ValidationPass::untouched) reject_position(data, bad);
  if (const Index bad = found[weights + ValidationPass::first_bad]; bad != ValidationPass::untouched)
    reject_weight(data, bad);
  if (found[weights + ValidationPass::negated_largest] == 0 && !for_prediction) {
    throw InputError(data.encoding().drops
                         ? "Every row has a missing value, so on_missing='drop' leaves none. Leave out the column "
                           "with the gaps, or use on_missing='mean'."
                         : "sample_weight is zero for every row. At least one weight must be above zero.");
  }
  return {largest_of(found, 0), range_of(found, 0, data.type()), range_of(found, weights, Scalar::float64),
          found[ValidationPass::any_missing] == 0};
}

}  // namespace orefold
