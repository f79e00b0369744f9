// A thread scans one tile, starting from the totals of the tiles before it, and evaluates every split on its way.

#include "mining/tree/cuda_split_search.cuh"
#include "mining/tree/quantiser.hpp"
#include "mining/tree/resident.hpp"

namespace orefold::tree {
namespace {

using View = CudaSplitSearch::View;

/// Holds a thread's totals. With `most` at 2 they stay in registers.
template <int most>
struct ThreadTotals {
  Weight lanes[most + 1];

  __device__ static Index classes(const View& view) { return most == 2 ? 2 : view.classes; }

  template <class Get>
  __device__ void fill(const View& view, const Get& get) {
    for (Index lane = 0; lane <= classes(view); ++lane) lanes[lane] = get(lane);
  }

  __device__ void add(const View& view, Index node, Entry entry) {
    const Label label = view.batch.layout.label(entry);
    const Weight weight = view.batch.weight(entry);
    if (const double* targets = view.batch.node_rows.targets()) {
      const Weight upper = view.scales[node].upper(targets[view.batch.layout.row(entry)], weight);
      lanes[0] += weight - upper;
      lanes[1] += upper;
    } else if constexpr (most == 2) {
      lanes[0] += label == 0 ? weight : 0;
      lanes[1] += label == 0 ? 0 : weight;
    } else {
      lanes[label] += weight;
    }
    ++lanes[classes(view)];
  }
};

/// Scans the entries of one tile, and keeps the totals to the left of each split.
template <int most>
class TileScan {
 public:
  __device__ TileScan(const View& view, const Tile& tile)
      : view_(view), tile_(tile), totals_(view.totals + tile.node * (view.classes + 1)) {}

  /// Calls `visit(position)` wherever the value changes. `left` then has the totals of the entries before that
  /// position.
  template <class Visit>
  __device__ void for_changes(const Visit& visit) {
    const EntryLayout layout = view_.batch.layout;
    Entry key = layout.key(tile_.entries[std::max<Index>(tile_.begin() - 1, 0)]);
    if (key == layout.key(tile_.entries[tile_.end() - 1])) return;
    const auto sum_to = [&](Index last, Index lane) {
      const Weight* sums = view_.sums + (tile_.column * (view_.classes + 1) + lane) * view_.batch.tiles;
      return sum_between(sums, tile_.first_of_node, last);
    };
    const Index end_of_node = tile_.first_of_node + divide_up(tile_.rows, tile_entries);
    before_.fill(view_, [&](Index lane) { return sum_to(tile_.number, lane); });
    missing_.fill(view_, [&](Index lane) { return totals_[lane] - sum_to(end_of_node, lane); });
    for (Index at = tile_.begin(); at < tile_.end(); ++at) {
      const Entry entry = tile_.entries[at];
      if (layout.key(entry) != key) visit(at);
      key = layout.key(entry);
      before_.add(view_, tile_.node, entry);
    }
  }

  /// Calls `visit(order, cost)` on each split. The order is twice the position, plus one if missing values go left.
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
  __device__ Index classes() const { return ThreadTotals<most>::classes(view_); }

  __device__ double cost(bool with_missing) const {
    const auto side = [&](Index lane) { return left(lane, with_missing); };
    const SplitParams& params = view_.params;
    if (params.criterion == Criterion::entropy) return split_cost<Entropy>(params, totals_, classes(), side);
    const ClassPair pair = most == 2 ? ClassPair{0, 1} : view_.class_pairs[tile_.node];
    if (pair.one < 0) return split_cost<Gini>(params, totals_, classes(), side);
    return binary_split_cost(params, totals_, classes(), side, pair.one, pair.other);
  }

  const View& view_;
  Tile tile_;
  const Weight* totals_;
  ThreadTotals<most> before_;
  ThreadTotals<most> missing_;
};

template <int most>
void sum_tiles(const View& view) {
  gpu::for_items<1>(view.batch.tasks(), [=] __device__(Index task) {
    const Tile tile = view.batch.tile(task);
    ThreadTotals<most> own;
    own.fill(view, [](Index) { return 0; });
#pragma unroll 8
    for (Index at = tile.begin(); at < tile.end(); ++at) {
      if (!view.batch.lacks_value(tile.column, tile.entries[at])) own.add(view, tile.node, tile.entries[at]);
    }
    Weight* out = view.sums + 1 + tile.column * (view.classes + 1) * view.batch.tiles + tile.number;
    for (Index lane = 0; lane <= own.classes(view); ++lane) out[lane * view.batch.tiles] = own.lanes[lane];
  });
}

/// Lowers `*least` atomically. Most values lose to what is already there, and then need no atomic operation.
__device__ void lower(Index* least, Index value) {
  if (value < *static_cast<volatile Index*>(least)) atomicMin(reinterpret_cast<long long*>(least), value);
}

template <int most>
void evaluate_tiles(const View& view, Index* lowest_keys) {
  gpu::for_items<1>(view.batch.tasks(), [=] __device__(Index task) {
    const Tile tile = view.batch.tile(task);
    double lowest = impossible;
    const bool is_drawn =
        view.drawn == nullptr || view.drawn[tile.node * view.batch.node_rows.shape.columns + tile.column] != 0;
    if (is_drawn && view.categories[tile.column] == 0) {
      TileScan<most>(view, tile).for_splits([&](Index /*order*/, double cost) { lowest = fmin(lowest, cost); });
    }
    view.lowest[task] = lowest;
    if (lowest != impossible) lower(lowest_keys + tile.node, key_of(lowest));
  });
}

// The next two functions visit few tiles, so they need no special form for two classes.

/// Finds each node's first split within its ceiling, and writes its column in the bits above its order.
void find_firsts(const View& view, const double* ceilings, Index* firsts) {
  gpu::for_items<1>(view.batch.tasks(), [=] __device__(Index task) {
    const Index node = view.batch.owners[task % view.batch.tiles];
    if (view.lowest[task] == impossible || view.lowest[task] > ceilings[node]) return;
    const Tile tile = view.batch.tile(task);
    TileScan<max_gpu_classes>(view, tile).for_splits([&](Index order, double cost) {
      if (cost <= ceilings[node]) lower(firsts + node, tile.column << 32 | order);
    });
  });
}

void describe_firsts(const View& view, const Index* firsts, DeviceSplit* splits, Weight* lefts) {
  gpu::for_items<1>(view.batch.node_count, [=] __device__(Index node) {
    if (firsts[node] == INT64_MAX) return;
    const auto column = static_cast<std::int32_t>(firsts[node] >> 32);
    const Index wanted = firsts[node] & UINT32_MAX;
    const Tile tile = view.batch.tile(column, view.batch.nodes[node].first_tile + wanted / 2 / tile_entries);
    TileScan<max_gpu_classes> scan(view, tile);
    scan.for_splits([&](Index order, double cost) {
      if (order != wanted) return;
      const double low = view.batch.value(column, tile.entries[order / 2 - 1]);
      const double high = view.batch.value(column, tile.entries[order / 2]);
      splits[node] = {cost, low, high, column, order % 2 != 0, scan.has_missing()};
      scan.write_left(order % 2 != 0, lefts + node * (view.classes + 1));
    });
  });
}

/// Writes a record for each category of each node. `words` must be zeros.
void record_categories(const View& view, Index* ends, Weight* words) {
  gpu::for_items<1>(view.batch.tasks(), [=] __device__(Index task) {
    const Tile tile = view.batch.tile(task);
    if (view.categories[tile.column] == 0) return;
    const auto start_record = [&](Index at) {
      auto* end =
          reinterpret_cast<unsigned long long*>(ends + tile.node * view.batch.node_rows.shape.columns + tile.column);
      Weight* record = words + atomicAdd(end, 1) * (view.classes + 2);
      const double code = view.batch.value(tile.column, tile.entries[at]);
      record[0] = is_missing(code) ? -1 : static_cast<Weight>(code);
      return record + 1;
    };
    if (tile.begin() == 0) start_record(0);
    TileScan<max_gpu_classes> scan(view, tile);
    scan.for_changes([&](Index at) { scan.write_left(false, start_record(at)); });
  });
}

}  // namespace

CudaSplitSearch::CudaSplitSearch(Budget& budget, keyed::Vectors& vectors, const DeviceBatch& batch,
                                 const SplitParams& params, const Categories& categories, const BatchNodes& nodes)
    : device_arrays_(budget),
      view_{batch,
            params,
            std::ssize(nodes.totals) / batch.node_count - 1,
            device_arrays_(categories),
            device_arrays_(nodes.totals),
            device_arrays_(nodes.class_pairs),
            device_arrays_(nodes.scales),
            device_arrays_(nodes.drawn)} {
  const Index count = batch.tasks() * (view_.classes + 1);
  view_.sums = device_arrays_.allocate<Weight>(count + 1);
  view_.lowest = device_arrays_.allocate<double>(batch.tasks());
  (view_.classes == 2 ? sum_tiles<2> : sum_tiles<max_gpu_classes>)(view_);
  sum_up(vectors, view_.sums + 1, count);
}

std::vector<double> CudaSplitSearch::lowest_costs() {
  Index* keys = device_arrays_(std::vector<Index>(view_.batch.node_count, key_of(impossible)));
  (view_.classes == 2 ? evaluate_tiles<2> : evaluate_tiles<max_gpu_classes>)(view_, keys);
  std::vector<double> costs;
  for (const Index key : gpu::to_host(keys, view_.batch.node_count)) costs.push_back(value_of(key));
  return costs;
}

std::vector<DeviceSplit> CudaSplitSearch::first_within(const std::vector<double>& ceilings, Totals& lefts) {
  const Index count = view_.batch.node_count;
  Index* firsts = device_arrays_(std::vector<Index>(count, INT64_MAX));
  DeviceSplit* splits = device_arrays_(std::vector<DeviceSplit>(count));
  Weight* sides = device_arrays_(Totals(count * (view_.classes + 1)));
  find_firsts(view_, device_arrays_(ceilings), firsts);
  describe_firsts(view_, firsts, splits, sides);
  lefts = gpu::to_host(sides, count * (view_.classes + 1));
  return gpu::to_host(splits, count);
}

void CudaSplitSearch::list_categories(CategoryRecords& records, Index count) {
  const Index size = count * (view_.classes + 2);
  Index* ends = device_arrays_(records.starts);
  auto* words = device_arrays_.allocate<Weight>(size);
  gpu::clear(words, size * Index{sizeof(Weight)});
  record_categories(view_, ends, words);
  records.ends = gpu::to_host(ends, std::ssize(records.starts));
  records.words = gpu::to_host(words, size);
}

}  // namespace orefold::tree
