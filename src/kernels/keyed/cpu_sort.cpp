// This radix sort partitions records by their highest digits (MSD) until a partition fits in the cache, and then sorts
// that from its lowest digit up (LSD).

#include <cstring>
#include <numeric>

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::keyed {
namespace {

constexpr int most_digit_bits = 11;
constexpr int splitting_bits = 10;
constexpr Index cached_words = 1 << 15;
constexpr Index few_records = 24;
constexpr Index least_threaded_records = 1 << 16;

/// A digit is the range of key bits that one pass of the sort orders by.
struct Digit {
  int position;
  int bits;

  Index values() const { return Index{1} << bits; }
};

/// A partition is a range of the records. It moves between two arrays, and must end in the first.
struct Partition {
  Index first;
  Index count;
  int key_bits;  // The bits above these are the same in all its records.
  bool is_in_spare;
};

/// Turns the counts of [share][digit] into the first position of each. Going down the columns would miss the cache.
void counts_to_cursors(std::span<Index> table, Index digits) {
  std::vector<Index> next(digits);
  for (auto row = table.begin(); row != table.end(); row += digits) {
    for (Index digit = 0; digit < digits; ++digit) next[digit] += row[digit];
  }
  std::exclusive_scan(next.begin(), next.end(), next.begin(), Index{0});
  for (auto row = table.begin(); row != table.end(); row += digits) {
    for (Index digit = 0; digit < digits; ++digit) next[digit] += std::exchange(row[digit], next[digit]);
  }
}

/// Sorts records by key. `fixed_width` is the records' width, or 0 for any.
template <int fixed_width>
class RadixSorter {
 public:
  RadixSorter(Records records, Records spare) : records_(records), spare_(spare) {}

  void sort(Partition partition) const {
    if (partition.count <= few_records) return insertion_sort(partition);
    partition.key_bits = varying_bits(partition, 0, partition.count);
    const int widest = std::min<int>(std::bit_width(static_cast<Word>(partition.count)), most_digit_bits);
    if (partition.key_bits <= (partition.count * width() <= cached_words ? 3 * widest : 0))
      return lsd_sort(partition, widest);
    const Digit digit = top_digit(partition, std::min(widest - 1, splitting_bits));
    std::vector<Index> ends(digit.values());
    partition_by(partition, digit, ends.data());
    for (const Partition& bucket : buckets_of(partition, digit, ends.data())) sort(bucket);
  }

  void sort(Context& context, Partition partition) const {
    const Index shares =
        std::min<Index>(divide_up(partition.count, 1 << 14), 4 * context.threads() + (partition.count >> 22));
    const auto for_shares = [&](const auto& work) {
      context.run(shares, [&](Index share, int /*worker*/) {
        work(share, partition.count * share / shares, partition.count * (share + 1) / shares);
      });
    };
    std::vector<int> varying(shares);
    for_shares([&](Index share, Index first, Index last) { varying[share] = varying_bits(partition, first, last); });
    partition.key_bits = std::ranges::max(varying);
    if (partition.key_bits == 0) {
      return for_shares([&](Index /*share*/, Index first, Index last) {
        copy_back({partition.first + first, last - first, 0, partition.is_in_spare});
      });
    }

    const Digit digit = top_digit(partition, splitting_bits);
    std::vector<Index> cursors(shares * digit.values());
    const auto cursors_of = [&](Index share) { return &cursors[share * digit.values()]; };
    for_shares([&](Index share, Index first, Index last) { count(partition, first, last, digit, cursors_of(share)); });
    counts_to_cursors(cursors, digit.values());
    for_shares(
        [&](Index share, Index first, Index last) { scatter(partition, first, last, digit, cursors_of(share)); });

    const std::vector<Partition> buckets = buckets_of(partition, digit, cursors_of(shares - 1));
    const Index large = std::clamp<Index>(partition.count / (2 * context.threads()), least_threaded_records, 1 << 23);
    context.run(std::ssize(buckets), [&](Index bucket, int /*worker*/) {
      if (buckets[bucket].count < large) sort(buckets[bucket]);
    });
    for (const Partition& bucket : buckets) {
      if (bucket.count >= large) sort(context, bucket);
    }
  }

 private:
  int width() const { return fixed_width > 0 ? fixed_width : records_.width; }
  Word* words_of(const Partition& partition) const {
    return (partition.is_in_spare ? spare_ : records_)[partition.first];
  }
  Word* other_words(const Partition& partition) const {
    return (partition.is_in_spare ? records_ : spare_)[partition.first];
  }

  static Word digit_of(const Word* record, Digit digit) {
    if constexpr (fixed_width == 1) return *record >> digit.position & ((Word{1} << digit.bits) - 1);
    return bits_at(record, digit.position, digit.bits);
  }

  static Digit top_digit(const Partition& partition, int most_bits) {
    const int bits = std::min(partition.key_bits, most_bits);
    return {partition.key_bits - bits, bits};
  }

  static std::vector<Partition> buckets_of(const Partition& partition, Digit digit, const Index* ends) {
    std::vector<Partition> buckets;
    for (Index value = 0, start = 0; value < digit.values(); start = ends[value++]) {
      if (ends[value] == start) continue;
      buckets.push_back({partition.first + start, ends[value] - start, digit.position, !partition.is_in_spare});
    }
    return buckets;
  }

  /// Returns the width of the key bits in which these records differ from the partition's first.
  int varying_bits(const Partition& partition, Index first, Index last) const {
    const Word* words = words_of(partition);
    for (auto word = static_cast<int>(divide_up(partition.key_bits, 64)) - 1; word >= 0; --word) {
      const Word mask = low_bits(partition.key_bits - 64 * word);
      Word differences = 0;
      // Nothing is left to learn once the top bit has differed.
      for (Index start = first; start < last && differences <= mask / 2; start += block_items) {
        for (Index item = start; item < std::min(start + block_items, last); ++item) {
          differences |= (words[item * width() + word] ^ words[word]) & mask;
        }
      }
      if (differences != 0) return 64 * word + static_cast<int>(std::bit_width(differences));
    }
    return 0;
  }

  /// Calls `use(item, digits)` on groups of records. Their loads come before any store whose address they decide, as a
  /// processor that does not speculate past stores would otherwise take the records one at a time.
  template <class Use>
  void for_groups(const Word* words, Index first, Index last, Digit digit, const Use& use) const {
    constexpr Index group = 8;
    const auto take = [&]<std::size_t size>(std::array<Word, size> digits) {
      for (std::size_t next = 0; next < size; ++next) digits[next] = digit_of(words + (first + next) * width(), digit);
      use(first, digits);
    };
    for (; first + group <= last; first += group) take(std::array<Word, group>{});
    for (; first < last; ++first) take(std::array<Word, 1>{});
  }

  void count(const Partition& partition, Index first, Index last, Digit digit, Index* counts) const {
    const auto read = [=, words = words_of(partition), width = width()](Index item) {
      return digit_of(words + item * width, digit);
    };
    for_each_read(first, last, read, [=](Index /*item*/, Integer value) { ++counts[value]; });
  }

  void scatter(const Partition& partition, Index first, Index last, Digit digit, Index* cursors) const {
    const Word* from = words_of(partition);
    Word* to = other_words(partition);
    for_groups(from, first, last, digit, [=, words = width()](Index item, auto places) {
      auto singles = places;
      if constexpr (fixed_width == 1) std::memcpy(singles.data(), from + item, sizeof singles);
      for (Word& place : places) place = cursors[place]++;
      for (std::size_t next = 0; next < places.size(); ++next) {
        if constexpr (fixed_width == 1) {
          to[places[next]] = singles[next];
        } else {
          for (int word = 0; word < words; ++word) to[places[next] * words + word] = from[(item + next) * words + word];
        }
      }
    });
  }

  /// Moves the records to the other array in the order of one digit, and leaves the end of each bucket in `ends`.
  void partition_by(const Partition& partition, Digit digit, Index* ends) const {
    std::fill_n(ends, digit.values(), 0);
    count(partition, 0, partition.count, digit, ends);
    std::exclusive_scan(ends, ends + digit.values(), ends, Index{0});
    scatter(partition, 0, partition.count, digit, ends);
  }

  void lsd_sort(Partition partition, int widest) const {
    std::array<Index, 1 << most_digit_bits> ends;
    for (int done = 0; done < partition.key_bits; partition.is_in_spare = !partition.is_in_spare) {
      const int left = partition.key_bits - done;
      const auto bits = static_cast<int>(divide_up(left, divide_up(left, widest)));
      partition_by(partition, {done, bits}, ends.data());
      done += bits;
    }
    copy_back(partition);
  }

  void copy_back(const Partition& partition) const {
    if (partition.is_in_spare) std::copy_n(words_of(partition), partition.count * width(), other_words(partition));
  }

  static bool precedes(const Word* one, const Word* other, int key_bits) {
    for (auto word = static_cast<int>(divide_up(key_bits, 64)) - 1; word >= 0; --word) {
      const Word mask = low_bits(key_bits - 64 * word);
      if ((one[word] & mask) != (other[word] & mask)) return (one[word] & mask) < (other[word] & mask);
    }
    return false;
  }

  void insertion_sort(const Partition& partition) const {
    copy_back(partition);
    Word* const first = records_[partition.first];
    for (Index item = 1; item < partition.count; ++item) {
      Word* record = first + item * width();
      for (; record > first && precedes(record, record - width(), partition.key_bits); record -= width()) {
        std::swap_ranges(record - width(), record, record);
      }
    }
  }

  Records records_;
  Records spare_;
};

}  // namespace

void sort_on_cpu(Context* context, Records records, Records spare, Index count, int key_bits) {
  const Partition whole{0, count, key_bits, false};
  const auto sort_with = [&](const auto& sorter) {
    if (context != nullptr && count >= least_threaded_records) return sorter.sort(*context, whole);
    sorter.sort(whole);
  };
  if (records.width == 1) return sort_with(RadixSorter<1>(records, spare));
  if (records.width == 2) return sort_with(RadixSorter<2>(records, spare));
  sort_with(RadixSorter<0>(records, spare));
}

}  // namespace orefold::keyed
