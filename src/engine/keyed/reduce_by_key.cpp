#include "engine/keyed/reduce_by_key.hpp"

#include <deque>

#include "engine/keyed/round.hpp"

namespace orefold::keyed {
namespace {

/// Digits have 32 bits, so that this many of them cannot overflow a sum.
constexpr Index most_round_items = Index{1} << 30;
constexpr Index least_piece_size = 32;

/// Returns whether the ranges of a piece's columns allow any item to pass the filter.
bool may_pass(const Piece& piece, std::span<const Condition> filter) {
  std::vector<bool> stack{true};
  for (const auto& [action, lookup] : filter) {
    if (action != Instruction::Action::test) {
      const bool top = stack.back();
      stack.pop_back();
      stack.back() = action == Instruction::Action::logical_and ? stack.back() && top : stack.back() || top;
      continue;
    }
    stack.push_back(true);
    const Values& values = lookup.term.values;
    if (!lookup.outer.empty()) continue;
    if (lookup.term.column == absent) stack.back() = values.at(0) != 0;
    if (lookup.term.column == absent || values.map != Map::table) continue;
    const IntegerRange& range = piece.ranges[lookup.term.column];
    if (range.spread() > static_cast<Word>(piece.size)) continue;
    const std::span entries(values.table + (range.least - values.origin), range.spread() + 1);
    stack.back() = std::ranges::any_of(entries, [](Integer entry) { return entry != 0; });
  }
  return stack.back();
}

/// Describes how the results of one round are read as the input of another, which merges them.
struct MergeInput {
  Grouping grouping;
  ReduceInput input;

  explicit MergeInput(Grouping first) : grouping(std::move(first)) {
    const auto fields = static_cast<int>(grouping.key.size());
    for (int field = 0; field < fields; ++field) input.key.push_back({{field}});
    for (int number = 0; Lane& lane : grouping.lanes) {
      input.sources.push_back(fields + number);
      lane.term = {number++, lane.counted_by, {.otherwise = identity_of(lane.combine)}};
    }
  }
};

/// Reduces slices on one device as an external merge sort does: in rounds that fit in memory, whose runs it merges.
class Reducer {
 public:
  Reducer(Workspace& workspace, const Grouping& grouping)
      : workspace_(workspace), grouping_(grouping), merge_input_(grouping) {}

  /// Reduces slices to one run. If it `will_be_merged` with other devices' runs, its pieces are small enough for that.
  SortedRun reduce(std::span<const PieceSlice> slices, bool will_be_merged) {
    const RecordLayout layout(grouping_, slices);
    const Index capacity = capacity_for(layout, is_dense(workspace_, grouping_, layout), bytes_to_open(slices));
    size_merges(layout, layout.items <= capacity && !will_be_merged);
    std::deque<SortedRun> runs;
    for (const std::vector<PieceSlice>& round : in_rounds(slices, capacity)) {
      runs.push_back(coalesced(reduce_round(workspace_, grouping_, round, piece_size_)));
    }
    return merge_all(std::move(runs));
  }

  /// Merges what several devices have made of these slices.
  SortedRun combine(std::span<const PieceSlice> slices, std::deque<SortedRun> runs) {
    size_merges(RecordLayout(grouping_, slices), false);
    return merge_all(std::move(runs));
  }

 private:
  void size_merges(RecordLayout layout, bool is_one_round) {
    // At worst, every lane is a whole word in the records of a merge.
    layout.width = static_cast<int>(divide_up(layout.key_bits + 1, 64) + std::ssize(grouping_.lanes));
    merge_capacity_ = capacity_for(layout, false, 8 * layout.width);
    piece_size_ = piece_size_for(layout, is_one_round);
  }

  SortedRun merge_all(std::deque<SortedRun> runs) {
    while (runs.size() > 1) runs.push_back(merge(take_runs(runs)));
    return std::move(runs.front());
  }

  /// Returns the average bytes for each item that opening the pieces would allocate.
  Index bytes_to_open(std::span<const PieceSlice> slices) const {
    Index bytes = 0;
    Index items = 0;
    for (const PieceSlice& slice : slices) {
      const std::shared_ptr<Blob>& blob = slice.piece->blob;
      if (blob && !blob->copy_at(workspace_.place())) bytes += blob->bytes();
      items += slice.count;
    }
    return divide_up(bytes, items);
  }

  /// Returns how many items a round can take. Two thirds of the work memory hold its records, and the rest the totals
  /// of its chunks.
  Index capacity_for(const RecordLayout& layout, bool dense, Index opening_bytes) const {
    const bool on_host = workspace_.place() == host;
    const Index sorting = 16 * layout.width + 16;
    const Index item_bytes = opening_bytes + (!dense ? sorting : (on_host ? 1 : 8 * layout.width));
    return std::clamp(workspace_.work_bytes() / 3 * 2 / item_bytes, 8 * least_piece_size, most_round_items);
  }

  /// Chooses the size of pieces. A merge holds a piece of each run, and each thread the uncompressed totals of one.
  Index piece_size_for(const RecordLayout& merged, bool is_one_round) const {
    const bool on_host = workspace_.place() == host;
    const Index holders = on_host ? workspace_.context().threads() : 1;
    const Index affordable = workspace_.work_bytes() / 3 / holders / totals_bytes(grouping_, merged);
    const Index size =
        std::min({Index{1} << (on_host ? 16 : 20), affordable, merge_capacity_ / (is_one_round ? 4 : 32)});
    return std::max(size, least_piece_size);
  }

  static std::vector<std::vector<PieceSlice>> in_rounds(std::span<const PieceSlice> slices, Index capacity) {
    std::vector<std::vector<PieceSlice>> rounds;
    Index room = 0;
    for (const PieceSlice& slice : slices) {
      for (Index done = 0; done < slice.count;) {
        if (room < slice.count - done && room < capacity) {
          rounds.emplace_back();
          room = capacity;
        }
        const Index count = std::min(room, slice.count - done);
        rounds.back().push_back({slice.input, slice.piece, slice.first + done, count});
        done += count;
        room -= count;
      }
    }
    return rounds;
  }

  SortedRun reduce_pieces(const SortedRun& pieces) {
    std::vector<PieceSlice> slices;
    for (const SortedPiece& sorted : pieces)
      slices.push_back({&merge_input_.input, &sorted.piece, 0, sorted.piece.size});
    return reduce_round(workspace_, merge_input_.grouping, slices, piece_size_);
  }

  static Index size_of(const SortedRun& run) {
    Index size = 0;
    for (const SortedPiece& sorted : run) size += sorted.piece.size;
    return size;
  }

  /// Joins the tiny pieces that a round leaves when many items share a key, as their descriptions would outweigh them.
  SortedRun coalesced(SortedRun run) {
    const Index size = size_of(run);
    if (run.size() > 1 && size < std::ssize(run) * piece_size_ / 8 && size <= merge_capacity_)
      return reduce_pieces(run);
    return run;
  }

  /// Takes as many runs as one merge can hold a piece of, and returns their pieces in the order of their first keys.
  SortedRun take_runs(std::deque<SortedRun>& runs) const {
    const Index most = std::max<Index>(merge_capacity_ / piece_size_ / 2, 2);
    SortedRun pieces;
    for (Index taken = 0; !runs.empty() && (taken < most || size_of(pieces) < merge_capacity_ / 2); ++taken) {
      std::ranges::move(runs.front(), std::back_inserter(pieces));
      runs.pop_front();
    }
    std::ranges::sort(pieces, {}, &SortedPiece::first_key);
    return pieces;
  }

  /// Merges pieces in rounds. A round's results below the first key still to come are final, and the rest join the
  /// next.
  SortedRun merge(SortedRun waiting) {
    SortedRun merged;
    SortedRun unfinished;
    for (auto next = waiting.begin(); next != waiting.end();) {
      Index size = size_of(unfinished);
      do {
        size += next->piece.size;
        unfinished.push_back(std::move(*next++));
      } while (next != waiting.end() && size + next->piece.size <= merge_capacity_);
      for (SortedPiece& result : coalesced(reduce_pieces(std::exchange(unfinished, {})))) {
        const bool is_final = next == waiting.end() || result.last_key < next->first_key;
        (is_final ? merged : unfinished).push_back(std::move(result));
      }
    }
    return merged;
  }

  Workspace& workspace_;
  const Grouping& grouping_;
  MergeInput merge_input_;
  Index merge_capacity_ = 0;
  Index piece_size_ = 0;
};

}  // namespace

std::vector<PieceSlice> slices_of(std::span<const ReduceInput> inputs, DeviceShare share) {
  std::vector<PieceSlice> slices;
  Index number = 0;
  for (const ReduceInput& input : inputs) {
    for (const Piece& piece : input.pieces) {
      if (share.has(number++) && may_pass(piece, input.filter)) slices.push_back({&input, &piece, 0, piece.size});
    }
  }
  return slices;
}

Pieces reduce_by_key(Workspace& workspace, const Grouping& grouping, std::span<const ReduceInput> inputs) {
  std::deque<SortedRun> runs(workspace.devices());
  workspace.on_each_device([&](Workspace& own, DeviceShare share) {
    const std::vector<PieceSlice> slices = slices_of(inputs, share);
    if (!slices.empty()) runs[share.member] = Reducer(own, grouping).reduce(slices, share.members > 1);
  });
  std::erase_if(runs, [](const SortedRun& run) { return run.empty(); });
  if (runs.empty()) return {};
  SortedRun whole = runs.size() == 1 ? std::move(runs.front())
                                     : Reducer(workspace, grouping).combine(slices_of(inputs, {}), std::move(runs));
  Pieces result;
  result.reserve(whole.size());
  for (SortedPiece& sorted : whole) result.push_back(std::move(sorted.piece));
  return result;
}

}  // namespace orefold::keyed
