#include "engine/survey.hpp"

#include <array>
#include <cmath>

#include "core/message.hpp"
#include "kernels/cpu/kernels.hpp"
#include "orefold/error.hpp"

namespace orefold {
namespace {

template <class T>
void examine(const CpuKernels& kernels, const T* numbers, Index count, Index first_index, bool are_weights,
             Updates<Min<Index>>& found) {
  const Index base = are_weights ? SurveyPass::findings : 0;
  const auto [smallest, largest] = kernels.rows<T>().magnitudes(numbers, count);
  if (are_weights || !SurveyPass::is_good(largest, false)) {
    const T* bad = std::find_if_not(numbers, numbers + count, [&](T x) { return SurveyPass::is_good(x, are_weights); });
    if (bad != numbers + count) return found[base + SurveyPass::first_bad].update(first_index + (bad - numbers));
  }
  if (largest > 0) found[base + SurveyPass::smallest].update(bits_as<Index>(double{smallest}));
  found[base + SurveyPass::negated_largest].update(-bits_as<Index>(double{largest}));
}

[[noreturn]] void reject_value(Dataset& data, Index position) {
  const Index row = position / data.columns();
  const Index column = position % data.columns();
  const double value = data.gather(std::array{row}).rows[0][column];
  const auto& names = data.column_names();
  const std::string place = message("row ", row, " (counting from 0), column ",
                                    names.empty() ? message(column) : message("'", names[column], "'"));
  if (!data.encoding().is_identity()) {
    throw InputError(message("The value at ", place, " is too large once standardised. Remove that row."));
  }
  if (std::isnan(value)) {
    throw InputError(
        message("The data has a missing value (NaN) at ", place, ". Fill it in, or leave out the row or column."));
  }
  if (std::isinf(value))
    throw InputError(message("The data has infinity at ", place, ". Replace it, or leave out the row."));
  throw InputError(
      message("The data has ", value, " at ", place, ", beyond the limit of ", max_value, ". Rescale the column."));
}

[[noreturn]] void reject_weight(Dataset& data, Index row) {
  const double weight = data.gather(std::array{row}).weights[0];
  throw InputError(message("sample_weight is ", std::isnan(weight) ? "NaN" : message(weight), " at row ", row,
                           " (counting from 0). Weights must lie between 0 and ", max_weight, "."));
}

double largest_of(const Results<Min<Index>>& found, Index base) {
  return bits_as<double>(-std::min<Index>(found[base + SurveyPass::negated_largest], 0));
}

BitRange range_of(const Results<Min<Index>>& found, Index base, Scalar type) {
  return BitRange::between(bits_as<double>(found[base + SurveyPass::smallest]), largest_of(found, base), type);
}

}  // namespace

std::unique_ptr<Step> cpu_step(const SurveyPass& /*pass*/, Shard& shard) {
  return step_from([&kernels = cpu_kernels(shard.context().instruction_set())](const Block& block, Reduction& result) {
    result.get<Minima>().update(block.worker, [&](auto& found) {
      block.visit([&](const auto* values) {
        examine(kernels, values, block.rows * block.columns, block.first_row * block.columns, false, found);
      });
      if (block.weights != nullptr) examine(kernels, block.weights, block.rows, block.first_row, true, found);
    });
  });
}

Extent survey(Dataset& data) {
  const auto found = data.fold(SurveyPass{}).get<Minima>().results();
  constexpr Index weights = SurveyPass::findings;
  if (const Index bad = found[SurveyPass::first_bad]; bad != SurveyPass::untouched) reject_value(data, bad);
  if (const Index bad = found[weights + SurveyPass::first_bad]; bad != SurveyPass::untouched) reject_weight(data, bad);
  if (found[weights + SurveyPass::negated_largest] == 0) {
    throw InputError("sample_weight is zero for every row. At least one weight must be above zero.");
  }
  return {largest_of(found, 0), range_of(found, 0, data.type()), range_of(found, weights, Scalar::float64)};
}

}  // namespace orefold
