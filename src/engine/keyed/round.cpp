#include "engine/keyed/round.hpp"

#include "engine/keyed/compiled_scans.hpp"

namespace orefold::keyed {
namespace {

bool counts_items(const Lane& lane) {
  const auto& [column, guard, values] = lane.term;
  return lane.combine == Combine::add && column == absent && guard == absent && values.at(0) == 1;
}

/// Reduces one round's slices to a sorted run, through dense arrays or by sorting.
class RoundReducer {
 public:
  RoundReducer(Workspace& workspace, const Grouping& grouping, std::span<const PieceSlice> slices, Index piece_size)
      : workspace_(workspace),
        grouping_(grouping),
        slices_(slices),
        layout_(grouping, slices),
        piece_size_(piece_size),
        chunk_size_(chunk_size()) {}

  SortedRun reduce() {
    if (!is_dense(workspace_, grouping_, layout_)) return sort_and_reduce();
    const CompiledScans programs(workspace_, grouping_, layout_, slices_);
    return compress(workspace_.vectors(), reduce_densely(workspace_, grouping_, layout_, programs.scans));
  }

 private:
  /// Returns the records in a chunk. A thread takes what stays in its cache, and a GPU takes as many as it could hold
  /// totals for if each had its own key.
  Index chunk_size() const {
    if (workspace_.place() == host) return piece_size_;
    return std::max(piece_size_, workspace_.work_bytes() / 3 / totals_bytes(grouping_, layout_));
  }

  SortedRun sort_and_reduce() {
    Vectors& vectors = workspace_.vectors();
    Buffer room = allocate_records(workspace_.budget(), layout_.items, layout_.width);
    Records records{room.data<Word>(), layout_.width};
    const Index count = vectors.stage(CompiledScans(workspace_, grouping_, layout_, slices_).scans, records);
    {
      Buffer more_room = allocate_records(workspace_.budget(), count, layout_.width);
      Records spare{more_room.data<Word>(), layout_.width};
      vectors.sort(records, spare, count, layout_.key_bits);
      if (records.words != room.data<Word>()) std::swap(room, more_room);
    }
    const std::vector<Index> starts = chunk_starts(records, count);
    std::vector<SortedRun> chunks(starts.size() - 1);
    vectors.for_each(std::ssize(chunks), [&](Index chunk, Vectors& own) {
      chunks[chunk] = compress(own, reduce_sorted(own, records.from(starts[chunk]), starts[chunk + 1] - starts[chunk]));
    });
    SortedRun run;
    for (SortedRun& chunk : chunks) std::ranges::move(chunk, std::back_inserter(run));
    return run;
  }

  /// Splits sorted records into chunks, each of which ends where a key ends.
  std::vector<Index> chunk_starts(Records records, Index count) const {
    Vectors& vectors = workspace_.vectors();
    std::vector<Index> starts{0};
    while (starts.back() < count) {
      Index low = std::min(starts.back() + chunk_size_, count);
      const std::vector<Word> last_key = low < count ? key_at(vectors, records[low - 1]) : std::vector<Word>{};
      for (Index high = count; low < high;) {
        const Index middle = low + (high - low) / 2;
        const bool is_same = key_at(vectors, records[middle]) == last_key;
        (is_same ? low : high) = is_same ? middle + 1 : middle;
      }
      starts.push_back(low);
    }
    return starts;
  }

  Totals reduce_sorted(Vectors& vectors, Records records, Index count) const {
    Budget& budget = workspace_.budget();
    const Buffer flags = budget.allocate(count, "sorting");
    auto* heads = flags.data<std::uint8_t>();
    Totals totals(budget, vectors.flag_heads(records, count, layout_.key_bits, heads), layout_.width, grouping_);
    {
      const Buffer positions = budget.allocate(8 * totals.count, "sorting");
      vectors.pack({Column::counting()}, heads, count, positions.data<Integer>());
      vectors.gather(records, positions.data<Integer>(), totals.count, totals.keys);
      for (Index number = 0; number < std::ssize(grouping_.lanes); ++number) {
        if (!counts_items(grouping_.lanes[number])) continue;
        vectors.run_lengths(positions.data<Integer>(), totals.count, count, totals.lane(number));
      }
    }
    const bool is_wide = layout_.key_bits > 64 && !grouping_.lanes.empty();
    const Buffer numbers = is_wide ? budget.allocate(8 * count, "sorting") : Buffer{};
    if (is_wide) vectors.scan({Column::of(heads)}, count, numbers.data<Integer>());
    const Column keys = is_wide ? Column::of(numbers.data<Integer>()) : layout_.key_of(records);
    const std::vector<Column> sources = layout_.sources_of(records);
    for (Index number = 0; number < std::ssize(grouping_.lanes); ++number) {
      const Lane& lane = grouping_.lanes[number];
      if (is_all_zeros(lane)) {
        vectors.clear(totals.lane(number), 8 * totals.count);
      } else if (!counts_items(lane)) {
        vectors.reduce_by_key(keys, lane.term.bound_to(sources), lane.combine, count, totals.lane(number));
      }
    }
    return totals;
  }

  SortedRun compress(Vectors& vectors, const Totals& totals) const {
    std::vector<Values> columns;
    columns.reserve(grouping_.key.size() + grouping_.lanes.size());
    int position = layout_.key_bits;
    for (const auto [bits, least] : grouping_.key)
      columns.push_back({totals.keys.field(position -= bits, bits, least)});
    for (Index number = 0; number < std::ssize(grouping_.lanes); ++number) {
      const Lane& lane = grouping_.lanes[number];
      if (lane.carries) vectors.carry(totals.lane(number), totals.lane(number + 1), totals.count);
      columns.push_back({Column::of(totals.lane(number))});
      if (lane.counted_by == absent) continue;
      // The identity would make the column 64 bits wide.
      columns.back().guard = Column::of(totals.lane(lane.counted_by));
      columns.back().otherwise = layout_.sources[lane.term.column].least;
    }
    SortedRun run(divide_up(totals.count, piece_size_));
    vectors.for_each(std::ssize(run), [&](Index number, Vectors& own) {
      const Index first = number * piece_size_;
      const Index size = std::min(piece_size_, totals.count - first);
      std::vector<Values> parts = columns;
      for (Values& part : parts) part = part.from(first);
      run[number] = {workspace_.make_piece(own, parts, size), key_at(own, totals.keys[first]),
                     key_at(own, totals.keys[first + size - 1])};
    });
    return run;
  }

  std::vector<Word> key_at(Vectors& vectors, const Word* record) const {
    std::vector<Word> key(divide_up(layout_.key_bits, 64));
    if (key.empty()) return key;
    vectors.copy(key.data(), record, 8 * std::ssize(key));
    key.back() &= low_bits((layout_.key_bits - 1) % 64 + 1);
    std::ranges::reverse(key);
    return key;
  }

  Workspace& workspace_;
  const Grouping& grouping_;
  std::span<const PieceSlice> slices_;
  RecordLayout layout_;
  Index piece_size_;
  Index chunk_size_;
};

}  // namespace

RecordLayout::RecordLayout(const Grouping& grouping, std::span<const PieceSlice> slices) {
  for (const KeyField& field : grouping.key) key_bits += field.bits;
  for (const auto& [input, piece, first, count] : slices) {
    items += count;
    is_filtered = is_filtered || !input->filter.empty();
    sources.resize(input->sources.size());
    for (std::size_t source = 0; source < sources.size(); ++source) {
      const int column = input->sources[source];
      sources[source].include(column != absent ? piece->ranges[column] : IntegerRange{0, 0});
    }
  }
  Index bits = key_bits;
  for (const IntegerRange& source : sources) bits += source.bits();
  width = static_cast<int>(std::max<Index>(divide_up(bits, 64), 1));
}

std::vector<Column> RecordLayout::sources_of(Records records) const {
  std::vector<Column> columns;
  int position = key_bits;
  for (const IntegerRange& source : sources) {
    columns.push_back(records.field(position, source.bits(), source.least));
    position += source.bits();
  }
  return columns;
}

Totals::Totals(Budget& budget, Index count, int width, const Grouping& grouping)
    : count(count),
      key_words(allocate_records(budget, count, width)),
      keys{key_words.data<Word>(), width},
      lanes(budget.allocate(8 * count * std::ssize(grouping.lanes), "aggregates")) {}

SortedRun reduce_round(Workspace& workspace, const Grouping& grouping, std::span<const PieceSlice> slices,
                       Index piece_size) {
  return RoundReducer(workspace, grouping, slices, piece_size).reduce();
}

}  // namespace orefold::keyed
