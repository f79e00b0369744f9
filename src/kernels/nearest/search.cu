#include "kernels/nearest/search.cuh"

namespace orefold::gpu::nearest {
namespace {

/// A round takes this many times the references before it, and so finds that many times a list's length.
constexpr Index growth = 3;

/// Refining a pair costs about as much as filtering this many by direct differences.
constexpr int refining_cost = 32;

constexpr Index most_mask_bytes = Index{256} << 20;

__global__ void empty_lists(NeighborLists lists, RowSelection chosen) {
  for (Index item = first_item(); item < Index{chosen.count} * lists.length; item += item_step()) {
    const int position = chosen.at(static_cast<int>(item / lists.length));
    lists.entries[Index{position} * lists.length + item % lists.length] = no_entry();
    if (item % lists.length == 0) lists.ceilings[position] = never;
  }
}

__global__ void find_short_lists(NeighborLists lists, int count, IndexList::View found) {
  for (Index position = first_item(); position < count; position += item_step()) {
    if (lists.entries[(position + 1) * lists.length - 1].key <= lists.ceilings[position]) continue;
    found.numbers[atomicAdd(found.size, 1)] = static_cast<int>(position);
  }
}

/// Runs a search's rounds, which take the references in growing ranges. Each gets the cheapest filter that leaves a
/// query few candidates.
class RoundRunner {
 public:
  RoundRunner(Context& context, Budget& budget, const SearchJob& search)
      : context_(context),
        search_(search),
        crowded_(budget, search.queries.order.count),
        tied_(budget, search.queries.order.count),
        floats_help_(search.queries.vectors.fit_floats && search.references.vectors.fit_floats) {
    const Index panel_bytes = Index{search.queries.order.count} * reference_panel / 8;
    const Index room = std::min(most_mask_bytes, budget.available() / 2);
    panels_ = std::clamp<Index>(room / panel_bytes, 1, divide_up(search.references.order.count, reference_panel));
    mask_ = budget.allocate(panels_ * panel_bytes, "candidates");
  }

  /// With `guesses`, ceilings come down to where the lists will very likely end, and may come down too far.
  void run(const RowSelection& subset, bool guesses) {
    const Index count = search_.references.order.count;
    Index rank = search_.lists.length;
    for (Index first = 0, last = 0; first < count; first = last) {
      const Index seen = search_.known + first;
      const Index reach = (first / reference_panel + panels_) * reference_panel;
      last = std::min({first + round_up(std::max<Index>(growth * seen, 1), word_bits), reach, count});
      const Index expected = seen < rank ? last - first : divide_up(rank * (last - first), seen);
      if (guesses) rank = likely_rank(search_.lists.length, static_cast<double>(last) / static_cast<double>(count));
      const CandidateMask mask{mask_.data<MaskWord>(), static_cast<int>(panels_ * reference_panel / word_bits)};
      run_round({search_.queries, search_.references, search_.first_row, search_.lists, subset, static_cast<int>(first),
                 static_cast<int>(last), mask, static_cast<int>(rank)},
                static_cast<int>(std::min(8 + 4 * expected + (last - first) / refining_cost, last - first)));
    }
  }

 private:
  void run_round(SearchRound round, int most) {
    const auto leaves_crowded = [&](IndexList& crowded) {
      refine(round, most, crowded.emptied());
      round.subset = most < round.last - round.first ? crowded.order() : RowSelection{};
      context_.poll();
      return round.subset.count > 0;
    };
    // The sketch is of all the queries, so a subset starts with direct differences.
    if (round.subset.list == nullptr) {
      mark_on_tensor_cores(round);
      if (!leaves_crowded(crowded_)) return;
    }
    if (floats_help_) {
      const Index tried = round.subset.count;
      mark_in_floats(round, search_.frame.filter_scale());
      if (!leaves_crowded(tied_)) return;
      floats_help_ = 3 * Index{round.subset.count} < 2 * tried;
    }
    mark_exactly(round);
    refine(round, INT_MAX, {});
  }

  void mark_on_tensor_cores(const SearchRound& round) const {
    const int queries = round.subset.count;
    const Tiling tiling{round.queries.sketch,
                        round.references.sketch,
                        static_cast<int>(divide_up(queries, query_panel)),
                        round.first / reference_panel,
                        static_cast<int>(divide_up(round.last, reference_panel)),
                        4};
    multiply(tiling, MarkCandidates{round.mask, round.lists.ceilings, queries, search_.frame.scale()});
  }

  Context& context_;
  const SearchJob& search_;
  IndexList crowded_;
  IndexList tied_;
  bool floats_help_;  // The float32 filter does not help among exact ties.
  Index panels_;      // The mask has room for this many panels.
  Buffer mask_;
};

}  // namespace

void reset(const NeighborLists& lists, const RowSelection& chosen) {
  launch(empty_lists, grid_for(Index{chosen.count} * lists.length), lists, chosen);
}

void run(Context& context, Budget& budget, const SearchJob& search) {
  const int count = search.queries.order.count;
  if (count == 0) return;
  IndexList underfilled(budget, count);
  RoundRunner rounds(context, budget, search);
  // Lists that start empty can be made again if a guess proves wrong.
  const bool guesses = search.known == 0 && search.lists.length > 6;
  rounds.run({count}, guesses);
  if (!guesses) return;
  launch(find_short_lists, grid_for(count), search.lists, count, underfilled.emptied());
  if (const RowSelection again = underfilled.order(); again.count > 0) {
    reset(search.lists, again);
    rounds.run(again, false);
  }
}

}  // namespace orefold::gpu::nearest
