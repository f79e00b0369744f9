#include "orefold/kmeans.hpp"

#include <cmath>
#include <limits>

#include "engine/open_dataset.hpp"
#include "mining/kmeans/driver.hpp"
#include "support.hpp"
#include "testing/scattered_dataset.hpp"

namespace orefold::testing {
namespace {

struct Shape {
  Index rows;
  Index columns;
  int clusters;
};

/// There is a shape for each CPU search and each GPU kernel, with centres that do and do not fit in its shared memory.
const std::vector<Shape> shapes{{1, 1, 1},      {17000, 2, 70}, {1500, 3, 1100}, {1000, 7, 9},
                                {700, 16, 250}, {3001, 32, 23}, {500, 37, 5},    {600, 70, 300}};

template <class T>
std::vector<Label> brute_force_labels(const std::vector<T>& values, const kmeans::Model& model) {
  const Index columns = model.columns;
  std::vector<Label> labels(values.size() / columns);
  for (Index row = 0; row < std::ssize(labels); ++row) {
    double least = std::numeric_limits<double>::infinity();
    for (Label centre = 0; centre * columns < std::ssize(model.centres); ++centre) {
      double distance = 0;
      for (Index column = 0; column < columns; ++column) {
        const double difference = values[row * columns + column] - model.centres[centre * columns + column];
        distance += difference * difference;
      }
      if (distance < least) labels[row] = centre;
      least = std::min(least, distance);
    }
  }
  return labels;
}

template <class T>
std::vector<double> means_of(const std::vector<T>& values, const std::vector<Label>& labels, const Shape& shape) {
  std::vector<double> sums(shape.clusters * shape.columns);
  std::vector<double> counts(shape.clusters);
  for (const Label label : labels) ++counts[label];
  for (Index index = 0; index < std::ssize(values); ++index) {
    const Label label = labels[index / shape.columns];
    sums[label * shape.columns + index % shape.columns] += values[index] / counts[label];
  }
  return sums;
}

template <class T>
void expect_lloyds_steps(const Shape& shape, const Config& config) {
  SCOPED_TRACE(::testing::Message() << shape.columns << " columns of " << sizeof(T) << " bytes");
  const auto values = blobs<T>(shape.rows, shape.columns);
  const Matrix rows = row_major(values.data(), shape.rows, shape.columns);
  kmeans::Options options;
  options.clusters = shape.clusters;
  options.start.assign(values.begin(), values.begin() + shape.clusters * shape.columns);
  options.tolerance = 0;
  options.max_iterations = 2;
  const kmeans::Model before = kmeans::fit(rows, options, config).model;
  const std::vector<Label> labels = brute_force_labels(values, before);
  EXPECT_EQ(kmeans::predict(before, rows, config), labels);

  options.max_iterations = 3;
  const std::vector<double> after = kmeans::fit(rows, options, config).model.centres;
  const std::vector<double> means = means_of(values, labels, shape);
  for (std::size_t index = 0; index < means.size(); ++index) ASSERT_NEAR(after[index], means[index], 1e-6);
}

void expect_same(const kmeans::Fit& first, const kmeans::Fit& second) {
  EXPECT_EQ(first.model.centres, second.model.centres);
  EXPECT_EQ(first.cluster_sizes, second.cluster_sizes);
  EXPECT_EQ(first.cluster_inertia, second.cluster_inertia);
  EXPECT_EQ(first.iterations, second.iterations);
}

using KMeans = OnDevice;
OREFOLD_ON_EACH_DEVICE(KMeans);

TEST_P(KMeans, EachIterationIsLloydsStep) {
  for (const Shape& shape : shapes) {
    expect_lloyds_steps<float>(shape, config());
    expect_lloyds_steps<double>(shape, config());
  }
}

TEST_P(KMeans, ThreadsShardsAndDevicesGiveTheSameBits) {
  for (const Shape& shape : shapes) {
    SCOPED_TRACE(shape.columns);
    const auto values = blobs<float>(shape.rows, shape.columns);
    std::vector<double> weights(shape.columns % 2 == 0 ? 0 : shape.rows);
    for (Index row = 0; row < std::ssize(weights); ++row) weights[row] = 0.7 * static_cast<double>((row + 1) % 4);
    const Table table{row_major(values.data(), shape.rows, shape.columns), weights, {}};
    kmeans::Options options;
    options.clusters = std::min(shape.clusters, 130);
    options.max_iterations = 5;
    options.features.standardize = shape.columns == 7 || shape.columns == 16;
    options.metric = shape.columns == 16 ? Metric::cosine : Metric::euclidean;

    const kmeans::Fit expected = kmeans::fit(table.values, options, {"cpu", 1, 0, {}}, weights);
    expect_same(kmeans::fit(table.values, options, config(7), weights), expected);
    Context context(config(2));
    expect_same(kmeans::fit(*scatter(context, table, kmeans::workload_of(options), shape.rows), options, nullptr),
                expected);
  }
}

TEST_P(KMeans, EmptyClustersTakeTheFarthestRows) {
  std::vector<float> values(40000);
  values[123] = 50;
  values[39999] = -70;
  kmeans::Options options;
  options.clusters = 3;
  options.start = {0, 1000, 1000};
  const kmeans::Fit fit = kmeans::fit(row_major(values.data(), 40000, 1), options, config());
  EXPECT_EQ(fit.model.centres, (std::vector<double>{0, -70, 50}));
  EXPECT_EQ(fit.inertia, 0);
}

TEST_P(KMeans, ScoresAndDistancesAreToTheModelsCentres) {
  const std::vector<float> values{3, 4, 6, 9};
  kmeans::Model model;
  model.columns = 2;
  model.centres = {0, 0, 6, 4};
  Context context(config());
  const auto data = open_dataset(context, {row_major(values.data(), 2, 2), {}, {}}, {});
  std::vector<double> scores(2);
  ArraySink score_sink(context, scores.data(), host, sizeof(double));
  kmeans::score_rows(*data, model, score_sink);
  EXPECT_EQ(scores, (std::vector<double>{-9, -25}));
  std::vector<float> distances(4);
  ArraySink distance_sink(context, distances.data(), host, 2 * sizeof(float));
  kmeans::transform(*data, model, distance_sink);
  EXPECT_EQ(distances, (std::vector<float>{5, 3, std::sqrt(117.0F), 5}));
}

TEST_P(KMeans, BadInputIsAnInputError) {
  const std::vector<double> values{1, 2, std::nan(""), 4};
  kmeans::Options options;
  options.clusters = 2;
  EXPECT_THROW(kmeans::fit(row_major(values.data(), 4, 1), options, config()), InputError);
  EXPECT_THROW(kmeans::fit(row_major(values.data(), 1, 2), options, config()), InputError);
  EXPECT_THROW(kmeans::fit(row_major(values.data(), 2, 1), options, config(), values), InputError);
  EXPECT_THROW(kmeans::predict({}, row_major(values.data(), 2, 1), config()), InputError);
}

}  // namespace
}  // namespace orefold::testing
