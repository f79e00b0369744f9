#include "kernels/keyed/vectors.hpp"

#include <map>
#include <numeric>

#include "support.hpp"

namespace orefold::testing {
namespace {

using namespace keyed;
using Integers = std::vector<Integer>;
using Flags = std::vector<std::uint8_t>;

/// The sizes lie on both sides of a block, of a thread's share and of the least that is sorted in parallel.
constexpr std::array<Index, 9> sizes{0, 1, 2, 31, 511, 513, 32768, 32769, 70001};

class VectorOperators : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (IsSkipped() || HasFatalFailure()) return;
    place_ = GetParam() == "cuda" ? 0 : host;
    vectors = place_ == host ? cpu_vectors(context_) : cuda_vectors(context_, place_);
  }

  /// Copies values to the device, with the spare word that packed columns need.
  template <class T>
  T* send(std::vector<T> values) {
    values.resize(values.size() + 8 / sizeof(T));
    const auto bytes = static_cast<Index>(values.size() * sizeof(T));
    buffers_.push_back(context_.budget(place_).allocate(bytes, "a test"));
    vectors->copy(buffers_.back().data(), values.data(), bytes);
    return buffers_.back().data<T>();
  }

  template <class T>
  std::vector<T> fetch(const T* values, Index count) {
    std::vector<T> copy(count + 1);
    vectors->copy(copy.data(), values, count * Index{sizeof(T)});
    copy.pop_back();
    return copy;
  }

  /// Returns what `write(values, count, out)` leaves in `out`.
  template <class Write>
  Integers output_of(const Integers& values, const Write& write) {
    Integer* out = send(Integers(values.size()));
    write(Values{Column::of(send(values))}, std::ssize(values), out);
    return fetch(out, std::ssize(values));
  }

  Integers scan(const Integers& values) {
    return output_of(values, [&](auto... arguments) { vectors->scan(arguments...); });
  }

  Integers prescan(const Integers& values) {
    return output_of(values, [&](auto... arguments) { vectors->prescan(arguments...); });
  }

  Integers segmented_scan(const Integers& values, const Flags& flags) {
    return output_of(values, [&](const Values& in, Index count, Integer* out) {
      vectors->segmented_scan(in, send(flags), count, out);
    });
  }

  Integers pack(const Integers& values, const Flags& flags) {
    Index kept = 0;
    Integers packed = output_of(values, [&](const Values& in, Index count, Integer* out) {
      kept = vectors->pack(in, send(flags), count, out);
    });
    packed.resize(kept);
    return packed;
  }

  Integers reduce_by_key(const Integers& keys, const Integers& values, Combine combine, std::size_t runs) {
    Integers results = output_of(values, [&](const Values& in, Index count, Integer* out) {
      vectors->reduce_by_key(Column::of(send(keys)), in, combine, count, out);
    });
    results.resize(runs);
    return results;
  }

  Integers draw(Index count, Integer least, Integer most) {
    Integers values(count);
    for (Integer& value : values) value = std::uniform_int_distribution<Integer>(least, most)(random);
    return values;
  }

  Flags draw_flags(Index count, Word one_in) {
    Flags flags(count);
    for (std::uint8_t& flag : flags) flag = random() % one_in == 0 ? 1 : 0;
    return flags;
  }

  std::mt19937_64 random;
  std::unique_ptr<Vectors> vectors;

 private:
  Context context_{config()};
  Place place_ = host;
  std::vector<Buffer> buffers_;
};

OREFOLD_ON_EACH_DEVICE(VectorOperators);

TEST_P(VectorOperators, GiveTheLecturesScansAndPack) {
  const Integers values{6, 3, 4, 8, 1, 2, 4, 2};
  EXPECT_EQ(prescan({0, 0, 0, 1, 1, 0, 0, 1}), (Integers{0, 0, 0, 0, 1, 2, 2, 2}));
  EXPECT_EQ(pack(values, {0, 0, 0, 1, 1, 0, 0, 1}), (Integers{8, 1, 2}));
  EXPECT_EQ(segmented_scan(values, {1, 0, 1, 0, 0, 0, 0, 1}), (Integers{6, 9, 4, 12, 13, 15, 19, 2}));
}

TEST_P(VectorOperators, MakeTheLecturesCellsByScanAndByReduction) {
  const Integers measures{23, 5, 43, 8, 90, 21, 3, 3};
  const Flags heads{1, 0, 0, 0, 1, 0, 1, 0};
  Integers suffix_sums = segmented_scan({measures.rbegin(), measures.rend()}, {1, 0, 1, 0, 1, 0, 0, 0});
  std::ranges::reverse(suffix_sums);
  EXPECT_EQ(prescan({heads.begin(), heads.end()}), (Integers{0, 1, 1, 1, 1, 2, 2, 3}));
  EXPECT_EQ(suffix_sums, (Integers{79, 56, 51, 8, 111, 21, 6, 3}));
  EXPECT_EQ(pack(suffix_sums, heads), (Integers{79, 111, 6}));
  EXPECT_EQ(reduce_by_key({132, 132, 132, 132, 134, 134, 135, 135}, measures, Combine::add, 3), (Integers{79, 111, 6}));
}

TEST_P(VectorOperators, AnswerTheLecturesQuery) {
  const Integers chosen = pack({79, 111, 6, 15, 98, 4}, {1, 0, 1, 0, 1, 0});
  EXPECT_EQ(chosen, (Integers{79, 6, 98}));
  EXPECT_EQ(reduce_by_key({0, 0, 0}, chosen, Combine::max, 1), Integers{98});
}

TEST_P(VectorOperators, ScanAndPackAsALoopDoes) {
  for (const Index size : sizes) {
    const Integers values = draw(size, -1'000'000'000'000, 1'000'000'000'000);
    Integers expected(size);
    std::inclusive_scan(values.begin(), values.end(), expected.begin());
    EXPECT_EQ(scan(values), expected) << size;
    std::exclusive_scan(values.begin(), values.end(), expected.begin(), Integer{0});
    EXPECT_EQ(prescan(values), expected) << size;
    for (const Word one_in : {1, 3, 50'000}) {
      const Flags flags = draw_flags(size, one_in);
      Integers packed;
      for (Index item = 0; item < size; ++item) {
        expected[item] = values[item] + (item == 0 || flags[item] != 0 ? 0 : expected[item - 1]);
        if (flags[item] != 0) packed.push_back(values[item]);
      }
      EXPECT_EQ(segmented_scan(values, flags), expected) << size;
      EXPECT_EQ(pack(values, flags), packed) << size;
    }
  }
}

TEST_P(VectorOperators, FindTheRangesOfSeveralColumns) {
  for (const Index size : std::span(sizes).subspan(1)) {
    Integers values = draw(size, -1000, 1000);
    values.back() = Integer{1} << 40;
    Word varying = 0;
    for (const Integer value : values) varying |= value ^ values.front();
    const std::array all{Values{Column::constant(7)}, Values{Column::of(send(values))}};
    const std::vector<keyed::IntegerRange> ranges = vectors->ranges(all, size);
    const auto fields = [](const keyed::IntegerRange& one) { return std::tuple(one.least, one.most, one.varying); };
    EXPECT_EQ(fields(ranges[0]), fields({7, 7, 0})) << size;
    EXPECT_EQ(fields(ranges[1]), fields({std::ranges::min(values), values.back(), varying})) << size;
  }
}

TEST_P(VectorOperators, ReduceRunsOfAnyLength) {
  for (const Index size : sizes) {
    for (const Integer most_key : {Integer{0}, Integer{2}, size}) {
      Integers keys = draw(size, 0, most_key);
      std::ranges::sort(keys);
      const Integers values = draw(size, -1000, 1000);
      std::map<Integer, Integers> runs;
      for (Index item = 0; item < size; ++item) runs[keys[item]].push_back(values[item]);
      std::map<Combine, Integers> expected;
      for (const auto& [key, run] : runs) {
        expected[Combine::add].push_back(std::reduce(run.begin(), run.end()));
        expected[Combine::min].push_back(std::ranges::min(run));
        expected[Combine::max].push_back(std::ranges::max(run));
      }
      for (const Combine combine : {Combine::add, Combine::min, Combine::max}) {
        EXPECT_EQ(reduce_by_key(keys, values, combine, runs.size()), expected[combine]) << size;
      }
    }
  }
}

using Record = std::vector<Word>;

std::vector<Record> split(const std::vector<Word>& words, int width) {
  std::vector<Record> records;
  for (auto next = words.begin(); next != words.end(); next += width) records.emplace_back(next, next + width);
  return records;
}

/// Returns a record's key, with the most significant word first.
Record key_of(Record record, int key_bits) {
  for (int word = 0; word < std::ssize(record); ++word) record[word] &= low_bits(std::max(key_bits - 64 * word, 0));
  return {record.rbegin(), record.rend()};
}

TEST_P(VectorOperators, SortRecordsByKeysOfAnyWidth) {
  for (const auto& [width, key_bits] : {std::pair{1, 0}, {1, 9}, {1, 37}, {1, 64}, {2, 20}, {2, 65}, {5, 256}}) {
    for (const Index size : {1, 24, 25, 1000, 70001}) {
      std::vector<Word> words(size * width);
      // Many zeros make long runs of one digit, and ties.
      for (Word& word : words) word = random() % 3 == 0 ? random() << 60 : random() >> random() % 64;
      Records records{send(words), width};
      Records spare{send(words), width};
      vectors->sort(records, spare, size, key_bits);
      std::vector<Record> sorted = split(fetch(records.words, size * width), width);
      EXPECT_TRUE(std::ranges::is_sorted(sorted, {}, [&](const Record& record) { return key_of(record, key_bits); }));
      std::vector<Record> given = split(words, width);
      std::ranges::sort(given);
      std::ranges::sort(sorted);
      EXPECT_TRUE(sorted == given) << key_bits << " bits, " << size << " records";
    }
  }
}

TEST_P(VectorOperators, CompressToEveryWidthAndBack) {
  for (int bits = 1; bits <= 64; ++bits) {
    const Index size = 1025 + bits;
    const auto shift = static_cast<std::uint8_t>(std::min(64 - bits, bits % 3));
    Integers values(size);
    for (Integer& value : values) value = static_cast<Integer>(((random() & low_bits(bits)) << shift) - 77);
    Word* words = send(std::vector<Word>(divide_up(size * bits, 64)));
    const Column packed{words, 0, bits, -77, static_cast<std::uint8_t>(bits), shift};
    vectors->compress({Column::of(send(values))}, size, packed, words);
    Integer* out = send(Integers(size));
    vectors->load({packed}, size, out);
    EXPECT_EQ(fetch(out, size), values) << bits;
  }
}

}  // namespace
}  // namespace orefold::testing
