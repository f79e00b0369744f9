// A thread walks one tile, from the totals of those before it, and judges every split on its way.

#include "mining/tree/gpu_search.cuh"
#include "mining/tree/reading.hpp"
#include "mining/tree/resident.hpp"

namespace orefold::tree {
namespace {

using View = GpuSearch::View;

/// A thread's totals. With `most` at 2 they stay in registers.
template <int most>
struct Lanes {
  Weight lanes[most + 1];

  __device__ static Index classes(const View& view) { return most == 2 ? 2 : view.classes; }

  template <class Get>
  __device__ void fill(const View& view, const Get& get) {
    for (Index lane = 0; lane <= classes(view); ++lane) lanes[lane] = get(lane);
  }

  __device__ void add(const View& view, Entry entry) {
    const Label label = view.round.layout.label(entry);
    const Weight weight = view.round.weight(entry);
    if constexpr (most == 2) {
      lanes[0] += label == 0 ? weight : 0;
      lanes[1] += label == 0 ? 0 : weight;
    } else {
      lanes[label] += weight;
    }
    ++lanes[classes(view)];
  }
};

template <int most>
class Walk {
 public:
  __device__ Walk(const View& view, const Tile& tile)
      : view_(view), tile_(tile), totals_(view.totals + tile.node * (view.classes + 1)) {}

  /// Calls `visit(position)` where the value changes, with the entries before that in `before()`.
  template <class Visit>
  __device__ void for_changes(const Visit& visit) {
    const EntryLayout layout = view_.round.layout;
    Entry key = layout.key(tile_.entries[std::max<Index>(tile_.begin() - 1, 0)]);
    if (key == layout.key(tile_.entries[tile_.end() - 1])) return;
    const auto sum_to = [&](Index last, Index lane) {
      const Weight* sums = view_.sums + (tile_.column * (view_.classes + 1) + lane) * view_.round.tiles;
      return sum_between(sums, tile_.first_of_node, last);
    };
    const Index end_of_node = tile_.first_of_node + divide_up(tile_.rows, tile_entries);
    before_.fill(view_, [&](Index lane) { return sum_to(tile_.number, lane); });
    missing_.fill(view_, [&](Index lane) { return totals_[lane] - sum_to(end_of_node, lane); });
    for (Index at = tile_.begin(); at < tile_.end(); ++at) {
      const Entry entry = tile_.entries[at];
      if (layout.key(entry) != key) visit(at);
      key = layout.key(entry);
      before_.add(view_, entry);
    }
  }

  /// Calls `visit(order, cost)` on each split. The order is the position, and in its lowest bit `missing_goes_left`.
  template <class Visit>
  __device__ void for_splits(const Visit& visit) {
    for_changes([&](Index at) {
      for (int side = 0; side <= (has_missing() ? 1 : 0); ++side) visit(2 * at + side, cost(side != 0));
    });
  }

  __device__ bool has_missing() const { return missing_.lanes[classes()] > 0; }
  __device__ Weight left(Index lane, bool with_missing) const {
    return before_.lanes[lane] + (with_missing ? missing_.lanes[lane] : 0);
  }
  __device__ void write_left(bool with_missing, Weight* out) const {
    for (Index lane = 0; lane <= classes(); ++lane) out[lane] = left(lane, with_missing);
  }

 private:
  __device__ Index classes() const { return Lanes<most>::classes(view_); }

  __device__ double cost(bool with_missing) const {
    const auto side = [&](Index lane) { return left(lane, with_missing); };
    const Rules& rules = view_.rules;
    if (rules.criterion == Criterion::entropy) return split_cost<Entropy>(rules, totals_, classes(), side);
    const GpuJudge judge = most == 2 ? GpuJudge{0, 1} : view_.judges[tile_.node];
    if (judge.one < 0) return split_cost<Gini>(rules, totals_, classes(), side);
    return binary_split_cost(rules, totals_, classes(), side, judge.one, judge.other);
  }

  const View& view_;
  Tile tile_;
  const Weight* totals_;
  Lanes<most> before_;
  Lanes<most> missing_;
};

template <int most>
void sum_tiles(const View& view) {
  gpu::for_items<1>(view.round.tasks(), [=] __device__(Index task) {
    const Tile tile = view.round.tile(task);
    Lanes<most> own;
    own.fill(view, [](Index) { return 0; });
#pragma unroll 8
    for (Index at = tile.begin(); at < tile.end(); ++at) {
      if (!view.round.lacks_value(tile.column, tile.entries[at])) own.add(view, tile.entries[at]);
    }
    Weight* out = view.sums + 1 + tile.column * (view.classes + 1) * view.round.tiles + tile.number;
    for (Index lane = 0; lane <= own.classes(view); ++lane) out[lane * view.round.tiles] = own.lanes[lane];
  });
}

/// Most values lose to what is already there, and then need no atomic.
__device__ void lower(Index* least, Index value) {
  if (value < *static_cast<volatile Index*>(least)) atomicMin(reinterpret_cast<long long*>(least), value);
}

template <int most>
void judge_tiles(const View& view, Index* lowest_keys) {
  gpu::for_items<1>(view.round.tasks(), [=] __device__(Index task) {
    const Tile tile = view.round.tile(task);
    double lowest = impossible;
    if (view.categories[tile.column] == 0) {
      Walk<most>(view, tile).for_splits([&](Index /*order*/, double cost) { lowest = fmin(lowest, cost); });
    }
    view.lowest[task] = lowest;
    if (lowest != impossible) lower(lowest_keys + tile.node, key_of(lowest));
  });
}

// These two serve few tiles, so one form is enough.

/// A node's first has its column above its order.
void find_firsts(const View& view, const double* ceilings, Index* firsts) {
  gpu::for_items<1>(view.round.tasks(), [=] __device__(Index task) {
    const Index node = view.round.owners[task % view.round.tiles];
    if (view.lowest[task] == impossible || view.lowest[task] > ceilings[node]) return;
    const Tile tile = view.round.tile(task);
    Walk<most_gpu_classes>(view, tile).for_splits([&](Index order, double cost) {
      if (cost <= ceilings[node]) lower(firsts + node, tile.column << 32 | order);
    });
  });
}

void describe_firsts(const View& view, const Index* firsts, Finding* findings, Weight* lefts) {
  gpu::for_items<1>(view.round.node_count, [=] __device__(Index node) {
    if (firsts[node] == INT64_MAX) return;
    const auto column = static_cast<std::int32_t>(firsts[node] >> 32);
    const Index wanted = firsts[node] & UINT32_MAX;
    const Tile tile = view.round.tile(column, view.round.nodes[node].first_tile + wanted / 2 / tile_entries);
    Walk<most_gpu_classes> walk(view, tile);
    walk.for_splits([&](Index order, double cost) {
      if (order != wanted) return;
      const double low = view.round.value(column, tile.entries[order / 2 - 1]);
      const double high = view.round.value(column, tile.entries[order / 2]);
      findings[node] = {cost, low, high, column, order % 2 != 0, walk.has_missing()};
      walk.write_left(order % 2 != 0, lefts + node * (view.classes + 1));
    });
  });
}

/// `words` are zero.
void record_categories(const View& view, Index* ends, Weight* words) {
  gpu::for_items<1>(view.round.tasks(), [=] __device__(Index task) {
    const Tile tile = view.round.tile(task);
    if (view.categories[tile.column] == 0) return;
    const auto start_record = [&](Index at) {
      auto* end = reinterpret_cast<unsigned long long*>(ends + tile.node * view.round.pile.shape.columns + tile.column);
      Weight* record = words + atomicAdd(end, 1) * (view.classes + 2);
      const double code = view.round.value(tile.column, tile.entries[at]);
      record[0] = is_missing(code) ? -1 : static_cast<Weight>(code);
      return record + 1;
    };
    if (tile.begin() == 0) start_record(0);
    Walk<most_gpu_classes> walk(view, tile);
    walk.for_changes([&](Index at) { walk.write_left(false, start_record(at)); });
  });
}

}  // namespace

GpuSearch::GpuSearch(Budget& budget, keyed::Vectors& vectors, const Round& round, const Rules& rules,
                     const Categories& categories, const Totals& totals, const std::vector<GpuJudge>& judges)
    : sent_(budget),
      view_{round, rules, std::ssize(totals) / round.node_count - 1, sent_(categories), sent_(totals), sent_(judges)} {
  const Index count = round.tasks() * (view_.classes + 1);
  view_.sums = sent_.allocate<Weight>(count + 1);
  view_.lowest = sent_.allocate<double>(round.tasks());
  (view_.classes == 2 ? sum_tiles<2> : sum_tiles<most_gpu_classes>)(view_);
  sum_up(vectors, view_.sums + 1, count);
}

std::vector<double> GpuSearch::lowest_costs() {
  Index* keys = sent_(std::vector<Index>(view_.round.node_count, key_of(impossible)));
  (view_.classes == 2 ? judge_tiles<2> : judge_tiles<most_gpu_classes>)(view_, keys);
  std::vector<double> costs;
  for (const Index key : gpu::to_host(keys, view_.round.node_count)) costs.push_back(value_of(key));
  return costs;
}

std::vector<Finding> GpuSearch::first_within(const std::vector<double>& ceilings, Totals& lefts) {
  const Index count = view_.round.node_count;
  Index* firsts = sent_(std::vector<Index>(count, INT64_MAX));
  Finding* findings = sent_(std::vector<Finding>(count));
  Weight* sides = sent_(Totals(count * (view_.classes + 1)));
  find_firsts(view_, sent_(ceilings), firsts);
  describe_firsts(view_, firsts, findings, sides);
  lefts = gpu::to_host(sides, count * (view_.classes + 1));
  return gpu::to_host(findings, count);
}

void GpuSearch::list_categories(CategoryRecords& records, Index count) {
  const Index size = count * (view_.classes + 2);
  Index* ends = sent_(records.starts);
  auto* words = sent_.allocate<Weight>(size);
  gpu::clear(words, size * Index{sizeof(Weight)});
  record_categories(view_, ends, words);
  records.ends = gpu::to_host(ends, std::ssize(records.starts));
  records.words = gpu::to_host(words, size);
}

}  // namespace orefold::tree
