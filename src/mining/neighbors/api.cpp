#include <numeric>

#include "data/table_source.hpp"
#include "engine/collector.hpp"
#include "engine/open_data.hpp"
#include "engine/ragged_sink.hpp"
#include "mining/neighbors/driver.hpp"
#include "orefold/neighbors.hpp"

namespace orefold::neighbors {
namespace {

/// One side of a search: the caller's own rows if they will do, and otherwise an encoded copy.
class PlainRows {
 public:
  PlainRows(Dataset& data, Source& source, Metric metric)
      : magnitude_(apply_features(data, data.raw_columns(), {}, metric == Metric::cosine).magnitude) {
    if (metric == Metric::cosine) magnitude_ = 1;
    if (const std::optional<Table> own = source.table(); can_use_in_place(data, own)) {
      rows_ = own->values;
      return;
    }
    const CopyPass pass = copy_pass_for(data, metric);
    const Place place = source.schema().place;
    Collector copy(data.context(), place, pass.output_bytes(), true, [] {});
    data.map(pass, copy);
    if (copy.has_spilled()) file_ = copy.map_file();
    memory_ = copy.take_memory();
    is_copy_ = true;
    rows_ = {memory_ ? memory_.data() : file_.data(),
             pass.type,
             data.own_rows(),
             pass.output_columns(),
             pass.output_columns(),
             1,
             place};
  }

  const Matrix& rows() const { return rows_; }
  double magnitude() const { return magnitude_; }
  bool is_copy() const { return is_copy_; }

  std::shared_ptr<Source> source() const {
    return std::make_shared<TableSource>(Table{rows_, {}, {}}, memory_ ? std::vector<Matrix>{} : std::vector{rows_});
  }

 private:
  double magnitude_;
  Matrix rows_;
  bool is_copy_ = false;
  Buffer memory_;
  Mapping file_;
};

/// Returns `run(data, request)` for both sides in their plain forms. The request has no sinks yet.
Found with_search(Data& references, const Matrix& queries, const Options& options,
                  const std::function<Found(Dataset&, SearchRequest)>& run) {
  return detail::OpenData::call(references, [&](const detail::OpenData::Call& call) {
    Context& context = call.context();
    const Workload workload = workload_of(queries.columns, queries.rows);
    std::unique_ptr<Dataset> data = call.own_dataset(workload);
    const auto query_source = std::make_shared<TableSource>(Table{queries, {}, {}});
    const std::unique_ptr<Dataset> query_data = open_dataset(context, query_source, {});
    require_columns(*query_data, data->raw_columns());
    const PlainRows asked(*query_data, *query_source, options.metric);
    const PlainRows searched(*data, call.source(), options.metric);
    if (searched.is_copy()) data = open_dataset(context, searched.source(), workload);
    return run(*data, {{.measure = {options.metric, options.p}}, {asked.rows()}, asked.magnitude(), nullptr, nullptr});
  });
}

}  // namespace

Found search(const Matrix& references, const Matrix& queries, const Options& options, const Config& config) {
  return together(config, [&] {
    Data data(references, config);
    return search(data, queries, options);
  });
}

Found search(Data& references, const Matrix& queries, const Options& options) {
  return with_search(references, queries, options, [&](Dataset& data, SearchRequest request) {
    // A wrong k is refused by `run_search`, and must not be taken for a size here.
    const Index k = std::clamp<Index>(options.k, 0, data.rows());
    const Index entries = queries.rows * k;
    const Reservation room = data.context().budget(host).reserve(16 * entries, "the result");
    Found found{std::vector<double>(entries), std::vector<Index>(entries)};
    ArraySink distances(data.context(), found.distances.data(), host, 8 * k);
    ArraySink rows(data.context(), found.rows.data(), host, 8 * k);
    request.spec.k = options.k;
    request.doubles = &distances;
    request.integers = &rows;
    run_search(data, ReferenceIndex(data), request);
    return found;
  });
}

Found search_within(Data& references, const Matrix& queries, double radius, const Options& options) {
  return with_search(references, queries, options, [&](Dataset& data, SearchRequest request) {
    Context& context = data.context();
    Found found{{}, {}, std::vector<Index>(queries.rows + 1)};
    ArraySink lengths(context, &found.starts[1], host, 8);
    RaggedSink distances(context, 8, lengths);
    RaggedSink rows(context, 8, lengths);
    request.doubles = &distances;
    request.integers = &rows;
    run_radius_search(data, ReferenceIndex(data), request, radius);
    std::partial_sum(found.starts.begin(), found.starts.end(), found.starts.begin());
    const Reservation room = context.budget(host).reserve(16 * found.starts.back(), "the result");
    const auto take = [&](RaggedSink& items, auto& values) {
      values.resize(found.starts.back());
      ArraySink sink(context, values.data(), host, 8);
      items.take_items(sink);
    };
    take(distances, found.distances);
    take(rows, found.rows);
    return found;
  });
}

}  // namespace orefold::neighbors
