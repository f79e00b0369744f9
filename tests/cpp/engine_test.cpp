#include <array>
#include <cmath>
#include <thread>

#include "engine/features.hpp"
#include "engine/moments.hpp"
#include "mining/kmeans/passes.hpp"
#include "support.hpp"
#include "testing/scattered_dataset.hpp"

namespace orefold::testing {
namespace {

using Engine = OnDevice;
OREFOLD_ON_EACH_DEVICE(Engine);

TEST_P(Engine, MomentsSurviveALargeMeanOnAnySharding) {
  std::vector<double> values;
  for (int row = 0; row < 3000; ++row) values.insert(values.end(), {1e10 + 2 * (row % 3), 0.1});
  const Table table{row_major(values.data(), 3000, 2), {}, {}};
  Context context(config());
  for (const auto& data : {open_dataset(context, table, {}), scatter(context, table, {}, 1)}) {
    const Moments moments = column_moments(*data, survey(*data), false);
    EXPECT_EQ(moments.mean, (std::vector<double>{1e10 + 2, 0.1}));
    EXPECT_EQ(moments.variance, (std::vector<double>{8.0 / 3, 0}));
  }
}

TEST_P(Engine, GatherGivesEncodedRowsAndWeightsInTheOrderAskedFor) {
  const std::array<std::int16_t, 6> column_major{1, 2, 3, 10, 20, 30};
  const std::array<double, 3> weights{0.5, 1.5, 2.5};
  const Table table{{column_major.data(), Scalar::int16, 3, 2, 1, 3}, weights, {}};
  Context context(config());
  for (const auto& data : {open_dataset(context, table, {}), scatter(context, table, {}, 1)}) {
    apply_features(*data, {{1, 0}, {2, 10}, false});
    const Gathered gathered = data->gather(std::array<Index, 2>{2, 0});
    EXPECT_EQ(gathered.rows.values, (std::vector<double>{1, 3, 0, 1}));
    EXPECT_EQ(gathered.weights, (std::vector<double>{2.5, 0.5}));
  }
}

TEST_P(Engine, ACancelledPassLeavesNoHalfWrittenCache) {
  constexpr Index rows = 30000;
  const auto values = blobs<float>(rows, 9);
  int reports_left = -1;
  Config cancelling = config();
  cancelling.on_progress = [&](const Progress& /*progress*/) {
    if (reports_left-- == 0) throw std::domain_error("cancelled");
  };
  Context context(cancelling);
  const auto data = open_dataset(context, {row_major(values.data(), rows, 9), {}, {}}, {});
  const Extent extent = survey(*data);
  const auto pass_from = [&](Index row) {
    return kmeans::LloydPass{{data->gather(std::array{row, row + 1, row + 2}).rows, extent}};
  };
  const auto first_mean = [&](const kmeans::LloydPass& pass) {
    std::vector<double> mean(9);
    data->fold(pass).get<SumGroup>().totals().mean_row(0, mean);
    return mean;
  };
  const std::vector<double> expected = first_mean(pass_from(0));
  // The caller polls between its own blocks, so a pass ends uncancelled if the helpers take them all.
  bool cancelled = false;
  for (int attempt = 0; attempt < 50 && !cancelled; ++attempt) {
    std::this_thread::sleep_for(std::chrono::milliseconds(60));
    reports_left = 0;
    try {
      data->fold(pass_from(100));
    } catch (const std::domain_error&) {
      cancelled = true;
    }
  }
  EXPECT_TRUE(cancelled);
  EXPECT_EQ(first_mean(pass_from(0)), expected);
}

TEST(Placement, SmallJobsStayOnTheCpu) {
  const std::array<float, 4> values{};
  Context context(Config{});
  TableSource source({row_major(values.data(), 2, 2), {}, {}});
  EXPECT_EQ(choose_place(context, source, {300, 1000}), host);
}

}  // namespace
}  // namespace orefold::testing
