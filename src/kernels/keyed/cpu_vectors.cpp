#include <cstring>
#include <numeric>

#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::keyed {
namespace {

constexpr Index threaded_share = 64 * block_items;

/// Calls `use(first, count, block)` on the loaded blocks of a range.
template <class Use>
void for_loaded(const Values& values, Index first, Index last, const Use& use) {
  IntegerBlock block;
  for_blocks(first, last, [&](Index start, Index count) {
    load_block(values, start, count, block.data());
    use(start, count, block.data());
  });
}

/// Reduces the runs of equal keys that start in a range, following the last one to its end before `limit`.
template <Combine combine>
void reduce_runs(const Column& keys, const Values& values, Index first, Index last, Index limit, Integer* out) {
  while (first > 0 && first < last && keys[first] == keys[first - 1]) ++first;
  if (first == last) return;
  while (last < limit && keys[last] == keys[last - 1]) ++last;
  Integer previous = keys[first];
  Integer total = identity_of(combine);
  IntegerBlock key_block;
  for_loaded(values, first, last, [&](Index start, Index count, const Integer* block) {
    load_block({keys}, start, count, key_block.data());
    for (Index item = 0; item < count; ++item) {
      const Integer goes_on = -Integer{key_block[item] == std::exchange(previous, key_block[item])};
      total = (combined(combine, total, block[item]) & goes_on) | (block[item] & ~goes_on);
      out += 1 + goes_on;
      *out = total;
    }
  });
}

/// Implements the vector operators on the CPU. Each thread takes shares of consecutive items.
class CpuVectors final : public Vectors {
 public:
  explicit CpuVectors(Context* context) : context_(context) {}

  void for_each(Index tasks, const std::function<void(Index, Vectors&)>& task) override {
    if (context_ == nullptr) {
      for (Index number = 0; number < tasks; ++number) task(number, *this);
      return;
    }
    context_->run(tasks, [&](Index number, int /*worker*/) { task(number, serial_vectors()); });
  }

  void copy(void* to, const void* from, Index bytes) override { std::memcpy(to, from, bytes); }
  void clear(void* memory, Index bytes) override { std::memset(memory, 0, bytes); }

  void load(const Values& values, Index count, Integer* out) override {
    for_shares(count, [&](Index /*share*/, Index first, Index last) {
      for_blocks(first, last, [&](Index start, Index length) { load_block(values, start, length, out + start); });
    });
  }

  std::vector<IntegerRange> ranges(std::span<const Values> all, Index count) override {
    const Index shares = std::max<Index>(shares_of(count), 1);
    std::vector<IntegerRange> found(all.size() * shares);
    for_each(std::ssize(found), [&](Index task, Vectors& /*own*/) {
      const Values& values = all[task / shares];
      const Integer reference = values.at(0);
      const Index share = task % shares;
      const Index items = values.column.is_constant() && values.guard.is_constant() ? 1 : count;
      const Index last = share + 1 == shares ? items : std::min((share + 1) * threaded_share, items);
      IntegerRange range;
      for_loaded(values, share * threaded_share, last, [&](Index /*start*/, Index length, const Integer* block) {
        range.include(range_of_block(block, length, reference));
      });
      found[task] = range;
    });
    std::vector<IntegerRange> result(all.size());
    for (Index task = 0; task < std::ssize(found); ++task) result[task / shares].include(found[task]);
    return result;
  }

  void compress(const Values& values, Index count, const Column& layout, Word* out) override {
    for_shares(count, [&](Index /*share*/, Index first, Index last) {
      for_loaded(values, first, last, [&](Index start, Index length, Integer* block) {
        compress_block(block, length, layout, out + start / 64 * layout.bits);
      });
    });
  }

  void scan(const Values& values, Index count, Integer* out) override { segmented_scan(values, nullptr, count, out); }

  void prescan(const Values& values, Index count, Integer* out) override {
    if (count == 0) return;
    out[0] = 0;
    scan(values, count - 1, out + 1);
  }

  /// Each share is scanned alone. Then the total of earlier shares is added to its items before its first flag.
  void segmented_scan(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override {
    std::vector<Index> open_ends(shares_of(count));
    for_shares(count, [&](Index share, Index first, Index last) {
      Integer total = 0;
      for_loaded(values, first, last, [&](Index start, Index length, const Integer* block) {
        for (Index item = 0; item < length; ++item) {
          const bool restarts = flags != nullptr && flags[start + item] != 0;
          out[start + item] = total = combined(Combine::add, restarts ? 0 : total, block[item]);
        }
      });
      open_ends[share] = flags != nullptr ? std::find(flags + first, flags + last, 1) - flags : last;
    });
    std::vector<Integer> before(open_ends.size());
    for (Index share = 1; share < std::ssize(before); ++share) {
      const Index first = share * threaded_share;
      before[share] = combined(Combine::add, out[first - 1], open_ends[share - 1] == first ? before[share - 1] : 0);
    }
    for_shares(count, [&](Index share, Index first, Index /*last*/) {
      for (Index item = first; share > 0 && item < open_ends[share]; ++item) {
        out[item] = combined(Combine::add, out[item], before[share]);
      }
    });
  }

  Index pack(const Values& values, const std::uint8_t* flags, Index count, Integer* out) override {
    const auto flagged = [&](Index first, Index last) { return std::count(flags + first, flags + last, 1); };
    const std::vector<Index> offsets = offsets_of(count, flagged);
    for_shares(count, [&](Index share, Index first, Index last) {
      Integer* next = out + offsets[share];
      for_loaded(values, first, last, [&](Index start, Index length, Integer* block) {
        Index kept = 0;
        for (Index item = 0; item < length; ++item) {
          block[kept] = block[item];
          kept += flags[start + item];
        }
        next = std::copy_n(block, kept, next);
      });
    });
    return offsets.back();
  }

  void sort(Records& records, Records& spare, Index count, int key_bits) override {
    touch_pages(spare, count);
    sort_on_cpu(context_, records, spare, count, key_bits);
  }

  void reduce_by_key(const Column& keys, const Values& values, Combine combine, Index count, Integer* out) override {
    const std::vector<Index> offsets = offsets_of(count, [&](Index first, Index last) {
      Index heads = 0;
      for (Index item = first; item < last && last < count; ++item) heads += item == 0 || keys[item] != keys[item - 1];
      return heads;
    });
    const auto reduce = combine == Combine::add   ? reduce_runs<Combine::add>
                        : combine == Combine::min ? reduce_runs<Combine::min>
                                                  : reduce_runs<Combine::max>;
    for_shares(count, [&](Index share, Index first, Index last) {
      reduce(keys, values, first, last, count, out + offsets[share]);
    });
  }

  void run_lengths(const Integer* starts, Index runs, Index end, Integer* out) override {
    for_shares(runs, [=](Index /*share*/, Index first, Index last) {
      for (Index run = first; run < last; ++run) out[run] = (run + 1 < runs ? starts[run + 1] : end) - starts[run];
    });
  }

  Index stage(std::span<const ScanTask> scans, Records out) override {
    std::vector<ScanTask> shares;
    Index unfiltered = 0;
    for (const ScanTask& scan : scans) {
      if (filter_length(scan.program) == 0) unfiltered += scan.count;
      for (Index done = 0; done < scan.count; done += threaded_share) {
        shares.push_back({scan.program, scan.first + done, std::min(threaded_share, scan.count - done)});
      }
    }
    touch_pages(out, unfiltered);
    std::atomic<Index> cursor{0};
    for_each(std::ssize(shares), [&](Index number, Vectors& /*own*/) {
      const ScanTask& share = shares[number];
      for_blocks(share.first, share.first + share.count,
                 [&](Index first, Index count) { stage_block({share.program, first, count}, out, cursor); });
    });
    return cursor;
  }

  Index flag_heads(Records records, Index count, int key_bits, std::uint8_t* flags) override {
    const auto flag = [=, mask = low_bits(key_bits)](Index first, Index last) {
      if (first == 0) flags[0] = 1;
      const Word* words = records.words;
      for (Index item = std::max<Index>(first, 1); item < last; ++item) {
        flags[item] = records.width == 1 ? ((words[item] ^ words[item - 1]) & mask) != 0
                                         : !records.have_same_key(item, item - 1, key_bits);
      }
      return std::count(flags + first, flags + last, 1);
    };
    return offsets_of(count, flag).back();
  }

  void gather(Records records, const Integer* positions, Index count, Records out) override {
    for_shares(count, [=](Index /*share*/, Index first, Index last) {
      for (int word = 0; word < records.width; ++word) {
        for (Index item = first; item < last; ++item) out[item][word] = records[positions[item]][word];
      }
    });
  }

  void mark(const Column& column, Index count, Integer origin, std::uint8_t* flags) override {
    for_shares(column.is_constant() ? std::min<Index>(count, 1) : count, [=](Index /*share*/, Index first, Index last) {
      for_loaded({column}, first, last, [=](Index /*start*/, Index length, const Integer* block) {
        mark_block(block, length, origin, flags);
      });
    });
  }

  void carry(Integer* low, Integer* high, Index count) override {
    for_shares(count, [=](Index /*share*/, Index first, Index last) {
      for (Index item = first; item < last; ++item) carry_digit(low[item], high[item]);
    });
  }

 private:
  void touch_pages(Records records, Index count) {
    if (context_ != nullptr) context_->touch_pages(records.words, count * records.width * Index{sizeof(Word)});
  }

  Index shares_of(Index count) const {
    return context_ != nullptr ? divide_up(count, threaded_share) : std::min<Index>(count, 1);
  }

  void for_shares(Index count, const std::function<void(Index share, Index first, Index last)>& work) {
    const Index shares = shares_of(count);
    for_each(shares, [&](Index share, Vectors& /*own*/) {
      work(share, share * threaded_share, share + 1 == shares ? count : (share + 1) * threaded_share);
    });
  }

  /// Returns the offset at which each share's outputs start, followed by their total number.
  std::vector<Index> offsets_of(Index count, const std::function<Index(Index first, Index last)>& outputs) {
    std::vector<Index> offsets(shares_of(count) + 1);
    for_shares(count, [&](Index share, Index first, Index last) { offsets[share + 1] = outputs(first, last); });
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
    return offsets;
  }

  Context* context_;  // If it is null, only the calling thread works.
};

}  // namespace

std::unique_ptr<Vectors> cpu_vectors(Context& context) {
  return std::make_unique<CpuVectors>(&context);
}

Vectors& serial_vectors() {
  static CpuVectors vectors(nullptr);
  return vectors;
}

}  // namespace orefold::keyed
