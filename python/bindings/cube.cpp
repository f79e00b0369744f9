#include "orefold/cube.hpp"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "cube/transaction.hpp"
#include "cube_querying.hpp"
#include "cube_writing.hpp"
#include "job.hpp"
#include "streams.hpp"

namespace orefold::python {
namespace {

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
              "pairs"_a = list_of(info.pairs, [](const auto& pair) { return std::vector{pair.first, pair.second}; }),
              "bases"_a = list_of(info.bases, rollup), "rollups"_a = list_of(info.rollups, rollup));
}

void bind_changes(nb::class_<Cube>& type) {
  using Released = nb::call_guard<nb::gil_scoped_release>;
  const auto save = [](const Cube& self, const nb::bytes& path, const Settings& settings) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    self.save(folder, settings.config());
  };
  const auto drop = [](Cube& self, std::string_view condition, const Settings& settings) {
    return self.drop(condition, settings.config());
  };
  type.def("save", save)
      .def("drop", drop, Released())
      .def("compact", [](Cube& self, const Settings& settings) { self.compact(settings.config()); }, Released());
}

void bind_cube(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<cube::Result>(module, "Result")
      .def("__arrow_c_stream__", export_stream, "requested_schema"_a = nb::none());
  const auto open = [](const nb::bytes& path) {
    const std::filesystem::path folder = path_of(path);
    const nb::gil_scoped_release released;
    return Cube::open(folder);
  };
  const auto info = [](const Cube& self, const Settings& settings) {
    const auto without_gil = [&] {
      const nb::gil_scoped_release released;
      return self.info(settings.config());
    };
    return describe(without_gil());
  };
  nb::class_<Cube> type(module, "Cube");
  type.def_static("open", open);
  type.def("info", info, nb::sig("def info(self, settings: Settings, /) -> dict[str, typing.Any]"));
  bind_changes(type);
  bind_cube_writing(module, type);
  bind_cube_querying(module, type);
}

const Algorithm cube_binding(bind_cube);

}  // namespace
}  // namespace orefold::python
