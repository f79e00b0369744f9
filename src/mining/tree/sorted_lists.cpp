#include "mining/tree/sorted_lists.hpp"

#include <algorithm>
#include <mutex>

#include "core/running_total.hpp"
#include "kernels/cpu/kernels.hpp"
#include "kernels/keyed/cpu_blocks.hpp"
#include "mining/tree/quantiser.hpp"

namespace orefold::tree {
namespace {

/// Runs `body` on all threads if there is a context, and otherwise on this one.
void for_rows(Context* context, Index rows, const std::function<void(Index, Index)>& body) {
  if (context == nullptr) return body(0, rows);
  context->for_ranges(rows, 16, body);
}

template <class T>
keyed::IntegerRange extent_of_keys(Context* context, const T* values, Index rows) {
  keyed::IntegerRange all;
  std::mutex mutex;
  for_rows(context, rows, [&](Index first, Index last) {
    T least = HUGE_VAL;
    T most = -HUGE_VAL;
    Entry bits = 0;
    for (Index row = first; row < last; ++row) {
      least = values[row] < least ? values[row] : least;
      most = values[row] > most ? values[row] : most;
      bits |= bits_as<Entry>(double{values[row]});
    }
    const std::scoped_lock lock(mutex);
    if (least <= most) all.include({key_of(least), key_of(most), bits});
  });
  return all.least <= all.most ? all : keyed::IntegerRange{0, 0, 0};
}

}  // namespace

SortedLists::SortedLists(Context& context, const NodeRowsView& node_rows, Index classes)
    : kernels_(*cpu_kernels(context.instruction_set()).packed),
      node_rows_(node_rows),
      layout_(node_rows.capacity, classes),
      entries_(context.budget(host), node_rows.capacity * node_rows.shape.columns, "the sorted rows of a node"),
      missing_keys_(node_rows.shape.columns) {
  const Index rows = node_rows.capacity;
  const Index columns = node_rows.shape.columns;
  // Threads share a long column, and otherwise take one each.
  const bool is_long = rows >= std::min<Index>(columns << 13, 1 << 20);
  const int workers =
      is_long || rows * columns < 1 << 14 ? 1 : static_cast<int>(std::min<Index>(context.threads(), columns));
  HostArray<Entry> spare(context.budget(host), rows * workers, "sorting");
  context.touch_pages(entries_.data(), entries_.size() * Index{sizeof(Entry)});
  if (is_long) context.touch_pages(spare.data(), spare.size() * Index{sizeof(Entry)});
  visit_real(node_rows.shape.type, [&]<class T>(T) {
    if (is_long) {
      for (Index column = 0; column < columns; ++column) sort<T>(&context, column, spare.data());
      return;
    }
    context.run(columns, workers, [&](Index column, int worker) { sort<T>(nullptr, column, &spare[worker * rows]); });
  });
  if (is_long) spare_ = std::move(spare);
}

/// Sorts one column. A key is the bits in which the column's values differ, or the highest of those if there are too
/// many.
template <class T>
void SortedLists::sort(Context* context, Index column, Entry* spare) {
  const T* values = node_rows_.values<T>(column);
  const keyed::IntegerRange extent = extent_of_keys(context, values, node_rows_.capacity);
  const int unused_bits = std::min(std::countr_zero(extent.varying), 63);
  const int shift = std::max(unused_bits, extent.bits() + 1 - layout_.key_bits);
  const Entry missing = missing_keys_[column] = (extent.spread() >> shift) + 1;
  for_rows(context, node_rows_.capacity,
           [=, layout = layout_, labels = node_rows_.labels(), out = of(column)](Index first, Index last) {
             for (Index row = first; row < last; ++row) {
               const Entry key = (static_cast<Entry>(key_of(values[row])) - extent.least) >> shift;
               out[row] = layout.make(is_missing(values[row]) ? missing : key, labels[row], row);
             }
           });
  keyed::sort_on_cpu(context, {of(column)}, {spare}, node_rows_.capacity, static_cast<int>(std::bit_width(missing)));
  if (shift > unused_bits) rank(column);
}

/// Finishes a sort by keys that were cut short, and replaces them with ranks.
void SortedLists::rank(Index column) {
  const auto entries = std::span(of(column), node_rows_.capacity);
  const auto end = entries.begin() + std::ssize(present(column, entries));
  const auto value_at = [&](Entry entry) { return value(column, entry); };
  const auto set_key = [&](Entry& entry, Entry key) { entry += key - layout_.key(entry); };
  Entry next = 0;
  for (auto first = entries.begin(); first != end;) {
    const auto last = std::find_if(first, end, [&](Entry entry) { return layout_.key(entry ^ *first) != 0; });
    if (last - first > 1 && !std::ranges::is_sorted(first, last, {}, value_at))
      std::ranges::sort(first, last, {}, value_at);
    for (; first != last; ++first) {
      set_key(*first, next);
      if (first + 1 == last || value_at(first[0]) != value_at(first[1])) ++next;
    }
  }
  std::for_each(end, entries.end(), [&](Entry& entry) { set_key(entry, next); });
  missing_keys_[column] = next;
}

std::span<const Entry> SortedLists::present(Index column, std::span<const Entry> entries) const {
  const auto has_value = [&](Entry entry) { return layout_.key(entry) != missing_keys_[column]; };
  if (has_value(entries.back())) return entries;
  return {entries.begin(), std::ranges::partition_point(entries, has_value)};
}

// A worker partitions a piece within its cache. It may write the unmarked entries back once all earlier pieces have
// been read, which is also when it knows where they go.
void SortedLists::partition(Context& context, std::span<Entry> entries, const std::uint64_t* marks) {
  const Index rows = std::ssize(entries);
  Entry* const marked = spare_.reuse(context.budget(host), node_rows_.capacity, "parting rows");
  // The marked entries need half of the spare column at most, and the workers share the rest.
  const Index worker_room = std::min<Index>(rows / 2 / context.threads(), 1 << 15);
  const Index piece_rows = (worker_room - PackedKernels::overrun) / 2;
  const Index pieces = divide_up(rows, piece_rows);
  RunningTotal plain_total(context, pieces);
  context.run(pieces, [&](Index piece, int worker) {
    const Index first = piece * piece_rows;
    const Index count = std::min(piece_rows, rows - first);
    Entry* const parted = marked + rows / 2 + worker * worker_room;
    const Index plain = kernels_.part(&entries[first], count, layout_.row_shift, marks, parted, parted + piece_rows);
    const Index plain_before = plain_total.add(piece, worker, plain);
    std::copy_n(parted, plain, entries.data() + plain_before);
    std::copy_n(parted + plain, count - plain, marked + (first - plain_before));
  });
  const std::span<Entry> behind = entries.subspan(plain_total.all());
  context.for_ranges(std::ssize(behind), 16,
                     [&](Index first, Index last) { std::copy(marked + first, marked + last, &behind[first]); });
}

void SortedLists::add(const SplitEvaluator& evaluator, std::span<const Entry> entries, Weight* sums) const {
  const EntryLayout layout = layout_;
  sums[evaluator.classes()] += std::ssize(entries);
  const Weight* weights = node_rows_.weights();
  if (const double* targets = node_rows_.targets()) {
    Weight whole = 0;
    Weight upper = 0;
    for (const TargetScale scale = evaluator.scale(); const Entry entry : entries) {
      whole += weights[layout.row(entry)];
      upper += scale.upper(targets[layout.row(entry)], weights[layout.row(entry)]);
    }
    sums[0] += whole - upper;
    sums[1] += upper;
  } else if (weights != nullptr) {
    for (const Entry entry : entries) sums[evaluator.lane(layout.label(entry))] += weights[layout.row(entry)];
  } else if (evaluator.classes() == 2) {
    // One bit tells the two labels apart.
    const int bit = std::countr_zero(static_cast<unsigned>(evaluator.label(0) ^ evaluator.label(1)));
    const Weight ones = kernels_.count_set(entries.data(), std::ssize(entries), layout.key_bits + bit);
    const int lane = evaluator.label(1) >> bit & 1;
    sums[lane] += ones;
    sums[1 - lane] += std::ssize(entries) - ones;
  } else {
    for (const Entry entry : entries) ++sums[evaluator.lane(layout.label(entry))];
  }
}

}  // namespace orefold::tree
