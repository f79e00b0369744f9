#include "mining/neighbors/references.hpp"

#include <array>
#include <cstring>
#include <numeric>

#include "engine/statistics/validation.hpp"
#include "kernels/sampling.hpp"
#include "mining/neighbors/scans.hpp"

namespace orefold::neighbors {
namespace {

/// Up to this many columns, a tree prunes well on any data.
constexpr Index surely_few_columns = 6;

std::optional<Matrix> rows_in_memory(Dataset& data) {
  const Shard* shard = data.resident_shard();
  return shard != nullptr ? shard->plain_rows_in_memory() : std::nullopt;
}

std::span<KeyedRow> list_in(const Buffer& lists, const NearestPass& pass, Index query) {
  return {lists.data<KeyedRow>() + query * pass.length, static_cast<std::size_t>(pass.length)};
}

Buffer room_for_lists(Context& context, const NearestPass& pass) {
  return context.budget(host).allocate(pass.count() * pass.length * Index{sizeof(KeyedRow)}, "nearest rows");
}

/// Calls `find(number, query, worker)` for each query, which is null if it is dropped. That returns how many leaves it
/// has measured. This returns false, and stops, if a few of the queries show that the tree prunes too little to beat a
/// scan, which would have to measure `spared` leaves' worth of rows too.
template <class T>
bool search_tree(Context& context, const KdTree<T>& tree, const Comparison& comparison, Index spared,
                 const auto& find) {
  constexpr Index probes = 16;
  const Index cost_over_scan = comparison.measure.is_squared() ? 6 : 2;
  const Queries queries = comparison.queries.on_host();
  const Index count = queries.rows.rows;
  const Index columns = queries.rows.columns;
  const auto find_one = [&](Index number, int worker) {
    std::array<double, KdTree<T>::most_columns> values{};
    visit_real(queries.rows.type, [&]<class Value>(Value) {
      std::copy_n(static_cast<const Value*>(queries.rows.data) + number * columns, columns, values.begin());
    });
    const typename KdTree<T>::Query query{context, comparison.measure, values.data()};
    return find(number, is_missing(values[0]) ? nullptr : &query, worker);
  };
  const auto for_each = [&](Index items, Index work, const auto& use) {
    const Index run = divide_up(Index{1} << 18, work);
    context.run(divide_up(items, run), [&](Index task, int worker) {
      for (Index item = task * run; item < std::min(items, (task + 1) * run); ++item) use(item, worker);
    });
  };
  const Index probed = std::min(probes, count);
  const Index step = count / probed;
  std::array<Index, probes> leaves{};
  for_each(probed, tree.leaves() * columns + 1,
           [&](Index item, int worker) { leaves[item] = find_one(item * step, worker); });
  const Index usual = std::reduce(leaves.begin(), leaves.end()) / probed;
  if (count > probed && (usual - spared) * cost_over_scan > tree.leaves()) return false;
  for_each(count, (usual + 8) * (200 + 100 * columns), [&](Index number, int worker) {
    if (number % step != 0 || number / step >= probed) find_one(number, worker);
  });
  return true;
}

template <class T>
Buffer find_in_tree(Context& context, const KdTree<T>& tree, const NearestPass& pass) {
  Buffer lists = room_for_lists(context, pass);
  const auto find = [&](Index number, const auto* query, int /*worker*/) {
    if (query != nullptr) return tree.find(*query, list_in(lists, pass, number));
    std::ranges::fill(list_in(lists, pass, number), no_entry());
    return Index{0};
  };
  if (!search_tree(context, tree, pass.comparison, pass.length / 4, find)) return {};
  return lists;
}

template <class T>
std::optional<RowLists> find_in_tree(Context& context, const KdTree<T>& tree, const RadiusPass& pass) {
  RowLists lists = pass.lists();
  lists.start(context, context.threads());
  const auto find = [&](Index number, const auto* query, int worker) {
    if (query == nullptr) return Index{0};
    std::vector<KeyedRow> found;
    found.reserve(256);
    const Index leaves = tree.find_within(*query, pass.ceiling, found);
    lists.offer(worker, number, found);
    return std::max<Index>(leaves - std::ssize(found) / 4, 0);
  };
  if (!search_tree(context, tree, pass.comparison, 0, find)) return {};
  return lists;
}

/// Returns what the tree finds, which is empty if there is no tree or it does not suit.
template <class Result>
Result find_in_any_tree(Context& context, const auto& trees, const auto& pass) {
  if (!pass.comparison.measure.suits_boxes()) return {};
  Result found;
  if (const auto* floats = std::get_if<KdTree<float>>(&trees)) found = find_in_tree(context, *floats, pass);
  if (const auto* doubles = std::get_if<KdTree<double>>(&trees)) found = find_in_tree(context, *doubles, pass);
  if (found) context.count_pass();
  return found;
}

/// A pass divides the rows among the threads. Where the rows are few, or the queries many, it is better to divide the
/// queries.
bool shares_out_queries(const Context& context, const Matrix& rows, const NearestPass& pass) {
  constexpr Index most_values = Index{1} << 25;
  const Index least_share = Index{filter_batch} * context.threads();
  const Index queries = pass.count();
  return rows.rows * rows.columns <= most_values && (queries >= 2 * least_share || rows.rows < 4 * least_share);
}

Buffer find_by_queries(Context& context, const Matrix& rows, const NearestPass& pass) {
  QueryScan scan(context, pass.comparison.queries.on_host().rows, rows.type, pass.comparison.magnitude);
  Buffer lists = room_for_lists(context, pass);
  if (scan.size() < pass.count()) {
    std::fill_n(lists.data<KeyedRow>(), pass.count() * pass.length, no_entry());
  }
  // Each share lays out the rows again, and a caller that waits for the last ones cannot cancel.
  const Index longest_share = std::clamp<Index>((Index{1} << 34) / (rows.rows * (rows.columns + 8)), 256, 1024);
  const Index rounds = divide_up(scan.size(), longest_share * context.threads());
  const Index share = round_up(divide_up(scan.size(), std::max<Index>(rounds, 1) * context.threads()), filter_group);
  const Index with_room = context.budget(host).available() / 2 / (scan.worker_bytes() + 1);
  const int workers = context.workers_for(with_room);
  context.run(share > 0 ? divide_up(scan.size(), share) : 0, workers, [&](Index task, int worker) {
    const QueryScan::Job job{rows.data, rows.rows, 0, task * share, std::min((task + 1) * share, scan.size())};
    LocalResultHandler handler(pass, scan.number_at(job.first_query), scan.number_at(job.last_query - 1));
    scan.scan(worker, job, handler);
    for (Index position = job.first_query; position < job.last_query; ++position) {
      const Index query = scan.number_at(position);
      handler[query].write_sorted(list_in(lists, pass, query));
    }
  });
  return lists;
}

Buffer scan_everything(Dataset& data, const NearestPass& pass) {
  const std::optional<Matrix> rows = rows_in_memory(data);
  if (!rows || !shares_out_queries(data.context(), *rows, pass)) {
    return std::move(data.fold(pass).get<TopLists>().totals());
  }
  Buffer lists = find_by_queries(data.context(), *rows, pass);
  data.context().count_pass();
  return lists;
}

/// Guesses ceilings from a sample. They keep out most of the rows that a long list would take in and later drop.
/// Returns none if that would not pay.
std::vector<double> guess_ceilings(Context& context, const Matrix& rows, const NearestPass& pass) {
  constexpr Index sampling = 32;
  const Index count = rows.rows / sampling;
  const Index row_bytes = rows.columns * size_of(rows.type);
  const NearestPass trial{pass.comparison, likely_rank(pass.length, 1.0 / sampling)};
  if (4 * trial.length > std::min(pass.length, count) || pass.count() < 16) return {};
  const Buffer values = context.budget(host).allocate_if_spare(count * row_bytes);
  if (!values) return {};
  const Index stride = golden_stride(rows.rows);
  for (Index taken = 0, row = 0; taken < count; ++taken, row = (row + stride) % rows.rows) {
    std::memcpy(values.data() + taken * row_bytes, slice(rows, row, 1).data, row_bytes);
  }
  const Buffer lists = find_by_queries(context, {values.data(), rows.type, count, rows.columns, rows.columns}, trial);
  std::vector<double> ceilings(pass.count());
  for (Index query = 0; double& ceiling : ceilings) ceiling = list_in(lists, trial, query++).back().key;
  return ceilings;
}

Buffer find_by_scan(Dataset& data, NearestPass pass) {
  if (!pass.comparison.measure.is_squared()) return std::move(data.fold(pass).get<TopLists>().totals());
  if (const auto rows = rows_in_memory(data)) pass.ceilings = guess_ceilings(data.context(), *rows, pass);
  Buffer lists = scan_everything(data, pass);
  for (Index query = 0; query < std::ssize(pass.ceilings); ++query) {
    if (list_in(lists, pass, query).back().key <= pass.ceilings[query]) continue;
    lists = {};
    pass.ceilings.clear();
    return scan_everything(data, pass);
  }
  return lists;
}

}  // namespace

ReferenceIndex::ReferenceIndex(Dataset& data) : magnitude_(validate_input(data, {.missing = true}, true).magnitude) {
  constexpr Index least_rows = 256;
  const std::optional<Matrix> rows = rows_in_memory(data);
  if (!rows || rows->columns > KdTree<float>::most_columns || rows->rows < least_rows) return;
  visit_real(rows->type, [&]<class T>(T) {
    Context& context = data.context();
    if (KdTree<T>::bytes(rows->rows, rows->columns) > context.budget(host).available() / 4 * 3) return;
    tree_.emplace<KdTree<T>>(context, static_cast<const T*>(rows->data), rows->rows, rows->columns);
  });
}

Buffer ReferenceIndex::find(Dataset& data, const NearestPass& pass) const {
  auto lists = find_in_any_tree<Buffer>(data.context(), tree_, pass);
  return lists ? std::move(lists) : find_by_scan(data, pass);
}

RowLists ReferenceIndex::find(Dataset& data, const RadiusPass& pass) const {
  auto lists = find_in_any_tree<std::optional<RowLists>>(data.context(), tree_, pass);
  return lists ? std::move(*lists) : std::move(data.fold(pass).get<RowLists>());
}

Workload workload_of(Index columns, Index queries) {
  const bool is_sparse = columns == 0;
  return {1, is_sparse ? 16 * queries : columns <= surely_few_columns ? 1 : queries};
}

}  // namespace orefold::neighbors
