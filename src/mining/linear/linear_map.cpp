#include "mining/linear/linear_map.hpp"

#include <algorithm>
#include <numeric>

namespace orefold::linear {

LinearMap LinearMap::of(Index columns, const Categories& categories, Index targets) {
  const auto categorical = std::ranges::count_if(categories, [](std::int32_t count) { return count > 0; });
  LinearMap map{columns - categorical, targets};
  map.shift.resize(map.numbers + targets);
  if (categorical == 0) return map;
  map.columns.resize(columns);
  std::iota(map.columns.begin(), map.columns.end(), 0);
  std::ranges::stable_partition(map.columns, [&](std::int32_t column) { return categories[column] == 0; });
  map.starts.reserve(categorical + 1);
  map.starts.push_back(static_cast<std::int32_t>(map.inputs()));
  for (Index at = map.numbers; at < columns; ++at)
    map.starts.push_back(map.starts.back() + categories[map.columns[at]] + 2);
  return map;
}

std::vector<double> LinearMap::sparse_constants() const {
  const auto ones = coefficients.begin() + (inputs() - 1) * outputs;
  std::vector<double> constants(ones, ones + outputs);
  for (Index number = 0; number < numbers; ++number) {
    for (Index output = 0; output < outputs && shift[number] != 0; ++output)
      constants[output] -= shift[number] * at(number, output);
  }
  return constants;
}

std::vector<Index> LinearMap::terms_of_features() const {
  std::vector<Index> found;
  Index number = 0;
  for (Index column = 0; column < numbers + categorical(); ++column) {
    if (columns.empty() || (number < numbers && columns[number] == column)) {
      found.push_back(number++);
      continue;
    }
    for (Index term = starts[column - number]; term < starts[column - number + 1] - 2; ++term) found.push_back(term);
  }
  return found;
}

}  // namespace orefold::linear
