// Counts distinct values by setting a bit for each pair of a group and a value.

#include <cstring>

#include "engine/keyed/compiled_scans.hpp"
#include "kernels/keyed/cpu_blocks.hpp"

namespace orefold::keyed {
namespace {

/// A group's bits then fill a cache line, and take more room than its totals.
constexpr int least_value_bits = 9;
/// With more bits for each item, clearing and counting them costs as much as sorting the items.
constexpr Index most_bits_per_item = 32;
constexpr Index prefetch_distance = 16;

/// Holds a bit for every possible key. The bits of a group are consecutive.
class Bitmap {
 public:
  Bitmap(Workspace& workspace, int key_bits)
      : key_bits_(key_bits), buffer_(workspace.budget().allocate(Index{1} << (key_bits - 3), "distinct values")) {
    workspace.context().for_ranges(Index{1} << (key_bits - 6), 1,
                                   [&](Index first, Index last) { std::fill(words() + first, words() + last, 0); });
  }

  /// Sets the bits of a scan's keys. Threads may do so at once.
  void set(const ScanTask& scan) {
    std::array<Integer, block_items + prefetch_distance> keys{};
    Word* const all = words();
    for_blocks(scan.first, scan.first + scan.count, [&](Index first, Index length) {
      const Index count = evaluate_block({scan.program, first, length}, key_bits_, keys.data());
      for (Index item = 0; item < count; ++item) {
        __builtin_prefetch(all + (keys[item + prefetch_distance] >> 6), 1);
        const std::atomic_ref word(all[keys[item] >> 6]);
        const Word bit = Word{1} << (keys[item] & 63);
        if ((word.load(std::memory_order_relaxed) & bit) == 0) word.fetch_or(bit, std::memory_order_relaxed);
      }
    });
  }

  /// Returns how many of `count` bits from `first` are set, and the least and greatest offset among those.
  std::array<Integer, 3> summary(Index first, Index count) const {
    const Word* const own = words() + first / 64;
    const auto word_at = [&](Index at) {
      return own[at] & low_bits(static_cast<int>(std::min<Index>(count - 64 * at, 64)));
    };
    Integer set = 0;
    Index low = 0;
    Index high = divide_up(count, 64) - 1;
    for (Index at = 0; at <= high; ++at) set += std::popcount(word_at(at));
    if (set == 0) return {};
    while (word_at(low) == 0) ++low;
    while (word_at(high) == 0) --high;
    return {set, 64 * low + std::countr_zero(word_at(low)), 64 * high + 63 - std::countl_zero(word_at(high))};
  }

 private:
  Word* words() const { return buffer_.data<Word>(); }

  int key_bits_;
  Buffer buffer_;
};

bool suits_bitmap(const Workspace& workspace, const RecordLayout& layout, std::span<const PieceSlice> slices) {
  const Index most_bits = layout.items * most_bits_per_item;
  if (workspace.place() != host || layout.key_bits > 62 || (Index{1} << layout.key_bits) > most_bits) return false;
  Index bytes = Index{1} << (layout.key_bits - 2);  // This has room for the totals too.
  for (const PieceSlice& slice : slices) {
    if (const auto& blob = slice.piece->blob; blob && !blob->copy_at(host)) bytes += blob->bytes();
  }
  return bytes <= workspace.work_bytes() / 3 * 2;
}

/// Returns the summaries of the groups that have a value.
Pieces summarise_groups(Workspace& workspace, const Bitmap& bitmap, std::span<const KeyField> key, int key_bits,
                        Integer end) {
  const int value_bits = key.back().bits;
  const Index groups = Index{1} << (key_bits - value_bits);
  const Buffer room = allocate_records(workspace.budget(), groups, 4);
  const Records totals{room.data<Word>(), 4};
  workspace.context().for_ranges(groups, divide_up(end, 64) + 1, [&](Index first, Index last) {
    for (Index group = first; group < last; ++group) {
      totals[group][0] = group;
      std::ranges::copy(bitmap.summary(group << value_bits, end), totals[group] + 1);
    }
  });
  Index count = 0;
  for (Index group = 0; group < groups; ++group) {
    if (totals[group][1] != 0) std::memmove(totals[count++], totals[group], 4 * sizeof(Word));
  }
  if (count == 0) return {};
  std::vector<Values> columns;
  columns.reserve(key.size() + 2);
  int position = key_bits - value_bits;
  for (const auto [bits, least] : key.first(key.size() - 1))
    columns.push_back({totals.field(position -= bits, bits, least)});
  for (int lane = 1; lane < 4; ++lane) columns.push_back({totals.field(64 * lane, value_bits + 1)});
  return {workspace.make_piece(workspace.vectors(), columns, count)};
}

}  // namespace

std::optional<Pieces> count_distinct_in_bitmap(Workspace& workspace, std::span<const KeyField> key, Integer end,
                                               std::span<const ReduceInput> inputs) {
  const Grouping grouping{{key.begin(), key.end()}, {}};
  const std::vector<PieceSlice> slices = slices_of(inputs, {});
  const RecordLayout layout(grouping, slices);
  if (key.back().bits < least_value_bits || !suits_bitmap(workspace, layout, slices)) return std::nullopt;
  Bitmap bitmap(workspace, layout.key_bits);
  const CompiledScans compiled(workspace, grouping, layout, slices);
  // Neighbouring pieces often have the same groups, so threads that take whole ranges of them share few cache lines.
  const Index scans = std::ssize(compiled.scans);
  const Index ranges = std::min<Index>(scans, Index{2} * workspace.context().threads());
  workspace.context().run(ranges, [&](Index range, int /*worker*/) {
    for (Index scan = scans * range / ranges; scan < scans * (range + 1) / ranges; ++scan)
      bitmap.set(compiled.scans[scan]);
  });
  return summarise_groups(workspace, bitmap, key, layout.key_bits, end);
}

}  // namespace orefold::keyed
