#include "mining/neighbors/driver.hpp"

#include <numeric>

#include "core/files.hpp"
#include "core/gpu.hpp"
#include "core/message.hpp"
#include "kernels/query_scan.hpp"
#include "orefold/error.hpp"

namespace orefold::neighbors {
namespace {

/// Turns batches of lists into results, on the device where they lie, and writes those to the request's sinks.
class ResultWriter {
 public:
  ResultWriter(Dataset& data, const SearchRequest& request)
      : context_(data.context()), request_(request), rows_(data.rows()) {}

  /// Votes take a number for each query and class, so many classes are counted for a few queries at a time.
  void write(const Buffer& lists, Index first, Index count) {
    constexpr Index most_doubles = Index{1} << 23;
    const ResultSpec& spec = request_.spec;
    const Index step = std::max<Index>(most_doubles / std::max<Index>(spec.width, 1), 1);
    for (Index done = 0; done < count; done += step) {
      context_.poll();
      write_block(lists.data<KeyedRow>() + done * spec.list_length(), lists.place(), first + done,
                  std::min(step, count - done));
    }
  }

 private:
  void write_block(const KeyedRow* lists, Place place, Index first, Index count) {
    const ResultSpec& spec = request_.spec;
    std::optional<gpu::DeviceGuard> selection;
    if (place != host) selection.emplace(place);
    Budget& budget = context_.budget(place);
    const Buffer doubles = budget.allocate(count * spec.doubles() * Index{sizeof(double)}, "a block of output");
    const Buffer integers = budget.allocate(count * spec.integer_bytes(), "a block of output");
    const ResultBatch batch{spec_on(place),         lists,          request_.first_row + first, count,
                            doubles.data<double>(), integers.data()};
    if (place == host) {
      const Index work = 20 * count * (spec.k + spec.doubles()) / batch.items();
      context_.for_ranges(batch.items(), work, [&](Index begin, Index end) {
        for (Index item = begin; item < end; ++item) batch.write_item(item);
      });
    } else {
      write_results_on_gpu(batch);
    }
    if (request_.doubles != nullptr) request_.doubles->write(first, count, doubles.data(), place);
    if (request_.integers != nullptr) request_.integers->write(first, count, integers.data(), place);
  }

  ResultSpec spec_on(Place place) {
    ResultSpec spec = request_.spec;
    if (place == host || spec.kind == ResultKind::neighbors) return spec;
    const bool has_targets = spec.kind == ResultKind::means;
    if (!sent_) {
      const Index bytes = rows_ * (has_targets ? spec.width * Index{sizeof(double)} : Index{sizeof(Label)});
      sent_ = context_.budget(place).allocate(bytes, "the targets");
      gpu::upload(context_.pool(), place, sent_.data(),
                  has_targets ? static_cast<const void*>(spec.targets) : spec.classes, bytes);
    }
    spec.classes = sent_.data<Label>();
    spec.targets = sent_.data<double>();
    return spec;
  }

  Context& context_;
  const SearchRequest& request_;
  Index rows_;
  Buffer sent_;
};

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
  return context.ranks().least(std::clamp<Index>(count, 1, most_queries));
}

/// Broadcasts the queries of rank `root`. The other ranks' `own` is ignored.
Queries broadcast_queries(Ranks& ranks, int root, const Matrix& own) {
  if (ranks.size() == 1) return {own};
  Archive archive;
  if (ranks.rank() == root) archive.put("queries", Queries{own});
  return Archive::parse(ranks.broadcast(root, archive.to_bytes())).get<Queries>("queries");
}

}  // namespace

Place place_of(const Dataset& data) {
  const auto* shard = dynamic_cast<const Shard*>(&data);
  return shard != nullptr ? shard->place() : host;
}

CopyPass copy_pass_for(const Dataset& data, Metric metric) {
  return {data.type(), data.columns(), metric == Metric::cosine};
}

bool can_use_in_place(const Dataset& data, const std::optional<Table>& rows) {
  const bool is_ready = rows && data.encoding().is_identity() && is_plain(rows->values);
  return data.context().ranks().least(is_ready ? 1 : 0) == 1;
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
  Ranks& ranks = data.context().ranks();
  const std::vector<Index> counts = ranks.all_gather(count);
  const Index batch_size = batch_queries(data, request);
  const Index batches = divide_up(std::reduce(counts.begin(), counts.end()), batch_size);
  data.context().begin_stage("Searching", static_cast<int>(std::min<Index>(batches, INT32_MAX)));
  ResultWriter writer(data, request);
  // Doubles that are not negative have the order of their bits.
  const auto magnitude =
      bits_as<double>(ranks.most(bits_as<Index>(std::max(request.magnitude, references.magnitude()))));
  for (int root = 0; root < ranks.size(); ++root) {
    const bool is_own = root == ranks.rank();
    for (Index first = 0; first < counts[root]; first += batch_size) {
      const Queries own{slice(request.queries, first, is_own ? std::min(batch_size, count - first) : 0)};
      const Buffer lists =
          references.find(data, {broadcast_queries(ranks, root, own.rows), spec.list_length(), magnitude});
      if (!is_own) continue;
      writer.write(lists, first, own.rows.rows);
      if (!request.is_mapped) continue;
      page_out(static_cast<const std::byte*>(request.queries.data),
               static_cast<const std::byte*>(own.rows.data) + own.bytes());
    }
  }
}

}  // namespace orefold::neighbors
