#include "mining/neighbors/driver.hpp"

#include "core/files.hpp"
#include "core/message.hpp"
#include "kernels/query_scan.hpp"
#include "mining/neighbors/result_writer.hpp"
#include "orefold/error.hpp"

namespace orefold::neighbors {
namespace {

/// Returns the number of queries in a batch: up to as many as a third of the memory holds, since each batch reads all
/// the references.
Index batch_queries(Dataset& data, const SearchRequest& request) {
  constexpr Index most_queries = Index{1} << 16;
  const ResultSpec& spec = request.spec;
  const Index paged_in = request.is_mapped ? data.columns() * size_of(request.queries.type) : 0;
  Context& context = data.context();
  const Place place = place_of(data);
  const Index copies = context.config().technique == Technique::replication && place == host ? context.threads() : 1;
  const Index bytes = paged_in + copies * TopLists::bytes_per_list(spec.list_length()) +
                      QueryScan::bytes_per_query(data.columns()) + spec.doubles() * Index{sizeof(double)};
  const Index room = data.is_distributed() ? data.reduction_memory() : context.budget(place).available();
  Index count = room / 3 / bytes;
  if (place == host && !data.is_distributed()) {
    // Long lists cost more in fresh pages than another read of the references does.
    constexpr Index reused_bytes = Index{64} << 20;
    const Index repaying_a_read = data.rows() * data.columns() / (4 * spec.list_length());
    count = std::min(count, std::max(reused_bytes / bytes, repaying_a_read));
  }
  return std::clamp<Index>(count, 1, most_queries);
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
  const Index count = request.queries.rows;
  if (spec.k < 1 || spec.k > max_neighbors || spec.list_length() > data.rows()) {
    throw InputError(message("The number of neighbours must be from 1 to ",
                             std::min(data.rows() - spec.list_length() + spec.k, max_neighbors), ", not ", spec.k,
                             ", as there are ", data.rows(), " rows to search."));
  }
  require_columns(data, request.queries.columns);
  for (Sink* sink : {request.doubles, request.integers}) {
    if (sink != nullptr) sink->expect(count);
  }
  const Index longest_batch = batch_queries(data, request);
  // Doubles that are not negative have the order of their bits.
  const auto magnitude =
      bits_as<double>(data.global_max(bits_as<Index>(std::max(request.magnitude, references.magnitude()))));
  ResultWriter writer(data, request);
  const auto answer = [&](const Queries& batch, std::optional<Index> first) {
    const Buffer lists = references.find(data, {batch, spec.list_length(), magnitude});
    if (!first) return;
    writer.write(lists, *first, batch.rows.rows);
    if (!request.is_mapped) return;
    const Matrix answered = slice(request.queries, *first, batch.rows.rows);
    page_out(static_cast<const std::byte*>(request.queries.data),
             static_cast<const std::byte*>(answered.data) + batch.bytes());
  };
  data.for_each_query_batch(request.queries, longest_batch, "Searching", answer);
}

}  // namespace orefold::neighbors
