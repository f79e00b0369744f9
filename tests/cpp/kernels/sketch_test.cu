// These tests check the bound of docs/exactness.md against what this GPU's tensor cores really give.

#include <cmath>
#include <functional>

#include "core/context.hpp"
#include "kernels/nearest/product.cuh"
#include "support.hpp"

namespace orefold::testing {
namespace {

using namespace gpu::nearest;

constexpr int query_count = 200;

struct Interval {
  float lower;
  float upper;
};

__global__ void bound_best_products(const TopTwoProducts* top_two, const RowBounds* queries, const RowBounds* reference,
                                    Interval* out) {
  for (Index query = gpu::first_item(); query < query_count; query += gpu::item_step()) {
    const float product = __int_as_float(top_two[query].best);
    out[query] = {product, upper_bound(product, queries[query], *reference)};
  }
}

/// Row 0 is the one reference, and the queries follow. The origin is zero.
void expect_bounds_to_hold(int columns, const std::function<double(int row, int column)>& value) {
  std::vector<double> values;
  for (int item = 0; item < (query_count + 1) * columns; ++item)
    values.push_back(value(item / columns, item % columns));
  Context context(Config{});
  const gpu::DeviceGuard selection(0);
  Budget& budget = context.budget(0);
  const Buffer rows = gpu::to_device(budget, values, "rows");
  const Buffer zeros = gpu::to_device(budget, std::vector<double>(columns), "rows");
  const SketchFrame frame(budget, RowVectors::of(zeros.data(), Scalar::float64, 1, columns), 0x1p40);
  const Sketch reference(budget, Role::reference, 1, columns);
  const Sketch queries(budget, Role::query, query_count, columns);
  build_sketch(frame, Role::reference,
               {RowVectors::of(rows.data(), Scalar::float64, 1, columns), {1}, reference.view()});
  const RowVectors others = RowVectors::of(rows.data<double>() + columns, Scalar::float64, query_count, columns);
  build_sketch(frame, Role::query, {others, {query_count}, queries.view()});

  const Buffer top_two = budget.allocate(query_count * sizeof(TopTwoProducts), "leaders");
  const Buffer intervals = budget.allocate(query_count * sizeof(Interval), "brackets");
  const Tiling tiling{queries.view(), reference.view(), 2, 0, 1, 1};
  for (const auto product : {multiply<FindTopTwo>, multiply_on_ampere<FindTopTwo>}) {
    product(tiling, {top_two.data<TopTwoProducts>(), query_count});
    gpu::launch(bound_best_products, {1}, top_two.data<TopTwoProducts>(), queries.view().bounds,
                reference.view().bounds, intervals.data<Interval>());
    for (int row = 1; const auto [lower, upper] : gpu::to_host(intervals.data<Interval>(), query_count)) {
      const double square = squared_distance(values.data(), &values[row++ * columns], columns);
      ASSERT_LE(lower, square * frame.scale() * frame.scale() / 2) << columns << " columns, row " << row;
      ASSERT_GE(upper, square * frame.scale() * frame.scale() / 2) << columns << " columns, row " << row;
      ASSERT_LT(upper - lower, 0x1p21) << "Rows are at most 2^14 long, so this bound says nothing.";
    }
  }
}

using Sketches = OnDevice;
INSTANTIATE_TEST_SUITE_P(Device, Sketches, ::testing::Values("cuda"), [](const auto& device) { return device.param; });

TEST_P(Sketches, BoundTheDistanceWhenEveryValueRoundsOneWay) {
  for (const int columns : {1, 8, 41, 768}) {
    for (const double lean : {-0x1p-30, 0x1p-30}) {
      expect_bounds_to_hold(columns, [&](int row, int /*column*/) {
        return std::ldexp(1 + 0x1p-11 + lean, -(row / 4 % 40)) * (row % 4 == 3 ? -1 : 1);
      });
    }
  }
}

/// These values are halves already. Each step has one large product, and 15 that are just too small to count beside it.
TEST_P(Sketches, BoundTheDistanceWhenSumsLoseAllThatTheyCan) {
  for (const int columns : {16, 128, 2048}) {
    expect_bounds_to_hold(columns, [&](int row, int column) {
      const double small = std::ldexp(row == 0 ? 1 : 2 - 0x1p-10, row == 0 ? -12 : -(row / 2 % 18));
      return column % 16 == 0 ? 1 : (row % 2 == 0 ? small : -small);
    });
  }
}

}  // namespace
}  // namespace orefold::testing
