#include "sources.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "data/entry_source.hpp"
#include "data/stream_source.hpp"
#include "data/table_source.hpp"
#include "data/zipped_source.hpp"
#include "orefold/error.hpp"
#include "streams.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

/// Shares a Python object in a pointer that the engine can copy and drop without the GIL.
std::shared_ptr<const nb::object> shared(nb::object object) {
  return {new nb::object(std::move(object)), [](const nb::object* owned) {
            const nb::gil_scoped_acquire held;
            delete owned;
          }};
}

SourceHandle array_source(const AnyArray& values, std::vector<std::string> names, bool is_mapped, Index limit) {
  constexpr Index bytes_per_name = 200;  // Python and the engine hold it several times, which counts in very wide rows.
  Budget budget = host_budget(limit);
  Reservation named = budget.reserve(bytes_per_name * std::ssize(names), "the names of the columns");
  Table table{matrix_of(values), {}, std::move(names)};
  std::vector<Matrix> mapped;
  if (is_mapped) mapped.push_back(table.values);
  auto owner = std::make_shared<std::pair<AnyArray, Reservation>>(values, std::move(named));
  return {budget, std::make_shared<TableSource>(std::move(table), std::move(mapped), std::move(owner))};
}

SourceHandle sparse_source(const ArrayOf<Index>& starts, const ArrayOf<std::int32_t>& columns, const AnyArray& values,
                           Index width, bool are_counts, Index limit) {
  if (starts.size() == 0 || columns.size() != values.size()) throw InputError("The sparse matrix is damaged.");
  const EntryArrays arrays{static_cast<Index>(starts.size()) - 1, StoredArray(starts.data()),
                           StoredArray(columns.data()), column_of(values)};
  auto owner = std::make_shared<std::tuple<ArrayOf<Index>, ArrayOf<std::int32_t>, AnyArray>>(starts, columns, values);
  return {host_budget(limit), open_sparse(arrays, width, std::move(owner), are_counts)};
}

SourceHandle with_array(const SourceHandle& source, ColumnArray column, const AnyArray& array, bool is_mapped) {
  column.is_mapped = is_mapped;
  column.owner = std::make_shared<AnyArray>(array);
  return {source.budget, with_column(source.rows, column)};
}

SourceHandle with_weights(const SourceHandle& source, const Doubles& weights, bool is_mapped) {
  return with_array(source, ColumnArray::of_weights({weights.data(), weights.size()}), AnyArray(weights), is_mapped);
}

/// The caller guarantees that each label is a class.
SourceHandle with_label_codes(const SourceHandle& source,
                              const nb::ndarray<const Label, nb::ndim<1>, nb::c_contig>& labels, bool is_mapped) {
  const AnyArray array(labels);
  return with_array(source, ColumnArray::of_labels({labels.data(), labels.size()}, column_of(array).place), array,
                    is_mapped);
}

/// The caller guarantees that each target is finite, unless the job is a metric, which checks them.
SourceHandle with_targets(const SourceHandle& source,
                          const nb::ndarray<const double, nb::ndim<2>, nb::c_contig>& targets, bool is_mapped) {
  const AnyArray array(targets);
  return with_array(source, {RowColumn::targets, matrix_of(array)}, array, is_mapped);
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
  nb::class_<SourceHandle>(module, "Source")
      .def("with_weights", with_weights, "weights"_a, "is_mapped"_a)
      .def("with_labels", with_label_codes, "labels"_a, "is_mapped"_a)
      .def("with_targets", with_targets, "targets"_a, "is_mapped"_a);
  module.def("sparse_source", sparse_source, "starts"_a, "columns"_a, "values"_a, "width"_a, "are_counts"_a,
             "memory_limit"_a);
  module.def("array_source", array_source, "values"_a, "names"_a, "is_mapped"_a, "memory_limit"_a);
  module.def("stream_source", stream_source, "open"_a, "names"_a, "is_float32"_a, "weighted"_a, "rows"_a.none(),
             "decoder_bytes"_a, "memory_limit"_a);
}

}  // namespace orefold::python
