#include "orefold/neighbors.hpp"

#include <algorithm>
#include <cmath>

#include "data/table_source.hpp"
#include "engine/open_dataset.hpp"
#include "kernels/distance.hpp"
#include "mining/neighbors/driver.hpp"
#include "support.hpp"
#include "testing/scattered_dataset.hpp"

namespace orefold::testing {
namespace {

struct Problem {
  Index references;
  Index queries;
  Index columns;
  Index k;
};

template <class T>
neighbors::Found sort_everything(const std::vector<T>& values, const Problem& problem) {
  neighbors::Found found;
  std::vector<KeyedRow> all(problem.references);
  for (Index query = 0; query < problem.queries; ++query) {
    const T* asked = &values[(problem.references + query) * problem.columns];
    for (Index row = 0; row < problem.references; ++row) {
      all[row] = {squared_distance(asked, &values[row * problem.columns], problem.columns), row};
    }
    std::partial_sort(all.begin(), all.begin() + problem.k, all.end());
    for (const KeyedRow& entry : std::span(all).first(problem.k)) {
      found.distances.push_back(std::sqrt(entry.key));
      found.rows.push_back(entry.row);
    }
  }
  return found;
}

/// The references come first in `values`, and then the queries.
template <class T>
void expect_brute_forces_answer(const std::vector<T>& values, const Problem& problem, const Config& config) {
  SCOPED_TRACE(::testing::Message() << problem.columns << " columns of " << sizeof(T) << " bytes, k=" << problem.k);
  const Matrix references = row_major(values.data(), problem.references, problem.columns);
  const Matrix queries = row_major(&values[problem.references * problem.columns], problem.queries, problem.columns);
  const neighbors::Found found = neighbors::search(references, queries, {problem.k}, config);
  const neighbors::Found expected = sort_everything(values, problem);
  EXPECT_TRUE(found.rows == expected.rows);
  EXPECT_TRUE(found.distances == expected.distances);
}

template <class T>
std::vector<T> values_for(const Problem& problem) {
  return blobs<T>(problem.references + problem.queries, problem.columns);
}

using Neighbors = OnDevice;
OREFOLD_ON_EACH_DEVICE(Neighbors);

TEST_P(Neighbors, AreThoseOfBruteForce) {
  for (const Problem& problem : std::vector<Problem>{{1, 1, 1, 1},
                                                     {17000, 20, 2, 9},
                                                     {100, 2050, 17, 3},
                                                     {2500, 2, 30, 1100},
                                                     {13000, 2, 18, 4200},
                                                     {2400, 131, 100, 12}}) {
    expect_brute_forces_answer(values_for<float>(problem), problem, config());
  }
  expect_brute_forces_answer(values_for<double>({700, 9, 33, 4}), {700, 9, 33, 4}, config());
}

TEST_P(Neighbors, AreFoundWhereTheFilterDecidesLittle) {
  for (const Problem& problem : std::vector<Problem>{{1300, 70, 26, 1}, {1300, 9, 26, 20}}) {
    std::vector<float> values = values_for<float>(problem);
    for (Index row = 0; row * problem.columns < std::ssize(values); ++row) {
      values[row * problem.columns] = row % 3 == 0 ? 0 : (row % 3 == 1 ? 1e6F : -1e6F);
    }
    expect_brute_forces_answer(values, problem, config());
    expect_brute_forces_answer(std::vector<double>(values.size(), 1.5), problem, config());
  }
}

TEST_P(Neighbors, VoteAlikeOnAnyShards) {
  const Problem problem{2000, 30, 24, 7};
  const std::vector<float> values = values_for<float>(problem);
  std::vector<Label> classes(problem.references);
  for (Index row = 0; row < problem.references; ++row) classes[row] = static_cast<Label>(row % 2);
  const neighbors::Found nearest = sort_everything(values, problem);
  std::vector<Label> expected;
  for (auto first = nearest.rows.begin(); first != nearest.rows.end(); first += problem.k) {
    expected.push_back(std::count_if(first, first + problem.k, [](Index row) { return row % 2 == 1; }) > 3 ? 1 : 0);
  }
  Context context(config());
  const Table table{row_major(values.data(), problem.references, problem.columns), {}, {}};
  const Matrix queries = row_major(&values[problem.references * problem.columns], problem.queries, problem.columns);
  const neighbors::ResultSpec spec{neighbors::ResultKind::winner, problem.k, {}, false, false, 2, classes.data()};
  for (const auto& data : {open_dataset(context, table, {}), scatter(context, table, {}, 1)}) {
    std::vector<Label> winners(problem.queries);
    ArraySink sink(context, winners.data(), host, sizeof(Label));
    neighbors::run_search(*data, neighbors::ReferenceIndex(*data), {spec, {queries}, 100, nullptr, &sink});
    EXPECT_EQ(winners, expected);
  }
}

TEST_P(Neighbors, WithinARadiusIncludeItsBoundary) {
  const std::vector<float> values{0, 0, 2, 1, 1, 1, 9, 9, 50, 50};
  Data data(row_major(values.data(), 4, 2), config());
  const neighbors::Found found =
      neighbors::search_within(data, row_major(&values[4], 3, 2), 2, {.metric = Metric::manhattan});
  EXPECT_EQ(found.starts, (std::vector<Index>{0, 3, 4, 4}));
  EXPECT_EQ(found.rows, (std::vector<Index>{2, 1, 0, 3}));
  EXPECT_EQ(found.distances, (std::vector<double>{0, 1, 2, 0}));
}

TEST_P(Neighbors, CosineIgnoresLengthAndZerosAreAtRightAngles) {
  const std::vector<float> values{0, 0, -2, 0, 5, 0};
  const neighbors::Found found =
      neighbors::search(row_major(values.data(), 3, 2), row_major(&values[4], 1, 2), {3, Metric::cosine}, config());
  EXPECT_EQ(found.rows, (std::vector<Index>{2, 0, 1}));
  EXPECT_EQ(found.distances, (std::vector<double>{0, 1, 2}));
}

TEST_P(Neighbors, BadInputIsAnInputError) {
  const std::vector<double> values{1, 2, 3, std::nan("")};
  const Matrix three = row_major(values.data(), 3, 1);
  const auto search = [&](const Matrix& queries, Index k) {
    return [=] { neighbors::search(three, queries, {k}, config()); };
  };
  EXPECT_TRUE(throws<InputError>(search(three, 4), "from 1 to 3, not 4"));
  EXPECT_TRUE(throws<InputError>(search(three, -1), "from 1 to 3, not -1"));
  EXPECT_TRUE(throws<InputError>(search(row_major(values.data(), 1, 2), 1), "2 columns"));
  EXPECT_TRUE(throws<InputError>(search(row_major(values.data(), 4, 1), 1), "missing value"));
}

}  // namespace
}  // namespace orefold::testing
