#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "cube/postgres/rows.hpp"
#include "job.hpp"
#include "streams.hpp"

namespace orefold::python {
namespace {

/// Each format says whether a column is binary, and gives the OID of an array's elements.
nb::bytes postgres_rows(const nb::object& batch, const std::vector<std::pair<bool, std::uint32_t>>& formats,
                        const std::string& zone, char tag) {
  std::vector<cube::postgres::ColumnFormat> columns;
  columns.reserve(formats.size());
  for (const auto& [is_binary, element_type] : formats) columns.push_back({is_binary, element_type});
  const nb::object capsules = batch.attr("__arrow_c_array__")();
  const std::string rows = cube::postgres::encode_rows(inside<ArrowSchema>(capsules[0], "arrow_schema"),
                                                       inside<ArrowArray>(capsules[1], "arrow_array"), columns,
                                                       cube::TimeZone::named(zone), tag);
  return nb::bytes(rows.data(), rows.size());
}

void bind_postgres(nb::module_& module) {
  module.def("postgres_rows", postgres_rows);
}

const Algorithm postgres_binding(bind_postgres);

}  // namespace
}  // namespace orefold::python
