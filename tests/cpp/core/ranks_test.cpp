// Tests the exchanges between ranks, and the public calls over them.

#include "core/ranks.hpp"

#include <numeric>

#include "core/context.hpp"
#include "core/together.hpp"
#include "orefold/cube.hpp"
#include "orefold/itemsets.hpp"
#include "orefold/kmeans.hpp"
#include "orefold/neighbors.hpp"
#include "orefold/reduce.hpp"
#include "orefold/tree.hpp"
#include "support.hpp"
#include "thread_ranks.hpp"

namespace orefold {
namespace {

using testing::throws;

class OnRanks : public testing::OnDevice {
 protected:
  static constexpr Index rows = 700;
  static constexpr Index columns = 3;
  static constexpr std::array<Index, 6> starts{0, 0, 400, 401, rows, rows};

  /// Calls `work(rank, config)` on five ranks, of which every other one keeps to the CPU.
  static void on_five(const std::function<void(int, const Config&)>& work) {
    testing::on_ranks(5, [&](int rank, std::shared_ptr<Ranks> ranks) {
      Config own = config(1 + rank % 3);
      if (rank == 2 || rank == 3) own.device = "cpu";
      own.ranks = std::move(ranks);
      work(rank, own);
    });
  }

  template <class T>
  static std::vector<T> share_of(const std::vector<T>& all, int rank) {
    const Index width = std::ssize(all) / rows;
    return {all.begin() + starts.at(rank) * width, all.begin() + starts.at(rank + 1) * width};
  }

  Matrix rows_of(int rank) const {
    return row_major(values.data() + starts.at(rank) * columns, starts.at(rank + 1) - starts.at(rank), columns);
  }

  std::vector<double> values = testing::blobs<double>(rows, columns);
  Matrix whole = row_major(values.data(), rows, columns);
};

TEST_P(OnRanks, KMeansAndNeighborsGiveTheBitsOfOneProcess) {
  const kmeans::Options options{.clusters = 6, .max_iterations = 3};
  const kmeans::Fit expected = kmeans::fit(whole, options);
  const std::vector<Label> labels = kmeans::predict(expected.model, whole);
  const neighbors::Found nearest = neighbors::search(whole, whole, {.k = 3, .metric = Metric::cosine});
  on_five([&](int rank, const Config& own) {
    const kmeans::Fit fit = kmeans::fit(rows_of(rank), options, own);
    EXPECT_EQ(fit.model.centres, expected.model.centres);
    EXPECT_EQ(kmeans::predict(fit.model, rows_of(rank), own), share_of(labels, rank));
    const auto found = neighbors::search(rows_of(rank), rows_of(rank), {.k = 3, .metric = Metric::cosine}, own);
    EXPECT_EQ(found.rows, share_of(nearest.rows, rank));
  });
}

TEST_P(OnRanks, GrowOneTreeWhateverTheirMemory) {
  std::vector<Label> labels(rows);
  for (Index row = 0; row < rows; ++row) labels[row] = values[row * columns] > values[row * columns + 1] ? 1 : 0;
  const tree::Options options{.max_depth = 3};
  const tree::Model expected = tree::fit(whole, labels, options);
  on_five([&](int rank, Config own) {
    if (rank == 3) own.memory_limit = 500'000;
    EXPECT_EQ(tree::fit(rows_of(rank), share_of(labels, rank), options, own).thresholds, expected.thresholds);
  });
}

TEST_P(OnRanks, UniteTheirItemsAndTheirMembers) {
  std::vector<Index> numbers(rows);
  for (Index row = 0; row < rows; ++row) numbers[row] = row / 300;
  on_five([&](int rank, const Config& own) {
    const std::vector<Index> items = share_of(numbers, rank);
    std::vector<Index> ends(items.size() + 1);
    std::iota(ends.begin(), ends.end(), 0);
    const auto frequent = itemsets::frequent(Baskets(ends, items, own), {.min_count = 101}, own);
    EXPECT_EQ(frequent.size(), 2);
    EXPECT_EQ(frequent[1].count, 300);

    const cube::Rows facts = std::vector{cube::Array::of("number", items.data(), std::ssize(items))};
    Cube cube = Cube::build(facts, {.dimensions = {"number"}}, own);
    cube.append(facts, {}, own);
    EXPECT_EQ(std::get<Index>(cube.sql("SELECT count(*) FROM facts WHERE number = 1").at(0, 0)), 600);
  });
}

TEST_P(OnRanks, AnExceptionOfOneReachesAllAndSpoilsNothing) {
  on_five([&](int rank, Config own) {
    own.device = "cpu";
    Data data(rows_of(rank), own);
    const auto fail = [](Row<double> row, Updates<Count>& /*counts*/) {
      if (row.number() == 400) throw std::range_error("a bad row");
    };
    const auto call = [&] { reduce(data, fail, Group<Count>{1}); };
    EXPECT_TRUE(rank == 2 ? throws<std::range_error>(call, "a bad row") : throws<Error>(call, "Rank 2: a bad row"));
    EXPECT_TRUE(throws<InputError>([&] { kmeans::fit(data, {.clusters = rank == 4 ? 0 : 2}); }, "Rank 4: The number"));
    EXPECT_TRUE(throws<InputError>([&] { kmeans::fit(data, {.seed = rank == 1 ? 1U : 0U}); }, "The ranks disagree"));

    const auto add = [](Row<double> row, Updates<Sum<Index>>& sums) { sums[0] += row.number(); };
    EXPECT_EQ(std::get<0>(reduce(data, add, Group<Sum<Index>>{1}))[0], rows * (rows - 1) / 2);
  });
}

TEST_P(OnRanks, AFailureWithinTheTreeOfMergesLeavesNoneWaiting) {
  on_five([&](int rank, const Config& own) {
    const auto save = [] { return Bytes(2500); };
    const auto absorb = [&](const Bytes& /*later*/) {
      if (rank == 2) throw LimitError("no room");
    };
    const auto call = [&] { together(own, [&] { return own.ranks->all_reduce(save, absorb); }); };
    EXPECT_TRUE(throws<LimitError>(call, "Rank 2: no room"));
  });
}

OREFOLD_ON_EACH_DEVICE(OnRanks);

TEST(Allotment, DividesWhatProcessesShare) {
  const auto process = [](std::uint64_t host, std::uint64_t gpus, std::uint64_t cpus) {
    return ProcessResources{host, gpus, 1000, 6000, {cpus}};
  };
  const std::array processes{process(1, 7, 0xFF), process(2, 7, 0xFF), process(1, 7, 0xFF), process(1, 8, 0xF00)};
  const auto parts = [&](Index own) {
    const Allotment share = allot(processes, own);
    return std::tuple(share.threads, share.memory, share.gpu_users, share.gpu_turn);
  };
  EXPECT_EQ(parts(0), std::tuple(4, Index{2000}, 2, 0));
  EXPECT_EQ(parts(1), std::tuple(8, Index{6000}, 1, 0));
  EXPECT_EQ(parts(2), std::tuple(4, Index{2000}, 2, 1));
  EXPECT_EQ(parts(3), std::tuple(4, Index{2000}, 1, 0));
}

}  // namespace
}  // namespace orefold
