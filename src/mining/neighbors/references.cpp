#include "mining/neighbors/references.hpp"

#include <array>
#include <numeric>

#include "engine/survey.hpp"
#include "kernels/query_scan.hpp"

namespace orefold::neighbors {
namespace {

/// Up to here a tree prunes well on any data.
constexpr Index surely_few_columns = 6;

std::optional<Matrix> rows_in_memory(const Dataset& data) {
  const auto* shard = dynamic_cast<const Shard*>(&data);
  return shard != nullptr ? shard->plain_rows_in_memory() : std::nullopt;
}

std::span<KeyedRow> list_in(const Buffer& lists, const NearestPass& pass, Index query) {
  return {lists.data<KeyedRow>() + query * pass.length, static_cast<std::size_t>(pass.length)};
}

Buffer room_for_lists(Context& context, const NearestPass& pass) {
  return context.budget(host).allocate(pass.queries.rows.rows * pass.length * Index{sizeof(KeyedRow)}, "nearest rows");
}

/// Gives nothing if the first queries show that the tree prunes too little to beat a scan.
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
  std::array<Index, probes> leaves{};
  context.for_ranges(probed, tree.leaves() * columns, [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) leaves[number] = find(number);
  });
  const Index usual = std::reduce(leaves.begin(), leaves.end()) / probed;
  // A scan has to take a list's worth of rows too, several times over.
  const Index spared = pass.length / 4;
  if (count > probed && (usual - spared) * cost_over_scan > tree.leaves()) return {};
  context.for_ranges(count - probed, (usual + 8) * (200 + 100 * columns), [&](Index first, Index last) {
    for (Index number = first; number < last; ++number) find(probed + number);
  });
  return lists;
}

/// The lists of some queries that one worker has to itself.
class OwnFindings final : public Findings {
 public:
  OwnFindings(Index first, Index last, Index length) : first_(first), lists_(last - first, TopRows(length)) {}

  double ceiling(Index query) const override { return lists_[query - first_].cutoff().key; }

  void offer(Index query, std::span<const KeyedRow> entries) override {
    for (const KeyedRow& entry : entries) (*this)[query].add(entry);
  }

  TopRows& operator[](Index query) { return lists_[query - first_]; }

 private:
  Index first_;
  std::vector<TopRows> lists_;
};

/// A pass shares out the rows. Where they are few, or the queries many, it is better to share out those.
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
  const Index rounds = divide_up(scan.size(), Index{2} * filter_batch * context.threads());
  const Index share = round_up(divide_up(scan.size(), std::max<Index>(rounds, 1) * context.threads()), filter_group);
  const Index with_room = context.budget(host).available() / 2 / (scan.worker_bytes() + 1);
  const auto workers = static_cast<int>(std::clamp<Index>(with_room, 1, context.threads()));
  context.pool().run(share > 0 ? divide_up(scan.size(), share) : 0, workers, [&](Index task, int worker) {
    if (worker == 0) context.poll();
    const QueryScan::Job job{rows.data, rows.rows, 0, task * share, std::min((task + 1) * share, scan.size())};
    OwnFindings findings(job.first_query, job.last_query, pass.length);
    scan.scan(worker, job, findings);
    for (Index query = job.first_query; query < job.last_query; ++query) {
      findings[query].write_sorted(list_in(lists, pass, scan.number_at(query)));
    }
  });
  return lists;
}

}  // namespace

References::References(Dataset& data) : magnitude_(survey(data, {.missing = true}, true).magnitude) {
  constexpr Index least_rows = 256;
  const std::optional<Matrix> rows = rows_in_memory(data);
  if (!rows || rows->columns > KdTree<float>::most_columns || rows->rows < least_rows) return;
  visit_real(rows->type, [&]<class T>(T) {
    Context& context = data.context();
    if (KdTree<T>::bytes(rows->rows, rows->columns) > context.budget(host).available() / 2) return;
    tree_.emplace<KdTree<T>>(context, static_cast<const T*>(rows->data), rows->rows, rows->columns);
  });
}

Buffer References::find(Dataset& data, const NearestPass& pass) const {
  Context& context = data.context();
  Buffer lists;
  if (const auto* floats = std::get_if<KdTree<float>>(&tree_)) lists = find_in_tree(context, *floats, pass);
  if (const auto* doubles = std::get_if<KdTree<double>>(&tree_)) lists = find_in_tree(context, *doubles, pass);
  if (!lists) {
    const std::optional<Matrix> rows = rows_in_memory(data);
    if (!rows || !shares_out_queries(context, *rows, pass)) return std::move(data.fold(pass).get<TopLists>().totals());
    lists = find_by_queries(context, *rows, pass);
  }
  context.count_pass();
  return lists;
}

Workload workload_of(Index columns, Index queries) {
  return {1, columns <= surely_few_columns ? 1 : queries};
}

}  // namespace orefold::neighbors
