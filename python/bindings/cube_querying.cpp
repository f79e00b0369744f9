#include "cube_querying.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "cube/calendar.hpp"
#include "cube/querying.hpp"
#include "cube/result.hpp"
#include "cube/transaction.hpp"

namespace orefold::python {
namespace {

using Unlocked = nb::call_guard<nb::gil_scoped_release>;
using Entries = nb::ndarray<const std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

/// Each is a mask of axes, whether it is a condition, and the entries.
using MemberTables = std::vector<std::tuple<cube::Mask, bool, Entries>>;
using MeasuresByText = decltype(cube::sql::Hints::measures);

/// Holds what the names in a query stand for, beyond the cube's columns.
struct QueryNames {
  MeasuresByText measures;
  cube::sql::Parameters parameters;
  std::optional<std::string> served_as;  // A server's table has this name, and the columns of periods.
};

struct HeldSnapshot {
  cube::SharedSnapshot snapshot;

  const cube::Snapshot* operator->() const { return snapshot.get(); }
};

cube::sql::Hints hints_of(const MemberTables& tables, const QueryNames& names) {
  const auto table = names.served_as ? cube::sql::TableName{"public", *names.served_as} : cube::sql::TableName{};
  cube::sql::Hints hints{{}, names.measures, names.parameters, table, names.served_as.has_value()};
  for (const auto& [axes, is_condition, entries] : tables)
    hints.tables.push_back({axes, is_condition, {entries.data(), entries.size()}});
  return hints;
}

/// Returns each dimension's name, type and grain, with the coarser grains of times.
auto dimensions_of(const HeldSnapshot& self) {
  std::vector<std::tuple<std::string, std::string, std::string>> dimensions;
  for (const cube::Axis& axis : std::span(self->schema.axes).first(self->schema.dimensions))
    dimensions.emplace_back(axis.name, name_of(axis.type), name_of(axis.grain));
  return dimensions;
}

auto measures_of(const HeldSnapshot& self) {
  std::vector<std::tuple<std::string, std::string, std::vector<std::string>>> measures;
  for (auto& [name, type, aggregates] : describe_measures(self->schema)) measures.emplace_back(name, type, aggregates);
  return measures;
}

void bind_snapshot(nb::module_& module) {
  const auto sql = [](const HeldSnapshot& self, std::string_view query, const MemberTables& tables,
                      const QueryNames& names, const Settings& settings, Index max_bytes) {
    return run_query(self.snapshot, query, hints_of(tables, names), settings.config(), max_bytes);
  };
  const auto explain = [](const HeldSnapshot& self, std::string_view query, const MemberTables& tables,
                          const QueryNames& names) {
    return explain_query(*self.snapshot, query, hints_of(tables, names));
  };
  const auto check = [](const HeldSnapshot& self, std::string_view query) {
    cube::sql::bind_query(self->schema, query, {});
  };
  const auto without_rows = [](const HeldSnapshot& self, std::string_view query, const MemberTables& tables) {
    const cube::sql::Hints hints = hints_of(tables, {});
    const cube::sql::Query bound = cube::sql::bind_query(self->schema, query, hints);
    return cube::result_of(bound.names, cube::ResultRows(bound).columns);
  };
  const auto members = [](const HeldSnapshot& self, int axis, const Settings& settings) {
    return members_of(*self.snapshot, axis, settings.config());
  };
  const auto table_names = [](const HeldSnapshot& self) {
    std::vector<std::string> names;
    for (const auto& [name, bytes] : self->tables()) names.push_back(name);
    return names;
  };
  const auto table = [](const HeldSnapshot& self, const std::string& name) {
    const std::string_view bytes = self->tables().at(name);
    return nb::bytes(bytes.data(), bytes.size());
  };
  const auto metadata_value = [](const HeldSnapshot& self, const std::string& key) {
    return self->metadata.value_of(key);
  };
  nb::class_<HeldSnapshot>(module, "Snapshot")
      .def("is_same_as",
           [](const HeldSnapshot& self, const HeldSnapshot& other) { return self.snapshot == other.snapshot; })
      .def("sql", sql, Unlocked())
      .def("explain", explain, Unlocked())
      .def("check", check)
      .def("without_rows", without_rows)
      .def("is_from_queries", [](const HeldSnapshot& self) { return !self->schema.cuboids.empty(); })
      .def("members", members, Unlocked())
      .def("dimensions", dimensions_of)
      .def("measures", measures_of)
      .def("pairs", [](const HeldSnapshot& self) { return describe_pairs(self->schema); })
      .def("table_names", table_names)
      .def("table", table)
      .def("metadata_value", metadata_value);
}

void translate_unsupported(const std::exception_ptr& thrown, void* /*payload*/) try {
  std::rethrow_exception(thrown);
} catch (const cube::sql::UnsupportedQuery& error) {
  const nb::object kind = nb::module_::import_("orefold._errors").attr("UnsupportedQuery");
  PyErr_SetObject(kind.ptr(), kind(error.what(), error.position, error.argument).ptr());
}

}  // namespace

void bind_cube_querying(nb::module_& module, nb::class_<Cube>& type) {
  nb::register_exception_translator(translate_unsupported);
  nb::class_<QueryNames>(module, "QueryNames")
      .def(nb::init<>())
      .def(nb::init<MeasuresByText, cube::sql::Parameters, std::optional<std::string>>(), nb::arg("measures"),
           nb::arg("parameters"), nb::arg("served_as").none());
  bind_snapshot(module);
  type.def(
      "snapshot", [](const Cube& self) { return HeldSnapshot{cube::CubeAccess::store(self)->latest()}; }, Unlocked());
  module.def("with_place_in_query", [](const std::string& complaint, std::string_view query, Index first, Index last) {
    first = std::clamp<Index>(first, 0, std::ssize(query));
    return cube::sql::QueryLocation{query, first, std::max(first, last)}.shown_with(complaint);
  });
  module.def("suggestion", [](std::string_view wrong, const std::vector<std::string>& names) {
    return cube::suggestion(wrong, names);
  });
}

}  // namespace orefold::python
