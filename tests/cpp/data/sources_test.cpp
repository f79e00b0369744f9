// Tests rows from streams and mapped files.

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <orefold/kmeans.hpp>
#include <orefold/reduce.hpp>
#include <thread>

#include "data/arrow_values.hpp"
#include "mock_stream.hpp"
#include "support.hpp"

namespace orefold::testing {
namespace {

namespace fs = std::filesystem;

/// A fixture that gives each test an empty TMPDIR, and checks that it is left so.
class Sources : public ::testing::Test {
 protected:
  static constexpr Index rows = 400'000;
  static constexpr Index tenth = rows * 8 / 10;

  void SetUp() override {
    std::iota(numbers.begin(), numbers.end(), 0.0);
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    setenv("TMPDIR", folder.c_str(), 1);
  }

  void TearDown() override {
    setenv("TMPDIR", fs::path(folder).parent_path().c_str(), 1);
    EXPECT_TRUE(fs::remove(folder));
  }

  Data open_numbers(Index memory_limit, int threads = 3) {
    return Data::from_arrow(stream.open(), {.device = "cpu", .threads = threads, .memory_limit = memory_limit});
  }

  /// Counts the rows that hold their own number.
  static Index rows_in_place(Data& data) {
    const auto check = [](Row<double> row, Updates<Count>& counts) { ++counts[row[0] == row.number() ? 1 : 0]; };
    return std::get<0>(reduce(data, check, Group<Count>{2}))[1];
  }

  std::string folder = fs::temp_directory_path() / "orefold-test-XXXXXX";
  std::vector<double> numbers = std::vector<double>(rows);
  MockStream stream{{{"g", numbers.data()}}, rows};
};

TEST_F(Sources, AStreamIsReadOnceWhetherItFitsOrNot) {
  for (const Index limit : {Index{0}, tenth, 12 * tenth}) {
    stream.served = 0;
    {
      Data data = open_numbers(limit);
      EXPECT_EQ(stream.served, 0);
      for (int pass = 0; pass < 3; ++pass) EXPECT_EQ(rows_in_place(data), rows);
      EXPECT_EQ(data.rows(), rows);
    }
    EXPECT_EQ(stream.unreleased, 0);
  }
}

TEST_F(Sources, ReadingOverlapsWithComputingAndStaysTwoWindowsAhead) {
  std::atomic<Index> read{0};
  std::atomic<Index> most_ahead{0};
  stream.before_batch = [&] {
    read = stream.served;
    return true;
  };
  Data data = open_numbers(4 * tenth, 1);
  const Index window = 4 * tenth / 16 / 8;
  const auto wait_for_reader = [&](Row<double> row) {
    // This would wait for ever if the second window were read only after the first.
    while (row.number() == 1000 && read <= window) std::this_thread::yield();
    most_ahead = std::max(most_ahead.load(), read - row.number());
  };
  reduce(data, wait_for_reader);
  EXPECT_GT(most_ahead, window);
  EXPECT_LE(most_ahead, 2 * window);
}

TEST_F(Sources, ShortBatchesAreNotHeld) {
  stream.batch_unit = 1;
  int most_held = 0;
  stream.before_batch = [&] {
    most_held = std::max(most_held, stream.unreleased);
    return true;
  };
  Data data = open_numbers(tenth);
  EXPECT_EQ(rows_in_place(data), rows);
  EXPECT_LE(most_held, 2);
}

TEST_F(Sources, AFailedFirstPassLosesNoRow) {
  Data data = open_numbers(tenth);
  const auto failing = [](Row<double> row) {
    if (row.number() == rows / 2) throw std::domain_error("half way");
  };
  EXPECT_THROW(reduce(data, failing), std::domain_error);
  EXPECT_EQ(rows_in_place(data), rows);
}

TEST_F(Sources, AStreamsFailureNeverPassesForItsEnd) {
  bool failed = false;
  stream.before_batch = [&] { return stream.served < rows / 2 || std::exchange(failed, true); };
  Data data = open_numbers(tenth);
  for (int pass = 0; pass < 2; ++pass) EXPECT_TRUE(throws<InputError>([&] { rows_in_place(data); }, "the tape tore"));
}

TEST_F(Sources, AFullDiskIsAnErrorAfterWhichTheRowsAreStillThere) {
  Data data = open_numbers(tenth);
  rlimit usual{};
  getrlimit(RLIMIT_FSIZE, &usual);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  for (const rlim_t room : {1000, 1'000'000}) {  // The disk fills during the move to it, and then after.
    const rlimit small{room, usual.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const auto outcome = throws<StorageError>([&] { rows_in_place(data); }, folder);
    setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_TRUE(outcome);
    EXPECT_TRUE(fs::is_empty(folder));
  }
  std::signal(SIGXFSZ, handler);
  EXPECT_EQ(rows_in_place(data), rows);
}

TEST_F(Sources, KeptRowsMakeWayForALargeReductionObject) {
  Data data = open_numbers(30 * tenth);
  EXPECT_EQ(rows_in_place(data), rows);
  const auto count = [](Row<double> row, Updates<Count>& counts) { ++counts[static_cast<Index>(row[0])]; };
  EXPECT_EQ(std::get<0>(reduce(data, count, Group<Count>{22 * tenth / 8}))[rows - 1], 1);
}

TEST_F(Sources, AForkedChildCanUseTheParentsData) {
  Data data = open_numbers(tenth);
  EXPECT_EQ(rows_in_place(data), rows);
  const pid_t child = fork();
  if (child == 0) _exit(rows_in_place(data) == rows ? 0 : 1);
  int status = 1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(ArrowColumns, EveryKindOfNumberIsReadAndNullsAreNaN) {
  const std::int8_t small[] = {-1, 2, 3};
  const std::uint64_t large[] = {1, 2, std::uint64_t{1} << 63};
  const std::uint16_t halves[] = {0x3C00, 0xC000, 0x3800};
  const std::uint8_t bits = 0b101;
  MockStream stream({{"c", small, &bits}, {"L", large}, {"e", halves}, {"b", &bits}, {"n", nullptr}}, 3);
  Data data = Data::from_arrow(stream.open(), {.threads = 1});
  EXPECT_EQ(data.column_names(), (std::vector<std::string>{"c", "L", "e", "b", "n"}));
  std::vector<double> seen;
  reduce(data, [&](Row<double> row) {
    for (const double value : row) seen.push_back(std::isnan(value) ? 99 : value);
  });
  EXPECT_EQ(seen, (std::vector<double>{-1, 1, 1, 1, 99, 99, 2, -2, 0, 99, 3, 0x1p63, 0.5, 1, 99}));
}

TEST(ArrowColumns, TextIsRefusedByName) {
  MockStream stream({{"u", nullptr}}, 0);
  EXPECT_TRUE(throws<InputError>([&] { Data::from_arrow(stream.open()); }, "Column 'u'"));
  EXPECT_EQ(stream.unreleased, 0);
  EXPECT_THROW(Data::from_arrow(nullptr), InputError);
}

ArrowSchema arrow_schema(const char* format, ArrowSchema* dictionary = nullptr) {
  ArrowSchema schema{};
  schema.format = format;
  schema.dictionary = dictionary;
  return schema;
}

TEST(ArrowFormats, EachFormatHasTheTypeAndLayoutOfTheSpecification) {
  using Type = ArrowType;
  using Layout = ArrowLayout;
  const std::pair<const char*, ArrowFormat> cases[] = {
      {"n", {Type::null, Layout::none}},
      {"b", {Type::boolean, Layout::bits}},
      {"c", {Type::integer, Layout::numbers, Scalar::int8}},
      {"C", {Type::integer, Layout::numbers, Scalar::uint8}},
      {"s", {Type::integer, Layout::numbers, Scalar::int16}},
      {"S", {Type::integer, Layout::numbers, Scalar::uint16}},
      {"i", {Type::integer, Layout::numbers, Scalar::int32}},
      {"I", {Type::integer, Layout::numbers, Scalar::uint32}},
      {"l", {Type::integer, Layout::numbers, Scalar::int64}},
      {"L", {Type::integer, Layout::numbers, Scalar::uint64}},
      {"e", {Type::real, Layout::numbers, Scalar::float16}},
      {"f", {Type::real, Layout::numbers, Scalar::float32}},
      {"g", {Type::real, Layout::numbers, Scalar::float64}},
      {"u", {Type::text, Layout::text}},
      {"U", {Type::text, Layout::long_text}},
      {"vu", {Type::text, Layout::text_view}},
      {"d:9,2,32", {Type::decimal, Layout::numbers, Scalar::int32, 2}},
      {"d:18,-3,64", {Type::decimal, Layout::numbers, Scalar::int64, -3}},
      {"d:19,10", {.type = Type::decimal, .layout = Layout::wide_decimal, .scale = 10, .words = 2}},
      {"d:76,40,256", {.type = Type::decimal, .layout = Layout::wide_decimal, .scale = 40, .words = 4}},
      {"tdD", {Type::date, Layout::numbers, Scalar::int32, 0}},
      {"tdm", {Type::date, Layout::numbers, Scalar::int64, 3}},
      {"tss:", {Type::timestamp, Layout::numbers, Scalar::int64, 0}},
      {"tsm:", {Type::timestamp, Layout::numbers, Scalar::int64, 3}},
      {"tsu:", {Type::timestamp, Layout::numbers, Scalar::int64, 6}},
      {"tsn:Asia/Tokyo", {.type = Type::timestamp, .layout = Layout::numbers, .scale = 9, .has_time_zone = true}},
      {"+l", {Type::list, Layout::list, Scalar::int32}},
      {"+L", {Type::list, Layout::list, Scalar::int64}},
      {"+s", {Type::record, Layout::none}}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(decode_format(arrow_schema(text)), expected) << text;
  for (const char* text : {"", "z", "vz", "w:4", "ef", "d", "ts", "tss", "tsx:", "tts", "tDs", "+w:2", "+vl", "+m"}) {
    EXPECT_EQ(decode_format(arrow_schema(text)).type, Type::unsupported) << text;
  }
}

TEST(ArrowFormats, ADictionaryHasTheFormatOfItsValuesAndIntegerIndices) {
  ArrowSchema values = arrow_schema("tdD");
  ArrowSchema encoded = arrow_schema("S", &values);
  const ArrowFormat format = decode_format(encoded);
  EXPECT_EQ(format.type, ArrowType::date);
  EXPECT_EQ(format.scalar, Scalar::int32);
  EXPECT_EQ(format.stored_scalar(), Scalar::uint16);
  EXPECT_FALSE(format.is_plain(ArrowType::date));

  ArrowArray dictionary{};
  ArrowArray indices{};
  indices.n_buffers = 2;
  EXPECT_FALSE(format.matches(indices));
  indices.dictionary = &dictionary;
  EXPECT_TRUE(format.matches(indices));
  indices.n_buffers = 1;
  EXPECT_FALSE(format.matches(indices));

  EXPECT_EQ(decode_format(arrow_schema("i", &encoded)), ArrowFormat{});
  EXPECT_EQ(decode_format(arrow_schema("g", &values)), ArrowFormat{});
}

/// A temporary .npy file, which is removed with this object.
struct NpyFile {
  NpyFile(std::string header, const void* values, Index bytes) {
    header.resize(118, ' ');
    std::ofstream file(path, std::ios::binary);
    file << std::string_view("\x93NUMPY\1\0\x76\0", 10) << header;
    file.write(static_cast<const char*>(values), bytes);
  }
  ~NpyFile() { unlink(path.c_str()); }

  fs::path path = fs::temp_directory_path() / ("orefold-test-" + std::to_string(getpid()) + ".npy");
};

TEST(Npy, WhatIsNoMatrixOfNumbersIsRefused) {
  const double values[4] = {};
  const std::pair<const char*, const char*> cases[] = {
      {"{'descr': '>f8', 'fortran_order': False, 'shape': (2, 2), }", "little-endian"},
      {"{'descr': [('<f8', '<f8')], 'fortran_order': False, 'shape': (2,), }", "little-endian"},
      {"{'descr': '<f8', 'fortran_order': False, 'shape': (1, 2, 2), }", "3 dimensions"},
      {"{'descr': '<f8', 'fortran_order': False, 'shape': (5,), }", "shorter"},
      {"{'descr': '<f8', 'fortran_order': False, 'shape': (4611686018427387904, 4), }", "shorter"},
      {"{'descr': '<f8', 'fortran_order': False, 'shape': (-2, 2), }", "damaged"},
      {"{'descr': '<f8', 'fortran_order': False, 'shape': (2, 0), }", "0 columns"},
      {"{'descr': '<f8'}", "no shape"}};
  for (const auto& [header, words] : cases) {
    const NpyFile file(header, values, sizeof values);
    EXPECT_TRUE(throws<InputError>([&] { Data::from_npy(file.path); }, words)) << header;
  }
  EXPECT_TRUE(throws<InputError>([] { Data::from_npy("absent.npy"); }, "No such file"));
}

using OutOfCore = OnDevice;
OREFOLD_ON_EACH_DEVICE(OutOfCore);

TEST_P(OutOfCore, KMeansGivesTheSameBitsOnAStreamAndOnAMappedFile) {
  constexpr Index rows = 150'000;
  const auto values = blobs<float>(3, rows);
  const Matrix by_columns{values.data(), Scalar::float32, rows, 3, 1, rows};
  const kmeans::Options options{.clusters = 5, .start = {}, .max_iterations = 3, .features = {.standardize = true}};
  const kmeans::Fit expected = kmeans::fit(by_columns, options, {.device = "cpu"});

  MockStream stream({{"f", values.data()}, {"f", &values[rows]}, {"f", &values[2 * rows]}}, rows);
  const NpyFile file("{'descr': '<f4', 'fortran_order': True, 'shape': (150000, 3), }", values.data(), 12 * rows);
  for (const Index limit : {0, 1'000'000}) {
    Config limited = config();
    limited.memory_limit = limit;
    stream.served = 0;
    Data sources[] = {Data::from_arrow(stream.open(), limited), Data::from_npy(file.path, limited)};
    for (Data& data : sources) {
      const kmeans::Fit fit = kmeans::fit(data, options);
      EXPECT_EQ(fit.model.centres, expected.model.centres);
      EXPECT_EQ(fit.inertia, expected.inertia);
      if (limit == 0) {
        EXPECT_EQ(kmeans::predict(fit.model, data), kmeans::predict(fit.model, by_columns));
      }
    }
  }
}

TEST_P(OutOfCore, AMappedFileMayBeOnTheDiskAlone) {
  constexpr Index rows = 500'000;
  const auto values = blobs<float>(rows, 4);
  const kmeans::Options options{.clusters = 5, .start = {}, .max_iterations = 2};
  const NpyFile file("{'descr': '<f4', 'fortran_order': False, 'shape': (500000, 4), }", values.data(), 16 * rows);
  const int descriptor = open(file.path.c_str(), O_RDONLY | O_CLOEXEC);
  EXPECT_EQ(fdatasync(descriptor), 0);
  EXPECT_EQ(posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED), 0);
  close(descriptor);
  Config limited = config();
  limited.memory_limit = 2'000'000;
  Data data = Data::from_npy(file.path, limited);
  EXPECT_EQ(kmeans::fit(data, options).model.centres,
            kmeans::fit(row_major(values.data(), rows, 4), options, {.device = "cpu"}).model.centres);
}

}  // namespace
}  // namespace orefold::testing
