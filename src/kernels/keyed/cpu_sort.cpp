// A radix sort. The highest digits split the records until a part fits in the cache, where the lowest go first.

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

struct Digit {
  int position;
  int bits;

  Index values() const { return Index{1} << bits; }
};

/// A stretch of the records. It moves between two arrays, and must end in the first.
struct Part {
  Index first;
  Index count;
  int key_bits;  // Those above are the same in all of it.
  bool is_in_spare;
};

/// Turns the counts of [share][digit] into the first place of each. Going down the columns would miss the cache.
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

/// `fixed_width` is the records' width, or 0 for any.
template <int fixed_width>
class Sorter {
 public:
  Sorter(Records records, Records spare) : records_(records), spare_(spare) {}

  void sort(Part part) const {
    if (part.count <= few_records) return insert_all(part);
    part.key_bits = varying_bits(part, 0, part.count);
    const int widest = std::min<int>(std::bit_width(static_cast<Word>(part.count)), most_digit_bits);
    if (part.key_bits <= (part.count * width() <= cached_words ? 3 * widest : 0)) return sort_from_lowest(part, widest);
    const Digit digit = top_digit(part, std::min(widest - 1, splitting_bits));
    std::vector<Index> ends(digit.values());
    move_by(part, digit, ends.data());
    for (const Part& bucket : buckets_of(part, digit, ends.data())) sort(bucket);
  }

  void sort(Context& context, Part part) const {
    const Index shares = std::min<Index>(divide_up(part.count, 1 << 14), 4 * context.threads() + (part.count >> 22));
    const auto for_shares = [&](const auto& work) {
      context.run(shares, [&](Index share, int /*worker*/) {
        work(share, part.count * share / shares, part.count * (share + 1) / shares);
      });
    };
    std::vector<int> varying(shares);
    for_shares([&](Index share, Index first, Index last) { varying[share] = varying_bits(part, first, last); });
    part.key_bits = std::ranges::max(varying);
    if (part.key_bits == 0) {
      return for_shares([&](Index /*share*/, Index first, Index last) {
        bring_home({part.first + first, last - first, 0, part.is_in_spare});
      });
    }

    const Digit digit = top_digit(part, splitting_bits);
    std::vector<Index> cursors(shares * digit.values());
    const auto cursors_of = [&](Index share) { return &cursors[share * digit.values()]; };
    for_shares([&](Index share, Index first, Index last) { count(part, first, last, digit, cursors_of(share)); });
    counts_to_cursors(cursors, digit.values());
    for_shares([&](Index share, Index first, Index last) { scatter(part, first, last, digit, cursors_of(share)); });

    const std::vector<Part> buckets = buckets_of(part, digit, cursors_of(shares - 1));
    const Index large = std::clamp<Index>(part.count / (2 * context.threads()), least_threaded_records, 1 << 23);
    context.run(std::ssize(buckets), [&](Index bucket, int /*worker*/) {
      if (buckets[bucket].count < large) sort(buckets[bucket]);
    });
    for (const Part& bucket : buckets) {
      if (bucket.count >= large) sort(context, bucket);
    }
  }

 private:
  int width() const { return fixed_width > 0 ? fixed_width : records_.width; }
  Word* words_of(const Part& part) const { return (part.is_in_spare ? spare_ : records_)[part.first]; }
  Word* other_words(const Part& part) const { return (part.is_in_spare ? records_ : spare_)[part.first]; }

  static Word digit_of(const Word* record, Digit digit) {
    if constexpr (fixed_width == 1) return *record >> digit.position & ((Word{1} << digit.bits) - 1);
    return bits_at(record, digit.position, digit.bits);
  }

  static Digit top_digit(const Part& part, int most_bits) {
    const int bits = std::min(part.key_bits, most_bits);
    return {part.key_bits - bits, bits};
  }

  static std::vector<Part> buckets_of(const Part& part, Digit digit, const Index* ends) {
    std::vector<Part> buckets;
    for (Index value = 0, start = 0; value < digit.values(); start = ends[value++]) {
      if (ends[value] == start) continue;
      buckets.push_back({part.first + start, ends[value] - start, digit.position, !part.is_in_spare});
    }
    return buckets;
  }

  /// The width of the key bits in which these records differ from the part's first.
  int varying_bits(const Part& part, Index first, Index last) const {
    const Word* words = words_of(part);
    for (auto word = static_cast<int>(divide_up(part.key_bits, 64)) - 1; word >= 0; --word) {
      const Word mask = low_bits(part.key_bits - 64 * word);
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

  void count(const Part& part, Index first, Index last, Digit digit, Index* counts) const {
    const auto read = [=, words = words_of(part), width = width()](Index item) {
      return digit_of(words + item * width, digit);
    };
    for_each_read(first, last, read, [=](Index /*item*/, Integer value) { ++counts[value]; });
  }

  void scatter(const Part& part, Index first, Index last, Digit digit, Index* cursors) const {
    const Word* from = words_of(part);
    Word* to = other_words(part);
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

  /// Leaves the end of each digit's records in `ends`.
  void move_by(const Part& part, Digit digit, Index* ends) const {
    std::fill_n(ends, digit.values(), 0);
    count(part, 0, part.count, digit, ends);
    std::exclusive_scan(ends, ends + digit.values(), ends, Index{0});
    scatter(part, 0, part.count, digit, ends);
  }

  void sort_from_lowest(Part part, int widest) const {
    std::array<Index, 1 << most_digit_bits> ends;
    for (int done = 0; done < part.key_bits; part.is_in_spare = !part.is_in_spare) {
      const int left = part.key_bits - done;
      const auto bits = static_cast<int>(divide_up(left, divide_up(left, widest)));
      move_by(part, {done, bits}, ends.data());
      done += bits;
    }
    bring_home(part);
  }

  void bring_home(const Part& part) const {
    if (part.is_in_spare) std::copy_n(words_of(part), part.count * width(), other_words(part));
  }

  static bool precedes(const Word* one, const Word* other, int key_bits) {
    for (auto word = static_cast<int>(divide_up(key_bits, 64)) - 1; word >= 0; --word) {
      const Word mask = low_bits(key_bits - 64 * word);
      if ((one[word] & mask) != (other[word] & mask)) return (one[word] & mask) < (other[word] & mask);
    }
    return false;
  }

  void insert_all(const Part& part) const {
    bring_home(part);
    Word* const first = records_[part.first];
    for (Index item = 1; item < part.count; ++item) {
      Word* record = first + item * width();
      for (; record > first && precedes(record, record - width(), part.key_bits); record -= width()) {
        std::swap_ranges(record - width(), record, record);
      }
    }
  }

  Records records_;
  Records spare_;
};

}  // namespace

void sort_on_cpu(Context* context, Records records, Records spare, Index count, int key_bits) {
  const Part whole{0, count, key_bits, false};
  const auto sort_with = [&](const auto& sorter) {
    if (context != nullptr && count >= least_threaded_records) return sorter.sort(*context, whole);
    sorter.sort(whole);
  };
  if (records.width == 1) return sort_with(Sorter<1>(records, spare));
  if (records.width == 2) return sort_with(Sorter<2>(records, spare));
  sort_with(Sorter<0>(records, spare));
}

}  // namespace orefold::keyed
