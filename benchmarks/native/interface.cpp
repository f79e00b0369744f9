// Times the per-row interface against the same loops written by hand, under the same technique.

#include <atomic>
#include <numeric>
#include <orefold/reduce.hpp>
#include <thread>

#include "core/context.hpp"
#include "harness.hpp"

namespace orefold::benchmarks {
namespace {

/// Calls `work(thread, next_range)` on each thread, where `next_range(first, last)` hands out rows while they last.
template <class Work>
void on_threads(const Run& run, Index rows, const Work& work) {
  constexpr Index piece = 1 << 15;
  std::atomic<Index> next{0};
  const auto next_range = [&](Index& first, Index& last) {
    first = next.fetch_add(piece);
    last = std::min(first + piece, rows);
    return first < rows;
  };
  std::vector<std::jthread> helpers;
  for (int thread = 1; thread < run.threads; ++thread) helpers.emplace_back([&, thread] { work(thread, next_range); });
  work(0, next_range);
}

/// `fold(first, last, copy)` runs on a copy for each thread, and `merge` joins them.
template <class State, class Fold, class Merge>
std::vector<State> replicated(const Run& run, Index rows, Index size, const Fold& fold, const Merge& merge) {
  std::vector<std::vector<State>> copies(run.threads);
  on_threads(run, rows, [&](int thread, const auto& next_range) {
    std::vector<State> own(size);
    for (Index first = 0, last = 0; next_range(first, last);) fold(first, last, own.data());
    copies[thread] = std::move(own);
  });
  for (int thread = 1; thread < run.threads; ++thread) {
    for (Index element = 0; element < size; ++element) merge(copies[0][element], copies[thread][element]);
  }
  return std::move(copies[0]);
}

void report(Run& run, const char* name, const std::function<double()>& by_hand, const std::function<double()>& ours) {
  double expected = 0;
  double found = 0;
  const std::vector<double> seconds = race(run, {[&] { expected = by_hand(); }, [&] { found = ours(); }});
  run.check(found == expected);
  const double overhead = seconds[1] / seconds[0] - 1;
  std::printf("  %-36s by hand %7.1f ms, interface %7.1f ms: %+5.1f%% (target 5%%: %s)\n", name, 1000 * seconds[0],
              1000 * seconds[1], 100 * overhead, overhead <= 0.05 ? "met" : "MISSED");
}

Data open(const Run& run, const std::vector<double>& values, Index columns, Technique technique) {
  return Data(row_major(values.data(), std::ssize(values) / columns, columns),
              {.device = "cpu", .threads = run.threads, .technique = technique});
}

Index interface_count(Data& data, Index size) {
  const auto count = [](Row<double> row, Updates<Count>& counts) { ++counts[static_cast<Index>(row[0])]; };
  return std::get<0>(reduce(data, count, Group<Count>{size}))[7];
}

void histogram(Run& run) {
  constexpr Index bins = 1024;
  const std::vector<double> values = keys(run, bins, false);
  Data data = open(run, values, 1, Technique::replication);
  const auto fold = [rows = values.data()](Index first, Index last, Index* counts) {
    for (Index row = first; row < last; ++row) ++counts[static_cast<Index>(rows[row])];
  };
  const auto add = [](Index& count, Index other) { count += other; };
  report(
      run, "histogram, replication", [&] { return replicated<Index>(run, run.rows, bins, fold, add)[7]; },
      [&] { return interface_count(data, bins); });
}

/// Both sides call this one copy. Where a copy of so short a loop happens to lie moves its time by a sixth.
[[gnu::noinline]] Index nearest(const double* row, const double* centres, Index count, Index columns) {
  Index best = 0;
  double least = HUGE_VAL;
  for (Index centre = 0; centre < count; ++centre) {
    double distance = 0;
    for (Index column = 0; column < columns; ++column) {
      const double difference = row[column] - centres[centre * columns + column];
      distance += difference * difference;
    }
    best = distance < least ? centre : best;
    least = std::min(distance, least);
  }
  return best;
}

/// Times one round with exact sums on both sides. Neither knows the shape when it is compiled.
void kmeans(Run& run, Index clusters, Index columns) {
  using Exact = Sum<double>;
  const std::vector<double> values = keys({run.threads, run.repeats, run.rows / 4 / columns * columns}, 1 << 20, false);
  const std::vector<double> centres(values.begin(), values.begin() + clusters * columns);
  Data data = open(run, values, columns, Technique::replication);
  const auto fold = [=, rows = values.data(), at = centres.data()](Index first, Index last, Exact::State* sums) {
    for (const double* row = rows + first * columns; row < rows + last * columns; row += columns) {
      Exact::State* own = sums + nearest(row, at, clusters, columns) * columns;
      for (Index column = 0; column < columns; ++column) Exact::update(own[column], row[column]);
    }
  };
  const auto assign = [clusters](Row<double> row, Span<double> at, Updates<Exact>& sums) {
    const Index own = nearest(row.begin(), at.begin(), clusters, row.size()) * row.size();
    for (Index column = 0; column < row.size(); ++column) sums[own + column] += row[column];
  };
  const Index size = clusters * columns;
  report(
      run, "k-means round, replication",
      [&] { return Exact::result(replicated<Exact::State>(run, data.rows(), size, fold, Exact::merge<false>)[7]); },
      [&] { return std::get<0>(reduce(data, assign, centres, Group<Exact>{size}))[7]; });
}

/// Counts in one shared array of `Cell`, which gets the same kind of memory as the engine's.
template <class Cell>
void shared_counts(Run& run, const char* name, Technique technique) {
  constexpr Index size = 1 << 22;
  const std::vector<double> values = keys(run, size, false);
  Data data = open(run, values, 1, technique);
  const auto by_hand = [&] {
    const Buffer memory = host_budget(0).allocate(size * Index{sizeof(Cell)}, "counts");
    Cell* elements = memory.data<Cell>();
    on_threads(run, size, [&](int /*thread*/, const auto& next_range) {
      for (Index first = 0, last = 0; next_range(first, last);)
        std::uninitialized_value_construct(elements + first, elements + last);
    });
    on_threads(run, run.rows, [elements, rows = values.data()](int /*thread*/, const auto& next_range) {
      for (Index first = 0, last = 0; next_range(first, last);) {
        for (Index row = first; row < last; ++row) elements[static_cast<Index>(rows[row])].increment();
      }
    });
    return static_cast<Index>(elements[7].count);
  };
  report(run, name, by_hand, [&] { return interface_count(data, size); });
}

struct AtomicCell {
  std::atomic<Index> count;

  void increment() { count.fetch_add(1, std::memory_order_relaxed); }
};

struct LockedCell {
  std::atomic<bool> locked;
  Index count;

  void increment() {
    while (locked.exchange(true, std::memory_order_acquire)) std::this_thread::yield();
    ++count;
    locked.store(false, std::memory_order_release);
  }
};

}  // namespace

void interface(Run& run) {
  histogram(run);
  const volatile Index clusters = 23;
  const volatile Index columns = 3;
  kmeans(run, clusters, columns);
  shared_counts<AtomicCell>(run, "4M counts, atomic", Technique::atomic);
  shared_counts<LockedCell>(run, "4M counts, optimized_locking", Technique::optimized_locking);
}

}  // namespace orefold::benchmarks
