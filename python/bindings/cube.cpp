#include "orefold/cube.hpp"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "cube/manifest.hpp"
#include "cube/partial.hpp"
#include "job.hpp"
#include "orefold/error.hpp"
#include "streams.hpp"

namespace orefold::python {
namespace {

using Names = std::vector<std::string>;
using Rollups = std::optional<std::vector<Names>>;

/// Calls `work(rows)` without the GIL, for a dict of arrays or a pair of a schema and its batches.
template <class Work>
auto with_rows(const nb::object& rows, const Work& work) {
  if (!nb::isinstance<nb::dict>(rows)) return PythonStream(rows[0], rows[1]).use(work);
  std::vector<AnyArray> owners;
  std::vector<cube::Array> arrays;
  for (const auto [name, column] : nb::cast<nb::dict>(rows)) {
    const AnyArray& array = owners.emplace_back(nb::cast<AnyArray>(column));
    arrays.push_back({nb::cast<std::string>(name), column_of(array), array.dtype() == nb::dtype<bool>()});
  }
  const nb::gil_scoped_release released;
  return work(cube::Rows(std::move(arrays)));
}

std::filesystem::path path_of(const nb::bytes& path) {
  return std::string(path.c_str(), path.size());
}

Cube build(const nb::object& rows, Names dimensions, Names measures, Rollups rollups, const nb::bytes& path,
           const Settings& settings) {
  const cube::Options options{std::move(dimensions), std::move(measures), std::move(rollups), path_of(path)};
  return with_rows(rows, [&](const cube::Rows& ready) { return Cube::build(ready, options, settings.config()); });
}

/// `schema_for(input)` gives the schema.
Bytes partial_of(const nb::object& rows, const Settings& settings,
                 const std::function<cube::Schema(cube::Input&)>& schema_for) {
  return with_rows(rows, [&](const cube::Rows& ready) {
    cube::Input input(ready);
    Context context(settings.config());
    keyed::Workspace workspace(context);
    return cube::Partial::of(workspace, schema_for(input), input).to_bytes(workspace);
  });
}

Bytes merge_partials(const std::vector<Bytes>& messages, const Settings& settings) {
  std::vector<cube::Partial> parts(messages.size());
  std::ranges::transform(messages, parts.begin(), cube::Partial::parse);
  Context context(settings.config());
  keyed::Workspace workspace(context);
  return cube::Partial::merging(workspace, std::move(parts)).to_bytes(workspace);
}

template <class... Arguments>
cube::Partial partial_from(const nb::callable& aggregate, const Arguments&... arguments) {
  const nb::gil_scoped_acquire held;
  return cube::Partial::parse(nb::cast<Bytes>(aggregate(arguments...)));
}

/// For rows that several processes aggregate.
void bind_partials(nb::module_& module, nb::class_<Cube>& type) {
  using namespace nb::literals;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const auto declared = [](Names dimensions, Names measures, Rollups rollups, const nb::object& rows,
                           const Settings& settings) {
    const cube::Options options{std::move(dimensions), std::move(measures), std::move(rollups)};
    return partial_of(rows, settings, [&](cube::Input& input) { return declare(options, input); });
  };
  const auto in_schema = [](const Bytes& schema, const nb::object& rows, const Settings& settings) {
    return partial_of(rows, settings, [&](cube::Input& /*input*/) { return cube::parse_manifest(schema).schema; });
  };
  const auto build_from = [](const nb::callable& aggregate, const nb::bytes& path, const Settings& settings) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    return cube::CubeAccess::build(folder, settings.config(),
                                   [&](auto& /*workspace*/) { return partial_from(aggregate); });
  };
  const auto append_from = [](Cube& self, const nb::callable& aggregate, const std::optional<std::string>& id,
                              const Settings& settings) {
    return cube::CubeAccess::append(self, id, settings.config(), [&](auto& /*workspace*/, const cube::Schema& schema) {
      return partial_from(aggregate, schema_bytes(schema));
    });
  };
  module.def("declared_partial", declared, "dimensions"_a, "measures"_a, "rollups"_a.none(), "rows"_a, "settings"_a);
  module.def("partial_in_schema", in_schema);
  module.def("merge_partials", merge_partials, Released());
  type.def_static("build_from", build_from);
  type.def("append_from", append_from, "aggregate"_a, "batch_id"_a.none(), "settings"_a, Released());
}

void bind_bookmarks(nb::class_<Cube>& type) {
  const auto advance = [](Cube& self, const nb::object& rows, std::string bookmark, std::string from, std::string to,
                          const Settings& settings) {
    const cube::Advance move{std::move(bookmark), std::move(from), std::move(to)};
    return with_rows(rows, [&](const cube::Rows& ready) {
      cube::Input input(ready);
      const auto aggregate = [&](keyed::Workspace& workspace, const cube::Schema& schema) {
        return cube::Partial::of(workspace, schema, input);
      };
      return cube::CubeAccess::append(self, {}, settings.config(), aggregate, move);
    });
  };
  type.def("advance", advance);
  type.def("bookmarks", &cube::CubeAccess::bookmarks, nb::call_guard<nb::gil_scoped_release>());
}

nb::capsule export_stream(const cube::Result& result, const nb::object& /*requested_schema*/) {
  return stream_capsule([&](ArrowArrayStream* out) { result.to_arrow(out); });
}

template <class T, class Describe>
nb::list list_of(const std::vector<T>& all, const Describe& describe) {
  nb::list list;
  for (const T& one : all) list.append(describe(one));
  return list;
}

nb::object describe(const cube::Info& info) {
  using namespace nb::literals;
  const nb::object dict = nb::module_::import_("builtins").attr("dict");
  const auto or_none = [](const std::string& text) { return text.empty() ? nb::none() : nb::cast(text); };
  const auto dimension = [&](const cube::Info::Dimension& one) {
    return dict("name"_a = one.name, "type"_a = one.type, "grain"_a = or_none(one.grain), "members"_a = one.members);
  };
  const auto measure = [&](const cube::Info::Measure& one) {
    return dict("name"_a = one.name, "type"_a = one.type, "aggregates"_a = one.aggregates);
  };
  const auto rollup = [&](const cube::Info::Rollup& one) {
    return dict("dimensions"_a = one.dimensions, "distinct"_a = or_none(one.distinct), "cells"_a = one.cells,
                "bytes"_a = one.bytes, "segments"_a = one.segments);
  };
  const double per_cell = static_cast<double>(info.cell_bytes) / static_cast<double>(std::max<Index>(info.cells, 1));
  return dict("rows"_a = info.rows, "cells"_a = info.cells, "bytes_per_cell"_a = per_cell, "bytes"_a = info.bytes,
              "segments"_a = info.segments, "batches"_a = info.batches,
              "dimensions"_a = list_of(info.dimensions, dimension), "measures"_a = list_of(info.measures, measure),
              "rollups"_a = list_of(info.rollups, rollup));
}

void bind_changes(nb::class_<Cube>& type) {
  using namespace nb::literals;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const auto append = [](Cube& self, const nb::object& rows, const std::optional<std::string>& id,
                         const Settings& settings) {
    return with_rows(rows, [&](const cube::Rows& ready) { return self.append(ready, id, settings.config()); });
  };
  const auto save = [](const Cube& self, const nb::bytes& path, const Settings& settings) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    self.save(folder, settings.config());
  };
  const auto drop = [](Cube& self, std::string_view condition, const Settings& settings) {
    return self.drop(condition, settings.config());
  };
  type.def_static("build", build, "rows"_a, "dimensions"_a, "measures"_a, "rollups"_a.none(), "path"_a, "settings"_a)
      .def("append", append, "rows"_a, "batch_id"_a.none(), "settings"_a)
      .def("save", save)
      .def("drop", drop, Released())
      .def("compact", [](Cube& self, const Settings& settings) { self.compact(settings.config()); }, Released());
}

void bind_cube(nb::module_& module) {
  using namespace nb::literals;
  using Released = nb::call_guard<nb::gil_scoped_release>;
  nb::class_<cube::Result>(module, "Result")
      .def("__arrow_c_stream__", export_stream, "requested_schema"_a = nb::none());
  const auto open = [](const nb::bytes& path) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    return Cube::open(folder);
  };
  const auto sql = [](const Cube& self, std::string_view query, const Settings& settings) {
    return self.sql(query, settings.config());
  };
  const auto info = [](const Cube& self, const Settings& settings) {
    const auto without_gil = [&] {
      const nb::gil_scoped_release released;
      return self.info(settings.config());
    };
    return describe(without_gil());
  };
  nb::class_<Cube> type(module, "Cube");
  type.def_static("open", open).def("sql", sql, Released()).def("explain", &Cube::explain, Released());
  type.def("info", info, nb::sig("def info(self, settings: Settings, /) -> dict[str, typing.Any]"));
  nb::class_<cube::Field>(module, "CubeField")
      .def_ro("name", &cube::Field::name)
      .def_ro("type", &cube::Field::type)
      .def_ro("has_members", &cube::Field::has_members)
      .def_ro("has_grain", &cube::Field::has_grain);
  type.def("fields", cube::CubeAccess::fields, Released());
  bind_changes(type);
  bind_bookmarks(type);
  bind_partials(module, type);
  module.def("cube_columns", [](Names dimensions, Names measures, const Names& present) {
    return cube::columns_of({std::move(dimensions), std::move(measures)}, present);
  });
}

const Algorithm cube_binding(bind_cube);

}  // namespace
}  // namespace orefold::python
