#include "mining/neighbors/references.hpp"

#include <array>
#include <cstring>
#include <numeric>

#include "engine/statistics/validation.hpp"
#include "kernels/query_scan.hpp"
#include "kernels/sampling.hpp"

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
  return context.budget(host).allocate(pass.queries.rows.rows * pass.length * Index{sizeof(KeyedRow)}, "nearest rows");
}

/// Returns an empty buffer if a few of the queries show that the tree prunes too little to beat a scan.
template <class T>
Buffer find_in_tree(Context& context, const KdTree<T>& tree, const NearestPass& pass) {
  constexpr Index probes = 16;
  constexpr Index cost_over_scan = 6;
  const CpuKernels& kernels = cpu_kernels(context.instruction_set());
  const Queries queries = pass.queries.on_host();
  const Index count = queries.rows.rows;
  const Index columns = queries.rows.columns;
  Buffer lists = room_for_lists(context, pass);
  const auto find = [&](Index number) {
    std::array<double, KdTree<T>::most_columns> query{};
    visit_real(queries.rows.type, [&]<class Value>(Value) {
      std::copy_n(static_cast<const Value*>(queries.rows.data) + number * columns, columns, query.begin());
    });
    if (!is_missing(query[0])) return tree.find(kernels, query.data(), list_in(lists, pass, number));
    std::ranges::fill(list_in(lists, pass, number), no_entry());
    return Index{0};
  };
  const Index probed = std::min(probes, count);
  const Index step = count / probed;
  std::array<Index, probes> leaves{};
  context.for_ranges(probed, tree.leaves() * columns, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) leaves[number] = find(number * step);
  });
  const Index usual = std::reduce(leaves.begin(), leaves.end()) / probed;
  // A scan has to take a list's worth of rows too, several times over.
  const Index spared = pass.length / 4;
  if (count > probed && (usual - spared) * cost_over_scan > tree.leaves()) return {};
  context.for_ranges(count, (usual + 8) * (200 + 100 * columns), [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) {
      if (number % step != 0 || number / step >= probed) find(number);
    }
  });
  return lists;
}

/// Collects the lists of the queries from `first` to `last` inclusive, which one worker has to itself.
class LocalResultHandler final : public ResultHandler {
 public:
  LocalResultHandler(const NearestPass& pass, Index first, Index last)
      : pass_(pass), first_(first), lists_(last + 1 - first, TopRows(pass.length)) {}

  double ceiling(Index query) const override {
    return std::min(lists_[query - first_].cutoff().key, pass_.ceiling(query));
  }

  void offer(Index query, std::span<const KeyedRow> entries) override {
    for (const KeyedRow& entry : entries) (*this)[query].add(entry);
  }

  TopRows& operator[](Index query) { return lists_[query - first_]; }

 private:
  const NearestPass& pass_;
  Index first_;
  std::vector<TopRows> lists_;
};

/// A pass divides the rows among the threads. Where the rows are few, or the queries many, it is better to divide the
/// queries.
bool shares_out_queries(const Context& context, const Matrix& rows, const NearestPass& pass) {
  constexpr Index most_values = Index{1} << 25;
  const Index least_share = Index{filter_batch} * context.threads();
  const Index queries = pass.queries.rows.rows;
  return rows.rows * rows.columns <= most_values && (queries >= 2 * least_share || rows.rows < 4 * least_share);
}

Buffer find_by_queries(Context& context, const Matrix& rows, const NearestPass& pass) {
  QueryScan scan(context, pass.queries.on_host().rows, rows.type, pass.magnitude);
  Buffer lists = room_for_lists(context, pass);
  if (scan.size() < pass.queries.rows.rows) {
    std::fill_n(lists.data<KeyedRow>(), pass.queries.rows.rows * pass.length, no_entry());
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
  const NearestPass trial{pass.queries, likely_rank(pass.length, 1.0 / sampling), pass.magnitude};
  if (4 * trial.length > std::min(pass.length, count) || pass.queries.rows.rows < 16) return {};
  const Buffer values = context.budget(host).allocate_if_spare(count * row_bytes);
  if (!values) return {};
  const Index stride = golden_stride(rows.rows);
  for (Index taken = 0, row = 0; taken < count; ++taken, row = (row + stride) % rows.rows) {
    std::memcpy(values.data() + taken * row_bytes, slice(rows, row, 1).data, row_bytes);
  }
  const Buffer lists = find_by_queries(context, {values.data(), rows.type, count, rows.columns, rows.columns}, trial);
  std::vector<double> ceilings(pass.queries.rows.rows);
  for (Index query = 0; double& ceiling : ceilings) ceiling = list_in(lists, trial, query++).back().key;
  return ceilings;
}

Buffer find_by_scan(Dataset& data, NearestPass pass) {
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
  Context& context = data.context();
  Buffer lists;
  if (const auto* floats = std::get_if<KdTree<float>>(&tree_)) lists = find_in_tree(context, *floats, pass);
  if (const auto* doubles = std::get_if<KdTree<double>>(&tree_)) lists = find_in_tree(context, *doubles, pass);
  if (!lists) return find_by_scan(data, pass);
  context.count_pass();
  return lists;
}

Workload workload_of(Index columns, Index queries) {
  return {1, columns <= surely_few_columns ? 1 : queries};
}

}  // namespace orefold::neighbors
