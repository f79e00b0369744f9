#include <array>
#include <cmath>
#include <thread>

#include "data/entry_source.hpp"
#include "data/zipped_source.hpp"
#include "engine/open_dataset.hpp"
#include "engine/statistics/class_sums.hpp"
#include "engine/statistics/features.hpp"
#include "engine/statistics/label_codes.hpp"
#include "kernels/keyed/vectors.hpp"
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
    const std::vector<Moments> moments = column_moments(*data, validate_input(*data), false);
    EXPECT_EQ((std::array{moments[0].mean, moments[1].mean}), (std::array{1e10 + 2, 0.1}));
    EXPECT_EQ((std::array{moments[0].variance, moments[1].variance}), (std::array{8.0 / 3, 0.0}));
  }
}

TEST_P(Engine, GatherGivesEncodedRowsAndWeightsInTheOrderAskedFor) {
  const std::array<std::int16_t, 6> column_major{1, 2, 3, 10, 20, 30};
  const std::array<double, 3> weights{0.5, 1.5, 2.5};
  const Table table{{column_major.data(), Scalar::int16, 3, 2, 1, 3}, weights, {}};
  Context context(config());
  for (const auto& data : {open_dataset(context, table, {}), scatter(context, table, {}, 1)}) {
    apply_features(*data, 2, {.mean = {1, 0}, .scale = {2, 10}}, false);
    const GatheredRows gathered = data->gather(std::array<Index, 2>{2, 0});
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
  const ValueRange value_range = validate_input(*data);
  const auto pass_from = [&](Index row) {
    return kmeans::LloydPass{{data->gather(std::array{row, row + 1, row + 2}).rows, value_range}};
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

TEST_P(Engine, IntegerLabelsGetCodesInTheirOrder) {
  const std::vector<std::int16_t> labels{40, -3, 40, 7, -3};
  Context context(config());
  const Place place = GetParam() == "cuda" ? 0 : host;
  const auto vectors = place == host ? keyed::cpu_vectors(context) : keyed::cuda_vectors(context, place);
  const Buffer placed = context.budget(place).allocate(10, "labels");
  vectors->copy(placed.data(), labels.data(), 10);
  const LabelCodes found = code_labels(context, {placed.data(), Scalar::int16, 5, 1, 1, 1, place}).value();
  std::vector<Label> codes(5);
  vectors->copy(codes.data(), found.codes.data(), 20);
  EXPECT_EQ(found.classes, (std::vector<Index>{-3, 7, 40}));
  EXPECT_EQ(codes, (std::vector<Label>{2, 0, 2, 1, 0}));
}

TEST_P(Engine, SparseRowsAreSummedByClass) {
  const std::vector<Index> starts{0, 2, 2, 3};
  const std::vector<std::int32_t> columns{0, 2, 2};
  const std::vector<float> values{1, 0.5, 4};
  const std::vector<Label> labels{1, 0, 1};
  const EntryArrays arrays{3, StoredArray(starts.data()), StoredArray(columns.data()), row_major(values.data(), 3, 1)};
  const auto source = with_column(open_sparse(arrays, 3, nullptr), ColumnArray::of_labels(labels));
  Context context(config());
  const auto data = open_dataset(context, source, {});
  EXPECT_EQ(class_totals(*data, validate_input(*data), 2), (std::vector<double>{0, 0, 0, 1, 1, 0, 4.5, 2}));
}

}  // namespace
}  // namespace orefold::testing
