#include "orefold/cube.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "mock_stream.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

using cube::Array;
using ResultRow = std::vector<cube::Result::Value>;
using Integers = std::vector<std::int64_t>;

template <class T>
Array array_of(const char* name, const std::vector<T>& values) {
  return Array::of(name, values.data(), std::ssize(values));
}

std::vector<ResultRow> rows_of(const cube::Result& result) {
  std::vector<ResultRow> rows(result.rows());
  for (Index row = 0; row < result.rows(); ++row) {
    for (Index column = 0; column < std::ssize(result.names()); ++column) rows[row].push_back(result.at(row, column));
  }
  return rows;
}

struct Sales {
  explicit Sales(Index count, unsigned seed = 0) {
    std::mt19937 random(seed);
    for (Index row = 0; row < count; ++row) {
      shop.push_back(static_cast<int>(random() % 40));
      item.push_back(static_cast<Index>(random() % 3000) * 1'000'003);
      price.push_back(static_cast<double>(random() % 8000) / 8);
    }
  }

  cube::Rows rows() const {
    return std::vector{array_of("shop", shop), array_of("item", item), array_of("price", price)};
  }

  static inline const cube::Options options{{"shop", "item"}, {"price"}};

  std::vector<int> shop;
  Integers item;
  std::vector<double> price;  // These are eighths, which add up without rounding.
};

/// Computes the rows that `query` should give.
class ShopTotals {
 public:
  static constexpr auto query =
      "SELECT shop, count(*), sum(price) FROM facts WHERE item % 2 = 0 GROUP BY shop ORDER BY 1";

  void add(const Sales& sales) {
    for (std::size_t row = 0; row < sales.shop.size(); ++row) {
      if (sales.item[row] % 2 != 0) continue;
      ++totals[sales.shop[row]].first;
      totals[sales.shop[row]].second += sales.price[row];
    }
  }

  std::vector<ResultRow> rows() const {
    std::vector<ResultRow> all;
    all.reserve(totals.size());
    for (const auto& [shop, total] : totals) all.push_back({shop, total.first, total.second});
    return all;
  }

  std::map<Index, std::pair<Index, double>> totals;
};

class Cubes : public OnDevice {
 protected:
  void TearDown() override { std::filesystem::remove_all(folder); }

  const std::filesystem::path folder = ::testing::TempDir() + "orefold-cube-" + std::to_string(getpid());
};

OREFOLD_ON_EACH_DEVICE(Cubes);

TEST_P(Cubes, HoldTheLecturesCells) {
  const Integers years{2008, 2008, 2008, 2008, 2009, 2009, 2009, 2009};
  const Integers days{10, 12, 12, 15, 15, 17, 19, 19};
  const Integers measures{23, 5, 43, 8, 90, 21, 3, 3};
  const std::vector arrays{array_of("d0", years), array_of("d1", days), array_of("m0", measures)};
  const Cube cube = Cube::build(arrays, {{"d0", "d1"}, {"m0"}}, config());
  const auto cells = cube.sql("SELECT (d0 - 2008) * 10 + d1 - 10 AS h, sum(m0) FROM facts GROUP BY d0, d1", config());
  EXPECT_EQ(rows_of(cells), (std::vector<ResultRow>{{0, 23}, {2, 48}, {5, 8}, {15, 90}, {17, 21}, {19, 6}}));
  EXPECT_EQ(cube.info().cells, 6);
}

TEST_P(Cubes, GiveQuantilesAndPairs) {
  Sales sales(100'001);
  const Cube cube =
      Cube::build(sales.rows(), {{"shop"}, {"median(item)", "approx_quantile(price)", "corr(price, item)"}}, config());
  const auto found = cube.sql(
      "SELECT quantile_disc(item, 0.5), approx_quantile(price, 0.5), regr_count(price, item) FROM facts", config());
  std::ranges::sort(sales.item);
  std::ranges::sort(sales.price);
  EXPECT_EQ(found.at(0, 0), cube::Result::Value(sales.item[50'000]));
  EXPECT_NEAR(std::get<double>(found.at(0, 1)), sales.price[50'000], sales.price[50'000] / 100);
  EXPECT_EQ(found.at(0, 2), cube::Result::Value(Index{100'001}));
}

TEST_P(Cubes, AppendMergeDropAndReopen) {
  cube::Options options = Sales::options;
  options.path = folder;
  Cube cube = Cube::build(Sales(0).rows(), options, config());
  ShopTotals expected;
  for (unsigned batch = 0; batch < 10; ++batch) {
    const Sales sales(3000, batch);
    EXPECT_TRUE(cube.append(sales.rows(), std::to_string(batch), config()));
    expected.add(sales);
  }
  EXPECT_FALSE(cube.append(Sales(5).rows(), "3", config()));
  EXPECT_EQ(cube.info().segments, 3);
  EXPECT_EQ(rows_of(cube.sql(ShopTotals::query, config())), expected.rows());

  EXPECT_EQ(cube.drop("shop = 7 AND item % 2 = 0", config()), expected.totals[7].first);
  expected.totals.erase(7);
  cube.compact(config());
  EXPECT_EQ(rows_of(Cube::open(folder).sql(ShopTotals::query, config())), expected.rows());
  EXPECT_NE(cube.explain("SELECT count(*) FROM facts GROUP BY shop").find("the roll-up"), std::string::npos);
}

TEST_P(Cubes, BuildFromAStreamWithNullsWithinALimit) {
  const Sales sales(100'000);
  const std::vector<std::uint8_t> every_other(sales.price.size() / 8, 0x55);
  MockStream stream({{"i", sales.shop.data()}, {"l", sales.item.data()}, {"g", sales.price.data(), every_other.data()}},
                    std::ssize(sales.shop));
  Config settings = config();
  settings.memory_limit = 1'000'000;
  const Cube cube = Cube::build(stream.open(), {{"i"}, {"g", "stddev(g)", "count(distinct l)"}}, settings);
  EXPECT_EQ(stream.unreleased, 0);
  double sum = 0;
  for (std::size_t row = 0; row < sales.price.size(); row += 2) sum += sales.price[row];
  const auto totals = cube.sql("SELECT count(*), count(g), sum(g), count(DISTINCT l) FROM facts", settings);
  EXPECT_EQ(rows_of(totals), (std::vector<ResultRow>{{100'000, 50'000, sum, 3000}}));
}

TEST_P(Cubes, KeepNothingOfAFailedOrCancelledAppend) {
  const Sales sales(5000);
  MockStream stream({{"i", sales.shop.data()}}, 5000);
  Cube cube = Cube::build(std::vector{array_of("i", sales.shop)}, {.dimensions = {"i"}, .path = folder}, config());
  stream.before_batch = [&] { return stream.served < 3000; };
  EXPECT_TRUE(throws<Error>([&] { cube.append(stream.open(), "batch", config()); }, "the tape tore"));
  Config cancelling = config();
  cancelling.on_progress = [](const auto& /*progress*/) { throw std::runtime_error("stop"); };
  const cube::Rows rows = std::vector{array_of("i", sales.shop)};
  EXPECT_TRUE(throws<std::runtime_error>([&] { cube.append(rows, "batch", cancelling); }, "stop"));
  EXPECT_EQ(stream.unreleased, 0);
  EXPECT_EQ(Cube::open(folder).info().rows, 5000);
  EXPECT_TRUE(cube.append(rows, "batch", config()));
}

TEST_P(Cubes, ShowThreadsWholeBatchesAlone) {
  const Sales sales(500);
  Cube cube = Cube::build(sales.rows(), Sales::options, config());
  std::atomic<int> writers = 2;
  const auto write = [&] {
    for (int batch = 0; batch < 6; ++batch) cube.append(sales.rows(), {}, config());
    --writers;
  };
  const std::jthread one(write);
  const std::jthread other(write);
  Index rows = 0;
  for (bool is_last = false; !is_last;) {
    is_last = writers == 0;
    const Index now = std::get<std::int64_t>(cube.sql("SELECT count(*) FROM facts", config()).at(0, 0));
    EXPECT_TRUE(now >= rows && now % 500 == 0) << now;
    rows = now;
  }
  EXPECT_EQ(rows, 13 * 500);
}

TEST(CubeResults, OutliveTheirCubeAsArrow) {
  const Integers keys{5, 3, 5};
  ArrowArrayStream stream;
  Cube::build(std::vector{array_of("k", keys)}, {{"k"}}).sql("SELECT k FROM facts GROUP BY k").to_arrow(&stream);
  ArrowArray batch;
  ASSERT_EQ(stream.get_next(&stream, &batch), 0);
  stream.release(&stream);
  const auto* values = static_cast<const std::int64_t*>(batch.children[0]->buffers[1]);
  EXPECT_EQ(Integers(values, values + batch.length), (Integers{3, 5}));
  batch.release(&batch);
}

TEST(CubeErrors, NameTheCause) {
  const Integers three{1, 2, 3};
  const Integers two{1, 2};
  const std::vector arrays{array_of("a", three), array_of("b", two)};
  EXPECT_TRUE(throws<InputError>([&] { Cube::build(arrays, {{"a", "b"}}); }, "'b' has a length of 2"));
  EXPECT_TRUE(
      throws<InputError>([&] { Cube::build(arrays, {{"a"}}).sql("SELECT 1 FROM facts").at(9, 0); }, "GROUP BY"));
  const auto result = Cube::build(arrays, {{"a"}}).sql("SELECT count(*) FROM facts");
  EXPECT_TRUE(throws<InputError>([&] { result.at(1, 0); }, "outside"));
}

}  // namespace
}  // namespace orefold::testing
