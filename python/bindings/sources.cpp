#include "sources.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "data/stream_source.hpp"
#include "data/table_source.hpp"

namespace orefold::python {
namespace {

/// The engine copies and drops these without the GIL.
std::shared_ptr<const nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* owned) {
            const nb::gil_scoped_acquire held;
            delete owned;
          }};
}

SourceHandle array_source(const AnyArray& values, const std::optional<Doubles>& weights, std::vector<std::string> names,
                          bool is_mapped, Index limit) {
  Table table{matrix_of(values), {}, std::move(names)};
  if (weights) table.weights = {weights->data(), weights->size()};
  std::vector<Matrix> mapped;
  if (is_mapped) mapped.push_back(table.values);
  auto owner = std::make_shared<std::pair<AnyArray, std::optional<Doubles>>>(values, weights);
  return {host_budget(limit), std::make_shared<TableSource>(std::move(table), std::move(mapped), std::move(owner))};
}

template <class Struct>
Struct& inside(const nb::handle& capsule, const char* name) {
  return *static_cast<Struct*>(nb::cast<nb::capsule>(capsule).data(name));
}

/// The iterator runs on the calling thread, so its exceptions and Ctrl-C arrive as they are.
NextBatch batches_of(const nb::object& iterable) {
  return [iterator = shared(nb::iter(iterable))]() -> std::shared_ptr<const ArrowBatch> {
    const nb::gil_scoped_acquire held;
    const nb::object batch = nb::steal(PyIter_Next(iterator->ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (!batch.is_valid()) return nullptr;
    const nb::object capsules = batch.attr("__arrow_c_array__")();
    return std::make_shared<ArrowBatch>(fields_of(inside<ArrowSchema>(capsules[0], "arrow_schema")),
                                        inside<ArrowArray>(capsules[1], "arrow_array"));
  };
}

SourceHandle stream_source(nb::callable open, std::vector<std::string> names, bool is_float32, bool weighted,
                           std::optional<Index> rows, Index decoder_bytes, Index limit) {
  const Index columns = std::ssize(names);
  Stream stream{
      {is_float32 ? Scalar::float32 : Scalar::float64, columns, std::move(names), weighted}, {}, rows, decoder_bytes};
  stream.open = [open = shared(std::move(open))] {
    const nb::gil_scoped_acquire held;
    return batches_of((*open)());
  };
  const Budget budget = host_budget(limit);
  return {budget, open_stream(std::move(stream), budget)};
}

}  // namespace

void bind_sources(nb::module_& module) {
  using namespace nb::literals;
  const nb::class_<SourceHandle> opaque(module, "Source");
  module.def("array_source", array_source, "values"_a, "weights"_a.none(), "names"_a, "is_mapped"_a, "memory_limit"_a);
  module.def("stream_source", stream_source, "open"_a, "names"_a, "is_float32"_a, "weighted"_a, "rows"_a.none(),
             "decoder_bytes"_a, "memory_limit"_a);
}

}  // namespace orefold::python
