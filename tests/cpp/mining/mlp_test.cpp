#include "orefold/mlp.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/shuffle.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

/// Test rows of three columns. The target is the product of the first two.
template <class T>
struct Products {
  std::vector<T> values;
  std::vector<double> targets;
  std::vector<Label> labels;

  explicit Products(Index rows) {
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < 3; ++column) values.push_back(2 * RandomStream{}.uniform(3 * row + column) - 1);
      targets.push_back(values[3 * row] * values[3 * row + 1]);
      labels.push_back(targets.back() > 0 ? 1 + (values.back() > 0 ? 1 : 0) : 0);
    }
  }

  Matrix matrix() const { return row_major(values.data(), std::ssize(labels), 3); }
};

using Networks = OnDevice;
OREFOLD_ON_EACH_DEVICE(Networks);

TEST_P(Networks, LearnClassesByBatchesAndResume) {
  const Products<float> rows(330);
  Data data(rows.matrix(), config());
  const mlp::Model fresh{{.answers = 3, .hidden_layer_sizes = {40, 9}}};
  const auto train = [&](const mlp::Model& model, Index epochs) {
    return mlp::train(model, data, {rows.labels}, {.max_iter = epochs, .batch_size = 100, .learning_rate_init = 0.03});
  };
  const mlp::Model begun = train(fresh, 5);
  const auto before = std::pair{begun.parameters.doubles(), begun.history.moments.doubles()};
  const mlp::Model model = train(begun, 7);
  EXPECT_TRUE(model.parameters.doubles() == train(fresh, 12).parameters.doubles());
  EXPECT_TRUE((before == std::pair{begun.parameters.doubles(), begun.history.moments.doubles()}));
  const std::vector<double> probabilities = mlp::predict(model, data);
  double total = 0;
  for (Index row = 0; const Label label : rows.labels) total += probabilities[3 * row++ + label];
  EXPECT_GT(total / 330, 0.8);
}

TEST_P(Networks, LearnTargetsByPasses) {
  const Products<double> rows(70);
  Data data(rows.matrix(), config());
  const mlp::Model model = mlp::train({{mlp::Loss::squared_error, 1, {20}}}, data, {.values = rows.targets},
                                      {.solver = mlp::Solver::lbfgs, .max_iter = 40});
  for (Index row = 0; const double value : mlp::predict(model, data)) EXPECT_NEAR(value, rows.targets[row++], 0.15);
}

TEST(Network, RefusesBadTargetsAndModels) {
  const Products<float> rows(20);
  Data data(rows.matrix());
  EXPECT_TRUE(throws<InputError>([&] { mlp::train({}, data, {rows.labels}); }, "has the label 2"));
  EXPECT_TRUE(throws<InputError>([&] { mlp::train({{mlp::Loss::poisson, 1}}, data, {.values = rows.targets}); },
                                 "has the target -"));
  EXPECT_TRUE(throws<InputError>([&] { mlp::train({{mlp::Loss::squared_error, 2}}, data, {.values = rows.targets}); },
                                 "targets for 10 rows"));
  mlp::Model model = mlp::train({{.answers = 3}}, data, {rows.labels}, {.max_iter = 1});
  model.parameters = mlp::Numbers(std::vector<float>(model.parameters.size() - 1));
  EXPECT_TRUE(throws<InputError>([&] { mlp::predict(model, data); }, "fit its layers"));
}

TEST(RowOrder, HasEveryRowOnceAndPartsNeighbours) {
  for (const Index rows : {1, 2, 7, 64, 1000, 4099}) {
    const Index pieces = rows >> 2;
    const RowOrder order{
        2, pieces, Shuffle::of(pieces, {1}), 0, pieces, Shuffle::of(pieces, {2}), 0, Shuffle::of(rows, {3})};
    std::vector<Index> seen(rows);
    Index neighbours = 0;
    for (Index number = 0; number < rows; ++number) {
      ++seen.at(order(number));
      neighbours += number > 0 && std::abs(order(number) - order(number - 1)) == 1 ? 1 : 0;
    }
    EXPECT_EQ(std::ranges::count(seen, 1), rows);
    EXPECT_LT(neighbours, 10);
  }
}

}  // namespace
}  // namespace orefold::testing
