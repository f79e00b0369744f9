#include "orefold/tree.hpp"

#include <algorithm>
#include <numeric>

#include "data/zipped_source.hpp"
#include "mining/tree/driver.hpp"
#include "support.hpp"
#include "testing/scattered_dataset.hpp"

namespace orefold::testing {
namespace {

/// Holds labelled rows. Column 1 has missing values, column 2 has few values, and column 3 has categories.
template <class T>
struct Sample {
  static constexpr Index columns = 4;

  std::vector<T> values;
  std::vector<Label> labels;
  std::vector<double> weights;

  Sample(Index rows, int classes) : values(blobs<T>(rows, columns)) {
    std::mt19937_64 random(1);
    for (Index number = 0; number < rows; ++number) {
      T* row = &values[number * columns];
      const auto signal = static_cast<Label>(std::abs(row[0] + row[1] + row[3]));
      labels.push_back(random() % 4 == 0 ? static_cast<Label>(random() % classes) : signal % classes);
      weights.push_back(static_cast<double>(random() % 5) / 3);
      row[1] = random() % 7 == 0 ? NAN : row[1];
      row[2] = std::round(row[2]);
      row[3] = std::min<T>(std::floor(std::abs(row[3])), 5);
    }
  }

  Matrix matrix() const { return row_major(values.data(), std::ssize(labels), columns); }
};

void expect_same_tree(const tree::Model& one, const tree::Model& other) {
  EXPECT_TRUE(one.columns == other.columns);
  EXPECT_TRUE(one.thresholds == other.thresholds);
  EXPECT_TRUE(one.missing_goes_left == other.missing_goes_left);
  EXPECT_TRUE(one.codes == other.codes);
  EXPECT_TRUE(one.weights == other.weights);
}

template <class T>
void expect_one_tree_by_any_way(const tree::Options& options, bool is_weighted, const Config& config) {
  const Sample<T> sample(3000, options.classes);
  const Table table{sample.matrix(), is_weighted ? std::span(sample.weights) : std::span<const double>(), {}};
  const tree::Model expected = tree::fit(table.values, sample.labels, options, {"cpu", 1}, table.weights);
  EXPECT_GT(expected.columns.size(), 20);
  expect_same_tree(tree::fit(table.values, sample.labels, options, config, table.weights), expected);

  Context context(config);
  const auto source = with_column(std::make_shared<TableSource>(table), ColumnArray::of_labels(sample.labels));
  const auto scattered = scatter(context, *source, tree::fit_workload, 3);
  expect_same_tree(tree::grow(*scattered, options, {.most_gathered_rows = 1000}), expected);
}

using Trees = OnDevice;
OREFOLD_ON_EACH_DEVICE(Trees);

TEST_P(Trees, AreTheSameByAnyWay) {
  tree::Options options{.categories = {0, 0, 0, 6}, .max_depth = 6};
  expect_one_tree_by_any_way<float>(options, false, config());
  options.classes = 5;
  options.criterion = tree::Criterion::entropy;
  expect_one_tree_by_any_way<double>(options, true, config());
}

TEST(Tree, ThreadsThatShareAColumnGrowWhatPassesDo) {
  const Sample<float> sample(70'001, 3);
  const tree::Options options{.classes = 3, .categories = {0, 0, 0, 6}, .max_depth = 4};
  Context context({"cpu", 1});
  const auto source =
      with_column(std::make_shared<TableSource>(Table{sample.matrix(), {}, {}}), ColumnArray::of_labels(sample.labels));
  const auto scattered = scatter(context, *source, tree::fit_workload, 3);
  expect_same_tree(tree::fit(sample.matrix(), sample.labels, options, {"cpu", 4}),
                   tree::grow(*scattered, options, {.most_gathered_rows = 0}));
}

TEST_P(Trees, LearnDistinctRowsByHeart) {
  const Sample<float> sample(500, 3);
  const tree::Model model = tree::fit(sample.matrix(), sample.labels, {.classes = 3}, config());
  Data data(sample.matrix(), config());
  EXPECT_TRUE(tree::predict(model, data) == sample.labels);
  std::vector<Index> arrived(model.rows.size());
  for (const std::int32_t leaf : tree::leaves(model, data)) ++arrived[leaf];
  for (std::size_t node = 0; node < arrived.size(); ++node) {
    EXPECT_EQ(arrived[node], model.columns[node] < 0 ? model.rows[node] : 0);
  }
}

TEST(Tree, RefusesBadLabelsOptionsAndModels) {
  const Sample<float> sample(50, 3);
  const auto fit = [&](const tree::Options& options) { return tree::fit(sample.matrix(), sample.labels, options); };
  EXPECT_TRUE(throws<InputError>([&] { fit({.classes = 2}); }, "has the label 2"));
  EXPECT_TRUE(throws<InputError>([&] { fit({.classes = 3, .max_depth = 0}); }, "max_depth must be at least 1"));
  tree::Model model = fit({.classes = 3});
  model.right.front() = 0;
  Data data(sample.matrix());
  EXPECT_TRUE(throws<InputError>([&] { tree::predict(model, data); }, "do not make a tree"));
}

/// Returns the lowest cost of the splits whose left side has at least `least` of each class, and up to three more.
double least_cost_within(const tree::SplitEvaluator& evaluator, const tree::Totals& least, const tree::Totals& most) {
  const tree::Totals zeros(4);
  double lowest = tree::impossible;
  for (int choice = 0; choice < 64; ++choice) {
    tree::Totals left(4);
    for (int lane = 0; lane < 3; ++lane) left[lane] = std::min(least[lane] + (choice >> 2 * lane & 3), most[lane]);
    left.back() = tree::weight_of(left);
    lowest = std::min(lowest, evaluator.cost(left.data(), zeros.data()));
  }
  return lowest;
}

TEST(Tree, NoSplitCostsLessThanItsBound) {
  std::mt19937_64 random(0);
  for (int trial = 0; trial < 2000; ++trial) {
    std::array<tree::Totals, 3> sums;  // These are the totals before the range, after it, and of the node.
    sums.fill(tree::Totals(4));
    for (int lane = 0; lane < 3; ++lane) {
      sums[0][lane] = static_cast<Index>(random() % 9);
      sums[1][lane] = sums[0][lane] + static_cast<Index>(lane == 0 ? 2 + random() % 2 : random() % 4);
      sums[2][lane] = std::max<Index>(sums[1][lane] + static_cast<Index>(random() % 9), 1);
    }
    for (tree::Totals& totals : sums) totals.back() = tree::weight_of(totals);
    const tree::SplitEvaluator evaluator({trial % 2 == 0 ? tree::Criterion::gini : tree::Criterion::entropy}, sums[2]);
    const tree::Totals zeros(4);
    ASSERT_LE(evaluator.bound(sums[0].data(), sums[1].data(), zeros.data()),
              least_cost_within(evaluator, sums[0], sums[1]));
  }
}

}  // namespace
}  // namespace orefold::testing
