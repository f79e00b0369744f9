// The bound of docs/exactness.md, against what this GPU's tensor cores really give.

#include <cmath>
#include <functional>

#include "core/context.hpp"
#include "kernels/nearest/product.cuh"
#include "support.hpp"

namespace orefold::testing {
namespace {

using namespace gpu::nearest;

constexpr int query_count = 200;

struct Bracket {
  float lower;
  float upper;
};

__global__ void bracket_leaders(const Leaders* leaders, const Spread* queries, const Spread* reference, Bracket* out) {
  for (Index query = gpu::first_item(); query < query_count; query += gpu::item_step()) {
    const float product = __int_as_float(leaders[query].best);
    out[query] = {product, upper_bound(product, queries[query], *reference)};
  }
}

/// Row 0 is the one reference, and the queries follow. The origin is zero.
void expect_bounds_to_hold(int columns, const std::function<double(int row, int column)>& value) {
  std::vector<double> values;
  for (int item = 0; item < (query_count + 1) * columns; ++item)
    values.push_back(value(item / columns, item % columns));
  Context context(Config{});
  const gpu::Selection selection(0);
  Budget& budget = context.budget(0);
  const Buffer rows = gpu::to_device(budget, values, "rows");
  const Buffer zeros = gpu::to_device(budget, std::vector<double>(columns), "rows");
  const Frame frame(budget, Vectors::of(zeros.data(), Scalar::float64, 1, columns), 0x1p40);
  const Sketch reference(budget, Role::reference, 1, columns);
  const Sketch queries(budget, Role::query, query_count, columns);
  draw_sketch(frame, Role::reference, {Vectors::of(rows.data(), Scalar::float64, 1, columns), {1}, reference.view()});
  const Vectors others = Vectors::of(rows.data<double>() + columns, Scalar::float64, query_count, columns);
  draw_sketch(frame, Role::query, {others, {query_count}, queries.view()});

  const Buffer leaders = budget.allocate(query_count * sizeof(Leaders), "leaders");
  const Buffer brackets = budget.allocate(query_count * sizeof(Bracket), "brackets");
  const Tiling tiling{queries.view(), reference.view(), 2, 0, 1, 1};
  for (const auto product : {multiply<FindLeaders>, multiply_on_ampere<FindLeaders>}) {
    product(tiling, {leaders.data<Leaders>(), query_count});
    gpu::launch(bracket_leaders, {1}, leaders.data<Leaders>(), queries.view().spreads, reference.view().spreads,
                brackets.data<Bracket>());
    for (int row = 1; const auto [lower, upper] : gpu::to_host(brackets.data<Bracket>(), query_count)) {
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
