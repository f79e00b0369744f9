#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "engine/ragged_sink.hpp"
#include "job.hpp"
#include "mining/neighbors/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

/// The references or the queries of a search, once they are encoded.
struct Encoded {
  LearntFeatures learnt;
  Index rows = 0;
  nb::object copy = nb::none();  // It stays None if the caller's own array will do.
  bool is_mapped = false;
  bool is_sparse = false;
};

Encoded encode(const Job& job, Metric metric, bool is_array, const std::function<LearntFeatures(Dataset&)>& apply) {
  OpenJob open(job, {});
  Dataset& data = open.data();
  Encoded encoded;
  {
    const nb::gil_scoped_release released;
    encoded.learnt = apply(data);
    encoded.rows = data.rows();
  }
  encoded.is_sparse = data.is_sparse();
  if (encoded.is_sparse && metric == Metric::cosine) encoded.learnt.value_range.magnitude = 1;
  if (job.link != nullptr || encoded.is_sparse ||
      neighbors::can_use_in_place(data, is_array ? job.source.rows->table() : std::nullopt))
    return encoded;
  const neighbors::CopyPass pass = neighbors::copy_pass_for(data, metric);
  Output output(data.context(), job.source.rows->schema().place, pass.type, pass.output_columns(), true, [] {});
  {
    const nb::gil_scoped_release released;
    data.context().begin_stage("Encoding", 1);
    data.map(pass, output.sink());
  }
  if (pass.flags_zeros) encoded.learnt.value_range.magnitude = 1;
  encoded.is_mapped = output.sink().has_spilled();
  encoded.copy = output.take(data.own_rows());
  return encoded;
}

/// Standardised rows are float64, as float32 would merge the small values of a skewed column.
Encoded encode_references(const Job& job, Metric metric, bool is_array, const FeatureOptions& options) {
  return encode(job, metric, is_array, [&](Dataset& data) {
    return learn_features(data, options, metric == Metric::cosine, options.standardize);
  });
}

Encoded encode_queries(const Job& job, Metric metric, bool is_array, const Features& features) {
  return encode(job, metric, is_array, [&](Dataset& data) {
    const bool widens = !features.scale.empty();
    return LearntFeatures{{}, apply_features(data, data.raw_width(), features, metric == Metric::cosine, widens)};
  });
}

/// Returns the values of sparse rows, with each row scaled to length 1. Their source has checked them.
nb::any unit_values(const SourceHandle& source) {
  EntryArrays arrays = *source.rows->entries();
  arrays.unit_length = true;
  Budget budget = source.budget;
  const Index count = arrays.start_of(arrays.rows);
  Buffer values = budget.allocate(count * Index{sizeof(double)}, "a scaled copy of the rows");
  EntryArrays::Scratch scratch;
  arrays.visit(0, arrays.rows, budget, scratch, [&](Index /*first*/, const Entries& piece) {
    std::copy_n(piece.values, piece.count, values.data<double>() + piece.origin);
  });
  return any(to_python(std::move(values), Scalar::float64, {count}));
}

/// Python gives dense queries as an array, and sparse ones as a source.
using GivenQueries = std::variant<SourceHandle, AnyArray>;

Queries queries_of(const GivenQueries& given) {
  if (const auto* array = std::get_if<AnyArray>(&given)) return {matrix_of(*array)};
  const auto& [shared_budget, source] = std::get<SourceHandle>(given);
  Budget budget = shared_budget;
  SparseRows rows{source->schema().sparse_width};
  EntryArrays::Scratch scratch;
  source->entries()->visit(0, source->entries()->rows, budget, scratch, [&](Index /*first*/, const Entries& piece) {
    for (Index row = 0; row < piece.rows; ++row) rows.append(row_of(piece, row));
  });
  return Queries::of(std::move(rows));
}

Workload search_workload(const Job& job, Index queries) {
  return neighbors::workload_of(job.source.rows->schema().columns, queries);
}

/// Rows that go to a GPU are also returned there if they take little of it, so that no search has to send them again.
std::tuple<neighbors::ReferenceIndex, nb::any> prepare(const Job& job) {
  OpenJob open(job, search_workload(job, 1));
  Dataset& data = open.data();
  const Place place = neighbors::place_of(data);
  const neighbors::CopyPass pass = neighbors::copy_pass_for(data, Metric::euclidean);
  const bool travels = place != host && !data.is_sparse() && job.source.rows->schema().place == host;
  const bool stays = travels && data.rows() * pass.output_bytes() < data.context().budget(place).available() / 4;
  Output copy(data.context(), place, pass.type, pass.columns, false, [] {});
  neighbors::ReferenceIndex references = [&] {
    const nb::gil_scoped_release released;
    data.context().begin_stage("Indexing", 2);
    if (stays) data.map(pass, copy.sink());
    return neighbors::ReferenceIndex(data);
  }();
  return {std::move(references), any(stays ? copy.take(data.rows()) : nb::none())};
}

/// The caller vouches that `known` has a class below the width, or that many targets, for each reference.
std::tuple<nb::any, nb::any> run_search(const Job& job, const neighbors::ReferenceIndex& references,
                                        neighbors::ResultSpec spec, const GivenQueries& given, bool is_mapped,
                                        double magnitude, const std::optional<AnyArray>& known, Index first_row) {
  const Queries queries = queries_of(given);
  const Matrix& rows = queries.rows;
  spec.classes = known ? static_cast<const Label*>(known->data()) : nullptr;
  spec.targets = known ? static_cast<const double*>(known->data()) : nullptr;
  OpenJob open(job, search_workload(job, rows.rows));
  Context& context = open.data().context();
  const bool is_winner = spec.kind == neighbors::ResultKind::winner;
  const bool has_integers = spec.integer_bytes() > 0;
  Output doubles(context, rows.place, Scalar::float64, spec.doubles(), true, [] {});
  Output integers(context, rows.place, is_winner ? Scalar::int32 : Scalar::int64,
                  is_winner ? std::nullopt : std::optional(spec.k), true, [] {});
  {
    const nb::gil_scoped_release released;
    neighbors::run_search(open.data(), references,
                          {spec, queries, magnitude, is_winner ? nullptr : &doubles.sink(),
                           has_integers ? &integers.sink() : nullptr, is_mapped, first_row});
  }
  return {any(is_winner ? nb::none() : doubles.take(rows.rows)),
          any(has_integers ? integers.take(rows.rows) : nb::none())};
}

/// Returns the number of each query's neighbours, and then all their distances and row numbers, on the host.
std::tuple<nb::any, nb::any, nb::any> search_radius(const Job& job, const neighbors::ReferenceIndex& references,
                                                    const neighbors::ResultSpec& spec, const GivenQueries& given,
                                                    bool is_mapped, double magnitude, double radius, bool nearest_first,
                                                    Index first_row) {
  const Queries queries = queries_of(given);
  OpenJob open(job, search_workload(job, queries.rows.rows));
  Context& context = open.data().context();
  std::vector<Index> counts(queries.rows.rows);
  ArraySink lengths(context, counts.data(), host, sizeof(Index));
  RaggedSink doubles(context, sizeof(double), lengths);
  RaggedSink integers(context, sizeof(Index), lengths);
  Output distances(context, host, Scalar::float64, std::nullopt, true, [] {});
  Output rows(context, host, Scalar::int64, std::nullopt, true, [] {});
  Index count = 0;
  {
    const nb::gil_scoped_release released;
    neighbors::run_radius_search(open.data(), references,
                                 {spec, queries, magnitude, &doubles, &integers, is_mapped, first_row}, radius,
                                 nearest_first);
    doubles.take_items(distances.sink());
    count = integers.take_items(rows.sink());
  }
  return {any(to_python(counts)), any(distances.take(count)), any(rows.take(count))};
}

void bind_neighbors(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<neighbors::ResultKind>(module, "NeighborResultKind")
      .value("neighbors", neighbors::ResultKind::neighbors)
      .value("shares", neighbors::ResultKind::shares)
      .value("winner", neighbors::ResultKind::winner)
      .value("means", neighbors::ResultKind::means);
  nb::class_<Measure>(module, "Measure").def(nb::init<Metric, double>());
  nb::class_<neighbors::ResultSpec>(module, "NeighborResultSpec")
      .def(nb::init<neighbors::ResultKind, Index, Measure, bool, bool, Index>(), "answer"_a, "k"_a, "measure"_a,
           "skips_self"_a, "weighs_by_distance"_a, "width"_a);
  nb::class_<Encoded>(module, "Encoded")
      .def_prop_ro("features", [](const Encoded& self) { return self.learnt.features; })
      .def_prop_ro("magnitude", [](const Encoded& self) { return self.learnt.value_range.magnitude; })
      .def_prop_ro("kept_rows", [](const Encoded& self) { return self.learnt.rows; })
      .def_prop_ro("copy", [](const Encoded& self) { return any(self.copy); })
      .def_ro("is_sparse", &Encoded::is_sparse)
      .def_ro("rows", &Encoded::rows)
      .def_ro("is_mapped", &Encoded::is_mapped);
  nb::class_<neighbors::ReferenceIndex>(module, "References");  // NOLINT(bugprone-unused-raii)
  module.attr("MAX_NEIGHBORS") = neighbors::max_neighbors;
  module.attr("MAX_VALUE") = max_value;
  module.def("encode_references", encode_references);
  module.def("encode_queries", encode_queries);
  module.def("unit_values", unit_values);
  module.def("search_radius", search_radius);
  module.def("prepare_references", prepare);
  module.def("search_neighbors", run_search, "job"_a, "references"_a, "spec"_a, "queries"_a, "is_mapped"_a,
             "magnitude"_a, "known"_a.none(), "first_row"_a);
}

const Algorithm neighbors_binding(bind_neighbors);

}  // namespace
}  // namespace orefold::python
