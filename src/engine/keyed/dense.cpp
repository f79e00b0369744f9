// Reduces into arrays with an element for every possible key, and then packs those that occur.

#include <numeric>

#include "core/message.hpp"
#include "engine/keyed/round.hpp"
#include "kernels/keyed/cpu_blocks.hpp"
#include "reduce/sharing.hpp"

namespace orefold::keyed {
namespace {

constexpr int most_dense_bits = 22;
/// Updates of so few totals would wait for each other, so a loop in vectors for each key is faster.
constexpr Index most_masked_keys = 4;
/// Sorting a block's items into buckets costs about as much as updating this many lanes item by item.
constexpr Index lanes_that_repay_buckets = 4;
constexpr Index task_size = 32 * block_items;

/// This reduction operation adds integers.
struct Addition : detail::AtomicAware {
  using Value = Integer;
  using State = Integer;

  template <bool atomic = false>
  static void update(State& state, Integer term) {
    detail::fetch_add<atomic>(state, term);
  }

  template <bool atomic = false>
  static void merge(State& state, State other) {
    if (!atomic || other != 0) detail::fetch_add<atomic>(state, other);
  }
};

/// Calls `visit(Op{})` with the operation that combines in this way.
template <class Visitor>
void visit_operation(Combine combine, const Visitor& visit) {
  if (combine == Combine::add) return visit(Addition{});
  if (combine == Combine::min) return visit(Min<Integer>{});
  visit(Max<Integer>{});
}

/// Keeps a flag for every possible key, which tells whether it occurs.
class Occupancy {
 public:
  Occupancy(Workspace& workspace, const RecordLayout& layout)
      : workspace_(workspace), size_(Index{1} << layout.key_bits), flags_(workspace.budget().allocate(size_, "keys")) {
    workspace.vectors().clear(flags_.data(), size_);
  }

  Index size() const { return size_; }

  std::uint8_t* flags() const { return flags_.data<std::uint8_t>(); }

  /// Returns totals that have the flagged keys, and lanes that are not filled yet.
  Totals pack(const Grouping& grouping) const {
    Vectors& vectors = workspace_.vectors();
    const Buffer keys = workspace_.budget().allocate(8 * size_, "keys");
    const Index count = vectors.pack({Column::counting()}, flags(), size_, keys.data<Integer>());
    Totals totals(workspace_.budget(), count, 1, grouping);
    vectors.load({Column::of(keys.data<Integer>())}, count, reinterpret_cast<Integer*>(totals.keys.words));
    return totals;
  }

 private:
  Workspace& workspace_;
  Index size_;
  Buffer flags_;
};

/// Reduces dense keys on the CPU. Each lane is a group of a reduction, which threads share by the planner's technique.
class CpuDenseReducer {
 public:
  CpuDenseReducer(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout)
      : workspace_(workspace), grouping_(grouping), layout_(layout), occupancy_(workspace, layout) {
    for (Index number = 0; number < std::ssize(grouping.lanes); ++number) {
      const Index size = is_all_zeros(grouping.lanes[number]) ? 0 : occupancy_.size();
      visit_operation(grouping.lanes[number].combine,
                      [&]<class Op>(Op) { reduction_.add(GroupOf<Op>(size, message("lane ", number))); });
    }
  }

  Totals run(std::span<const ScanTask> scans) {
    std::vector<ScanTask> tasks;
    for (const ScanTask& scan : scans) {
      for (Index done = 0; done < scan.count; done += task_size) {
        tasks.push_back({scan.program, scan.first + done, std::min(task_size, scan.count - done)});
      }
    }
    Context& context = workspace_.context();
    const Index worker_bytes = 8 * block_items * (1 + std::ssize(layout_.sources) + 4 * std::ssize(grouping_.lanes));
    const Index useful = std::min(layout_.items / (2 * task_size), workspace_.work_bytes() / 4 / worker_bytes);
    const int workers = context.workers_for(useful);
    ReusableMemory reusable;
    Sharing sharing(context, reduction_, workers, reusable);
    Index sampled = 0;
    for (; sharing.wants_sample() && sampled < std::ssize(tasks) / (4 * workers); ++sampled) {
      sharing.extend_sample(static_cast<double>(sampled + 1) / static_cast<double>(tasks.size()));
      fold(tasks[sampled], 0);
    }
    sharing.start();
    context.run(std::ssize(tasks) - sampled, workers,
                [&](Index task, int worker) { fold(tasks[sampled + task], worker); });
    sharing.finish();
    return read_out();
  }

 private:
  /// Calls `use(totals, values, combine)` with a lane's terms for one block, unless they are all zeros.
  template <class Use>
  void with_lane(std::size_t number, std::span<const Column> sources, Index count, int worker, const Use& use) {
    const Lane& lane = grouping_.lanes[number];
    if (is_all_zeros(lane)) return;
    IntegerBlock values;
    load_block(lane.term.bound_to(sources), 0, count, values.data());
    visit_operation(lane.combine, [&]<class Op>(Op) {
      reduction_.get<GroupOf<Op>>(number).update(
          worker, [&](Updates<Op>& totals) { use(totals, values.data(), lane.combine); });
    });
  }

  void fold(const ScanTask& task, int worker) {
    const Buffer room = workspace_.budget().allocate(8 * block_items * (1 + std::ssize(layout_.sources)), "a block");
    auto* const keys = room.data<Integer>();
    std::vector<Column> sources;
    sources.reserve(layout_.sources.size());
    for (const Integer* next = keys; const IntegerRange& source : layout_.sources) {
      sources.push_back(source.bits() > 0 ? Column::of(next += block_items) : Column::constant(source.least));
    }
    const bool tries_buckets = occupancy_.size() > most_masked_keys &&
                               std::ssize(grouping_.lanes) >= lanes_that_repay_buckets + std::ssize(sources) / 2;
    KeyBuckets buckets;
    for_blocks(task.first, task.first + task.count, [&](Index first, Index length) {
      const Index count = evaluate_block({task.program, first, length}, layout_.key_bits, keys);
      if (count == 0) return;
      if (tries_buckets && buckets.fill(keys, count)) return fold_buckets(buckets, sources, keys, count, worker);
      mark_block(keys, count, 0, occupancy_.flags());
      for (std::size_t lane = 0; lane < grouping_.lanes.size(); ++lane) update(lane, sources, keys, count, worker);
    });
  }

  /// Updates each total once for a bucket. Rows in the order of time have few keys in a block, however many in all.
  void fold_buckets(const KeyBuckets& buckets, std::span<const Column> sources, Integer* blocks, Index count,
                    int worker) {
    for (const Column& source : sources) {
      if (!source.is_constant()) buckets.arrange(blocks += block_items);
    }
    for (int bucket = 0; bucket < buckets.size(); ++bucket) {
      const Integer key = buckets.key(bucket);
      mark_block(&key, 1, 0, occupancy_.flags());
    }
    for (std::size_t number = 0; number < grouping_.lanes.size(); ++number) {
      with_lane(number, sources, count, worker, [&](auto& totals, const Integer* values, Combine combine) {
        for (int bucket = 0; bucket < buckets.size(); values += buckets.count(bucket++)) {
          totals[buckets.key(bucket)].update(reduce_run(values, buckets.count(bucket), combine));
        }
      });
    }
  }

  void update(std::size_t number, std::span<const Column> sources, const Integer* keys, Index count, int worker) {
    with_lane(number, sources, count, worker, [&](auto& totals, const Integer* values, Combine combine) {
      if (occupancy_.size() <= most_masked_keys) {
        for (Integer key = 0; key < occupancy_.size(); ++key) {
          totals[key].update(reduce_block(keys, values, count, key, combine));
        }
        return;
      }
      for_each_read(
          0, count, [keys](Index item) { return keys[item]; },
          [&](Index item, Integer key) { totals[key].update(values[item]); });
    });
  }

  Totals read_out() const {
    Totals totals = occupancy_.pack(grouping_);
    workspace_.context().for_ranges(totals.count, 8 * std::ssize(grouping_.lanes), [&](Index first, Index last) {
      for (Index number = 0; number < std::ssize(grouping_.lanes); ++number) {
        const bool is_zero = is_all_zeros(grouping_.lanes[number]);
        visit_operation(grouping_.lanes[number].combine, [&]<class Op>(Op) {
          const auto& group = reduction_.get<GroupOf<Op>>(number);
          for (Index item = first; item < last; ++item) {
            totals.lane(number)[item] = is_zero ? 0 : bits_as<Integer>(group.state(totals.keys.words[item]));
          }
        });
      }
    });
    return totals;
  }

  Workspace& workspace_;
  const Grouping& grouping_;
  const RecordLayout& layout_;
  Occupancy occupancy_;
  Reduction reduction_;
};

Totals reduce_densely_on_gpu(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout,
                             std::span<const ScanTask> scans) {
  Vectors& vectors = workspace.vectors();
  const Buffer room = allocate_records(workspace.budget(), layout.items, layout.width);
  const Records records{room.data<Word>(), layout.width};
  const Index count = vectors.stage(scans, records);
  const Occupancy occupancy(workspace, layout);
  vectors.mark(layout.key_of(records), count, 0, occupancy.flags());
  Totals totals = occupancy.pack(grouping);

  const Buffer dense = workspace.budget().allocate(8 * occupancy.size(), "aggregates");
  const std::span<Integer> all(dense.data<Integer>(), occupancy.size());
  const std::vector<Column> sources = layout.sources_of(records);
  for (Index number = 0; number < std::ssize(grouping.lanes); ++number) {
    const Lane& lane = grouping.lanes[number];
    vectors.load({Column::constant(identity_of(lane.combine))}, occupancy.size(), all.data());
    if (!is_all_zeros(lane)) {
      accumulate_on_gpu(layout.key_of(records), lane.term.bound_to(sources), lane.combine, count, all);
    }
    const Values occupied{.column = totals.keys.field(0, 64), .map = Map::table, .table = all.data()};
    vectors.load(occupied, totals.count, totals.lane(number));
  }
  return totals;
}

}  // namespace

bool is_dense(const Workspace& workspace, const Grouping& grouping, const RecordLayout& layout) {
  if (layout.key_bits > most_dense_bits) return false;
  const Index keys = Index{1} << layout.key_bits;
  const Index bytes = (keys + 2 * block_items) * 24 * (std::ssize(grouping.lanes) + 1);
  return keys <= layout.items / (layout.is_filtered ? 16 : 2) && bytes <= workspace.work_bytes() / 3;
}

Totals reduce_densely(Workspace& workspace, const Grouping& grouping, const RecordLayout& layout,
                      std::span<const ScanTask> scans) {
  if (workspace.place() == host) return CpuDenseReducer(workspace, grouping, layout).run(scans);
  return reduce_densely_on_gpu(workspace, grouping, layout, scans);
}

}  // namespace orefold::keyed
