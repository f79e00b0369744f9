#include "mining/neighbors/driver.hpp"

#include "core/files.hpp"
#include "core/message.hpp"
#include "core/require.hpp"
#include "kernels/query_scan.hpp"
#include "mining/neighbors/result_writer.hpp"
#include "orefold/error.hpp"

namespace orefold::neighbors {
namespace {

/// Returns the number of queries in a batch: up to as many as a third of the memory holds, since each batch reads all
/// the references.
Index batch_queries(Dataset& data, const SearchRequest& request) {
  const SparseRows* sparse = request.queries.sparse.get();
  const Index most_queries = sparse != nullptr ? 1024 : Index{1} << 16;
  // A group of sparse queries has a line of 64 floats for each of its columns, and a number for each of the others.
  const Index table = sparse != nullptr ? 24 * sparse->bytes() / (sparse->count() + 1) + sparse->columns / 16 : 0;
  const ResultSpec& spec = request.spec;
  const Index paged_in = request.is_mapped ? data.columns() * size_of(request.queries.rows.type) : 0;
  Context& context = data.context();
  const Place place = place_of(data);
  const Index copies = context.config().technique == Technique::replication && place == host ? context.threads() : 1;
  const Index bytes = paged_in + table + copies * TopLists::bytes_per_list(spec.list_length()) +
                      QueryScan::bytes_per_query(data.columns()) + spec.doubles() * Index{sizeof(double)};
  const Index room = data.is_distributed() ? data.reduction_memory() : context.budget(place).available();
  Index count = room / 3 / bytes;
  if (place == host && !data.is_distributed() && sparse == nullptr) {
    // Long lists cost more in fresh pages than another read of the references does.
    constexpr Index reused_bytes = Index{64} << 20;
    const Index repaying_a_read = data.rows() * data.columns() / (4 * spec.list_length());
    count = std::min(count, std::max(reused_bytes / bytes, repaying_a_read));
  }
  return std::clamp<Index>(count, 1, most_queries);
}

void check_measure(const Measure& measure, double magnitude, Index columns) {
  if (measure.metric != Metric::minkowski) return;
  require_within("p", measure.p, 1e-3, 1e3);
  if (measure.p * std::log(2 * magnitude) + std::log(static_cast<double>(columns)) / std::min(measure.p, 1.0) < 690)
    return;
  throw InputError(message("With p=", measure.p, ", the powers of values up to ", magnitude,
                           " overflow. Scale the columns, or choose a p nearer to 1."));
}

/// Calls `answer(comparison, first)` for each batch of queries. `first` is empty for another rank's.
void for_batches(Dataset& data, const ReferenceIndex& references, const SearchRequest& request, Index longest_batch,
                 const std::function<void(const Comparison&, std::optional<Index>)>& answer) {
  const Matrix& all = request.queries.rows;
  require_columns(data, all.columns);
  if (all.rows > 0 && data.is_sparse() != (request.queries.sparse != nullptr))
    throw InputError("The queries must be sparse if the rows are, and otherwise dense.");
  // Doubles that are not negative have the order of their bits.
  const auto magnitude =
      bits_as<double>(data.global_max(bits_as<Index>(std::max(request.magnitude, references.magnitude()))));
  const Measure measure{request.spec.measure.metric, request.spec.measure.p, static_cast<double>(all.columns)};
  check_measure(measure, magnitude, all.columns);
  for (Sink* sink : {request.doubles, request.integers}) {
    if (sink != nullptr) sink->expect(all.rows);
  }
  data.for_each_query_batch(request.queries, longest_batch, "Searching", [&](const Queries& batch, auto first) {
    answer({batch, measure, magnitude}, first);
    if (!first || !request.is_mapped) return;
    page_out(static_cast<const std::byte*>(all.data),
             static_cast<const std::byte*>(slice(all, *first, 1).data) + batch.bytes());
  });
}

/// Writes the rows that are within the radius, as a pass also keeps those that are barely beyond it.
void write_lists(Context& context, const SearchRequest& request, double radius, const RowLists::Sorted& lists,
                 Index first) {
  const HostArray<double> distances(context.budget(host), lists.rows.size(), "the rows within the radius");
  const HostArray<Index> rows(context.budget(host), lists.rows.size(), "the rows within the radius");
  std::vector<Index> lengths(lists.starts.size() - 1);
  Index kept = 0;
  for (Index query = 0; query < std::ssize(lengths); ++query) {
    const Index self = request.spec.skips_self ? request.first_row + first + query : -1;
    const Index start = kept;
    for (Index at = lists.starts[query]; at < lists.starts[query + 1]; ++at) {
      distances[kept] = request.spec.measure.distance(lists.rows[at].key);
      rows[kept] = lists.rows[at].row;
      kept += distances[kept] <= radius && rows[kept] != self ? 1 : 0;
    }
    lengths[query] = kept - start;
  }
  const auto write = [&](Sink& sink, const void* items) {
    sink.write(first, std::ssize(lengths), reinterpret_cast<const std::byte*>(lengths.data()), host);
    if (kept > 0) sink.write_items(first, static_cast<const std::byte*>(items), 8 * kept, host);
  };
  write(*request.doubles, distances.data());
  write(*request.integers, rows.data());
}

}  // namespace

Place place_of(Dataset& data) {
  const Shard* shard = data.resident_shard();
  return shard != nullptr ? shard->place() : host;
}

CopyPass copy_pass_for(const Dataset& data, Metric metric) {
  return {data.type(), data.columns(), metric == Metric::cosine};
}

bool can_use_in_place(const Dataset& data, const std::optional<Table>& rows) {
  const bool is_ready = rows && data.encoding().is_identity() && is_plain(rows->values);
  return data.global_min(is_ready ? 1 : 0) == 1;
}

void run_search(Dataset& data, const ReferenceIndex& references, const SearchRequest& request) {
  const ResultSpec& spec = request.spec;
  if (spec.k < 1 || spec.k > max_neighbors || spec.list_length() > data.rows()) {
    throw InputError(message("The number of neighbours must be from 1 to ",
                             std::min(data.rows() - spec.list_length() + spec.k, max_neighbors), ", not ", spec.k,
                             ", as there are ", data.rows(), " rows to search."));
  }
  ResultWriter writer(data, request);
  for_batches(data, references, request, batch_queries(data, request), [&](const Comparison& batch, auto first) {
    const Buffer lists = references.find(data, NearestPass{batch, spec.list_length()});
    if (first) writer.write(lists, *first, batch.queries.rows.rows);
  });
}

void run_radius_search(Dataset& data, const ReferenceIndex& references, const SearchRequest& request, double radius,
                       bool nearest_first) {
  const Measure& measure = request.spec.measure;
  require_within("radius", radius, measure.metric == Metric::inner_product ? -HUGE_VAL : 0, HUGE_VAL);
  // A batch's pairs must fit in memory, and they do if each query finds up to about this many rows.
  constexpr Index usual_most = 4096;
  constexpr Index bytes_per_pair = 64;
  const Index affordable = data.reduction_memory() / 2 / bytes_per_pair / std::min(data.rows(), usual_most);
  const Index longest = std::min(batch_queries(data, request), std::clamp<Index>(affordable, 1, 8192));
  for_batches(data, references, request, longest, [&](const Comparison& batch, auto first) {
    RowLists lists = references.find(data, RadiusPass{batch, measure.ceiling_for(radius)});
    if (first) write_lists(data.context(), request, radius, lists.take_sorted(data.context(), nearest_first), *first);
  });
}

}  // namespace orefold::neighbors
