// Tests what a block carries, row state and ragged maps, on every kind of dataset and with little memory.

#include <cmath>
#include <functional>

#include "cluster/remote_dataset.hpp"
#include "data/arrow_stream.hpp"
#include "data/entry_source.hpp"
#include "data/zipped_source.hpp"
#include "engine/open_dataset.hpp"
#include "engine/ragged_sink.hpp"
#include "engine/statistics/validation.hpp"
#include "engine/test_passes.hpp"
#include "mock_stream.hpp"
#include "support.hpp"
#include "testing/scattered_dataset.hpp"
#include "thread_ranks.hpp"

namespace orefold::testing {
namespace {

/// A sink that collects values of one type.
template <class T>
class VectorSink final : public Sink {
 public:
  explicit VectorSink(Context& context) : context_(context) {}

  void expect(Index rows) override { values.resize(rows); }
  void write(Index first_row, Index rows, const std::byte* output, Place from) override {
    ArraySink(context_, values.data(), host, sizeof(T)).write(first_row, rows, output, from);
  }

  std::vector<T> values;

 private:
  Context& context_;
};

template <class T>
std::vector<T> mapped(Dataset& data, const Pass& pass) {
  VectorSink<T> sink(data.context());
  data.map(pass, sink);
  return std::move(sink.values);
}

/// Two servers in this process, which each have half of a source's rows.
class TwoServers {
 public:
  TwoServers(Context& context, Source& source) : context_(context), source_(source) {
    link.whole = DatasetMetadata::of(context, source);
    link.memory = context.budget(host).limit();
    link.ask = [this](const Bytes& request, bool /*may_merge*/) {
      return std::vector{servers_[1]->answer(request), servers_[0]->answer(request)};
    };
    restart(0);
    restart(1);
  }

  void restart(int server) {
    const Index half = link.whole.rows / 2;
    const ShardSet::Part part{source_.slice(context_, server * half, server == 0 ? half : link.whole.rows - half),
                              server * half};
    servers_[server].emplace(context_.config(), host_budget(Index{1} << 30), link.whole, std::vector{part});
  }

  cluster::Link link;

 private:
  Context& context_;
  Source& source_;
  std::array<std::optional<cluster::Server>, 2> servers_;
};

class RowModel : public OnDevice {
 protected:
  static constexpr Index rows = 150'001;
  static constexpr Index tight = Index{1} << 20;
  static constexpr Index ample = Index{1} << 30;
  static constexpr Workload many_passes{.passes = 10};

  using Open = std::function<std::shared_ptr<Source>(Context&)>;

  RowModel() {
    std::mt19937_64 random(7);
    for (Index row = 0; row < rows; ++row) {
      for (std::vector<double>& column : columns) {
        column.push_back(static_cast<double>(random() % 400) - 100);
        dense.push_back(column.back());
      }
      weights.push_back(static_cast<double>(random() % 9));
      labels.push_back(static_cast<Label>(random() % 5));
      targets.insert(targets.end(), {0.5, static_cast<double>(row)});
    }
  }

  /// Makes a context whose host and GPU both have this much memory.
  static std::unique_ptr<Context> context_with(Index memory) {
    auto context = std::make_unique<Context>(config(), Budget(host, memory));
    if (GetParam() == "cuda") context->budget(0) = {0, memory};
    return context;
  }

  /// Runs a check on one shard with ample and with little memory, on scattered shards, and on servers.
  static void on_each_dataset(const Open& open, const std::function<void(Dataset&)>& check) {
    for (const Index memory : {ample, tight}) {
      SCOPED_TRACE(memory);
      const auto context = context_with(memory);
      check(*open_dataset(*context, open(*context), many_passes));
    }
    const auto context = context_with(ample);
    const auto source = open(*context);
    check(*scatter(*context, *source, many_passes, 5));
    const TwoServers servers(*context, *source);
    check(*cluster::open_remote(*context, servers.link, many_passes));
  }

  std::shared_ptr<Source> table() const {
    return std::make_shared<TableSource>(Table{row_major(dense.data(), rows, 2), {}, {}});
  }

  /// Adds all three columns. The targets come from a mapped file.
  std::shared_ptr<Source> with_columns(std::shared_ptr<Source> source) const {
    const TemporaryFile file;
    const Index bytes = std::ssize(targets) * Index{sizeof(double)};
    file.write(0, targets.data(), bytes);
    const auto mapping = std::make_shared<Mapping>(file.map(bytes, false));
    const Matrix stored = row_major(reinterpret_cast<const double*>(mapping->data()), rows, 2);
    source = with_column(source, {RowColumn::targets, stored, true, mapping});
    return with_column(with_column(source, ColumnArray::of_labels(labels)), ColumnArray::of_weights(weights));
  }

  void expect_echoes(Dataset& data, const std::function<double(Index)>& features) const {
    std::vector<Echo> expected;
    expected.reserve(rows);
    for (Index row = 0; row < rows; ++row) {
      expected.push_back({features(row), weights[row], static_cast<double>(labels[row]), targets[2 * row + 1]});
    }
    for (int pass = 0; pass < 3; ++pass) EXPECT_TRUE(mapped<Echo>(data, EchoPass{}) == expected) << "pass " << pass;
  }

  static std::vector<double> edges_by(double step) {
    std::vector<double> edges(static_cast<std::size_t>(300 / step));
    for (int edge = 0; double& value : edges) value = step * edge++;
    return edges;
  }

  static double bin_among(const std::vector<double>& edges, double value) {
    if (std::isnan(value)) return static_cast<double>(edges.size() + 1);
    return static_cast<double>(std::ranges::lower_bound(edges, value) - edges.begin());
  }

  std::shared_ptr<Source> regression() const { return with_column(table(), ColumnArray::of_targets(weights, 1)); }
  static void bin_coarsely(Dataset& data) { data.encode({.bins = BinEdges::of(std::vector(2, edges_by(30)))}); }

  /// Checks a round's residuals, and returns the most stumps that any row had to apply.
  Index check_round(Dataset& data, Index stumps) const {
    MarginPass pass;
    for (Index stump = 0; stump < stumps; ++stump) pass.gains.push_back(0.25 * static_cast<double>(stump + 1));
    const std::vector<double> edges = edges_by(30);
    Index most_applied = 0;
    Index wrong = 0;
    for (Index row = 0; const Residual& found : mapped<Residual>(data, pass)) {
      double expected = weights[row];
      for (Index stump = 0; stump < stumps; ++stump) {
        if (bin_among(edges, columns[stump % 2][row]) > static_cast<double>(stump)) expected -= pass.gains[stump];
      }
      wrong += found.value != expected ? 1 : 0;
      most_applied = std::max(most_applied, found.stumps_applied);
      ++row;
    }
    EXPECT_EQ(wrong, 0) << stumps << " stumps";
    return most_applied;
  }

  std::array<std::vector<double>, 2> columns;
  std::vector<double> dense;
  std::vector<double> weights;
  std::vector<Label> labels;
  std::vector<double> targets;
};
OREFOLD_ON_EACH_DEVICE(RowModel);

TEST_P(RowModel, DenseRowsComeWithTheirColumns) {
  MockStream stream({{"g", columns[0].data()}, {"g", columns[1].data()}}, rows);
  const Open from_table = [&](Context& /*context*/) { return with_columns(table()); };
  const Open from_stream = [&](Context& context) {
    stream.served = 0;
    return with_columns(open_stream(stream_of(stream.open()), context.budget(host)));
  };
  for (const Open& open : {from_table, from_stream}) {
    on_each_dataset(open, [&](Dataset& data) {
      expect_echoes(data, [&](Index row) { return columns[0][row] + 2 * columns[1][row]; });
    });
  }
}

TEST_P(RowModel, SparseAndRaggedRowsComeWithTheirColumns) {
  SpillableVector<Index> starts;
  SpillableVector<std::int32_t> indices;
  std::vector<float> values;
  std::vector<double> sparse_sums(rows);
  std::vector<double> ragged_sums(rows);
  for (Index row = 0; row <= rows; ++row) {
    const Index start = indices.size();
    starts.append(&start, 1);
    const Index length = row == 77 ? 5000 : row < rows ? labels[row] : 0;  // One row is longer than a piece.
    for (std::int32_t index = 0; index < length; ++index) {
      indices.append(&index, 1);
      values.push_back(static_cast<float>(row % 11));
      sparse_sums[row] += (index + 1.0) * values.back();
      ragged_sums[row] += index + 1;
    }
  }
  const std::vector<double> doubles(values.begin(), values.end());
  for (const Matrix& stored :
       {row_major(values.data(), indices.size(), 1), row_major(doubles.data(), indices.size(), 1)}) {
    const EntryArrays arrays{rows, starts.stored(), indices.stored(), stored};
    on_each_dataset([&](Context& /*context*/) { return with_columns(open_sparse(arrays, 5000, nullptr)); },
                    [&](Dataset& data) { expect_echoes(data, [&](Index row) { return sparse_sums[row]; }); });
  }
  for (int on_disk = 0; on_disk < 2; ++on_disk, starts.move_to_disk(), indices.move_to_disk()) {
    const EntryArrays arrays{rows, starts.stored(), indices.stored()};
    on_each_dataset([&](Context& /*context*/) { return with_columns(open_ragged(arrays, nullptr)); },
                    [&](Dataset& data) { expect_echoes(data, [&](Index row) { return ragged_sums[row]; }); });
  }
}

TEST_P(RowModel, BinnedRowsCountTheEdgesBelowEachValue) {
  dense[10] = columns[0][5] = NAN;
  on_each_dataset(
      [&](Context& /*context*/) { return with_columns(table()); },
      [&](Dataset& data) {
        data.fold(EchoPass{});  // A GPU now keeps the values, as it would after a pass that looks for the edges.
        for (const auto& edges : {std::array{edges_by(7), edges_by(500)}, std::array{edges_by(300), edges_by(0.5)}}) {
          data.encode({.bins = BinEdges::of(edges)});
          expect_echoes(data, [&](Index row) {
            return bin_among(edges[0], columns[0][row]) + 2 * bin_among(edges[1], columns[1][row]);
          });
          EXPECT_EQ(data.gather(std::array<Index, 1>{9}).rows[0][1], bin_among(edges[1], columns[1][9]));
        }
      });
}

TEST(BinEdges, TakeTheSmallestTypeThatAlsoHoldsTheMissingBin) {
  const auto with_edges = [](Index count) {
    std::vector<double> edges(count);
    std::iota(edges.begin(), edges.end(), 0.0);
    return BinEdges::of(std::array{edges});
  };
  EXPECT_EQ(with_edges(254).type, Scalar::uint8);
  EXPECT_EQ(with_edges(255).type, Scalar::uint16);
  EXPECT_TRUE(throws<InputError>([&] { with_edges(65'535); }, "65534 bin edges at most"));
  EXPECT_TRUE(throws<InputError>([] { BinEdges::of(std::array{std::vector{1.0, 1.0}}); }, "must ascend"));
}

TEST_P(RowModel, APassRefusesALayoutThatItCannotRead) {
  const auto context = context_with(ample);
  const auto data = open_dataset(*context, regression(), {});
  EXPECT_TRUE(throws<InputError>([&] { check_round(*data, 1); }, "cannot read dense rows"));
  bin_coarsely(*data);
  EXPECT_TRUE(throws<InputError>([&] { validate_input(*data); }, "cannot read binned rows"));
}

TEST_P(RowModel, AColumnMustHaveAValueForEachRow) {
  const auto context = context_with(ample);
  const auto source = with_column(table(), ColumnArray::of_labels(std::span(labels).first(3)));
  EXPECT_TRUE(throws<InputError>([&] { open_dataset(*context, source, {}); }, "y has 3 labels"));
}

TEST_P(RowModel, RowStateChangesNoResult) {
  on_each_dataset([&](Context& /*context*/) { return regression(); },
                  [&](Dataset& data) {
                    bin_coarsely(data);
                    for (const Index stumps : {1, 2, 3, 3, 6, 2, 4}) check_round(data, stumps);
                  });
}

TEST_P(RowModel, RowStateSpillsInPlaceOfVanishing) {
  for (const Index memory : {ample, tight}) {
    const auto context = context_with(memory);
    const auto data = open_dataset(*context, regression(), many_passes);
    bin_coarsely(*data);
    EXPECT_EQ(check_round(*data, 3), 3);
    EXPECT_EQ(check_round(*data, 4), 1);
    Shard& shard = *data->resident_shard();
    shard.drop_caches();
    const Index available = shard.budget().available();
    shard.spill_row_state();
    EXPECT_EQ(shard.budget().available() - available, memory == ample ? 8 * rows : 0);
    EXPECT_EQ(check_round(*data, 4), 0);
    EXPECT_EQ(check_round(*data, 5), 1);
    EXPECT_EQ(check_round(*data, 6), 1);
  }
}

TEST_P(RowModel, RowStateIsNotTakenForThatOfAnotherModelOrEncoding) {
  const auto context = context_with(ample);
  const auto data = open_dataset(*context, regression(), many_passes);
  data->encode({.bins = BinEdges::of(std::vector(2, edges_by(100)))});
  data->fold(MarginPass{{}, {0.25, 0.5}});
  bin_coarsely(*data);
  EXPECT_EQ(check_round(*data, 2), 2);
  data->fold(MarginPass{{}, {7, 7}, -1, 1});
  EXPECT_EQ(check_round(*data, 2), 2);
}

TEST(RaggedSink, RefusesItemsThatTheLengthsLeaveOut) {
  Context context({.device = "cpu"});
  VectorSink<Index> numbers(context);
  RaggedSink sink(context, sizeof(Index), numbers);
  const std::array<Index, 2> lengths{-1, 1};
  const auto* bytes = reinterpret_cast<const std::byte*>(lengths.data());
  sink.expect(2);
  sink.write(0, 2, bytes, host);
  sink.write_items(0, bytes, sizeof lengths, host);
  EXPECT_THROW(sink.take_items(numbers), std::logic_error);
}

TEST(RowState, GivesWayToAPassThatNeedsItsMemory) {
  const std::vector<double> values(200'000, 1.0);
  Context context({.device = "cpu", .threads = 2}, Budget(host, Index{16} << 20));
  const auto source = std::make_shared<TableSource>(Table{row_major(values.data(), 200'000, 1), {}, {}});
  const auto data = open_dataset(context, with_column(source, ColumnArray::of_targets(values, 1)), {});
  data->encode({.bins = BinEdges::of(std::array{std::vector{0.0}})});
  data->fold(MarginPass{{}, {0.25}});
  Budget& budget = context.budget(host);
  const Reservation rest = budget.reserve(budget.available() - 1'000'000, "a test");
  const Residual last = mapped<Residual>(*data, MarginPass{{}, {0.25}}).back();
  EXPECT_EQ(last.value, 0.75);
  EXPECT_EQ(last.stumps_applied, 0);
  EXPECT_GE(budget.available(), 1'000'000 + 8 * 200'000);
}

TEST_P(RowModel, AFailedPassLeavesNoHalfWrittenRowState) {
  for (const Index memory : {ample, tight}) {
    const auto context = context_with(memory);
    const auto data = open_dataset(*context, regression(), many_passes);
    bin_coarsely(*data);
    check_round(*data, 1);
    EXPECT_THROW(data->fold(MarginPass{{}, {0.25, 0.5}, rows / 2}), std::domain_error);
    EXPECT_EQ(check_round(*data, 2), 2);
  }
}

TEST_P(RowModel, ANewServerRebuildsItsRowStateFromTheModel) {
  const auto context = context_with(ample);
  const auto source = regression();
  TwoServers servers(*context, *source);
  const auto data = cluster::open_remote(*context, servers.link, many_passes);
  bin_coarsely(*data);
  check_round(*data, 3);
  EXPECT_EQ(check_round(*data, 4), 1);
  servers.restart(1);
  EXPECT_EQ(check_round(*data, 5), 5);
  EXPECT_EQ(check_round(*data, 6), 1);
}

TEST_P(RowModel, ARaggedMapGivesEachRowItsItemsInOrder) {
  dense[10] = NAN;
  std::vector<Index> lengths(rows);
  std::vector<double> items;
  for (Index at = 0; at < 2 * rows; ++at) {
    if (at / 2 == 5 || dense[at] <= 0) continue;
    ++lengths[at / 2];
    items.push_back(dense[at]);
  }
  lengths[5] = -1;
  on_each_dataset([&](Context& /*context*/) { return table(); },
                  [&](Dataset& data) {
                    data.encode({.drops = true});
                    VectorSink<Index> found_lengths(data.context());
                    VectorSink<double> found_items(data.context());
                    RaggedSink sink(data.context(), sizeof(double), found_lengths);
                    data.map(PositivesPass{}, sink);
                    EXPECT_EQ(sink.take_items(found_items), std::ssize(items));
                    EXPECT_TRUE(found_lengths.values == lengths);
                    EXPECT_TRUE(found_items.values == items);
                  });
}

TEST_P(RowModel, ARankWithSeveralDevicesGetsTheItemsOfItsOwnRows) {
  on_ranks(3, [&](int rank, std::shared_ptr<Ranks> ranks) {
    Config own = config();
    own.ranks = std::move(ranks);
    if (own.device == "cuda") own.device = "cuda:0,cuda:0";
    Context context(own);
    const std::span values = std::span(dense).subspan(2000 * rank, 2000);
    const auto data = open_dataset(context, {row_major(values.data(), 1000, 2), {}, {}}, {});
    VectorSink<Index> lengths(context);
    VectorSink<double> items(context);
    RaggedSink sink(context, sizeof(double), lengths);
    data->map(PositivesPass{}, sink);
    sink.take_items(items);
    std::vector<double> expected;
    std::ranges::copy_if(values, std::back_inserter(expected), [](double value) { return value > 0; });
    EXPECT_EQ(items.values, expected);
    EXPECT_EQ(std::reduce(lengths.values.begin(), lengths.values.end()), std::ssize(expected));
  });
}

}  // namespace
}  // namespace orefold::testing
