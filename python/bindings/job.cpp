#include "job.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/gpu.hpp"
#include "testing/scattered_dataset.hpp"

namespace orefold::python {
namespace {

Config config_of(const Job& job) {
  // Even with nobody watching, the reports are when Python gets to handle Ctrl-C.
  const auto report = [&job](const Progress& progress) {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!job.on_progress.is_none()) job.on_progress(progress.stage, progress.done, progress.total);
  };
  return {job.device, job.threads, job.memory_limit, report};
}

}  // namespace

OpenJob::OpenJob(const Job& job, const Workload& workload) : context_(config_of(job)) {
  Table table{matrix_of(job.values), {}, job.names};
  if (job.weights) table.weights = {job.weights->data(), job.weights->size()};
  home_ = table.values.place;
  const nb::gil_scoped_release released;
  data_ = job.scatter_seed ? testing::scatter(context_, table, workload, *job.scatter_seed)
                           : open_dataset(context_, table, workload);
}

nb::object OpenJob::collect(Scalar type, std::optional<Index> width, const std::function<void(Sink&)>& compute) {
  Buffer output;
  {
    const nb::gil_scoped_release released;
    std::optional<gpu::Selection> selection;
    if (home_ != host) selection.emplace(home_);
    const Index row_bytes = size_of(type) * width.value_or(1);
    Budget& budget = context_.budget(home_);
    budget.require(static_cast<double>(data_->rows()) * static_cast<double>(row_bytes), "the result");
    output = budget.allocate(data_->rows() * row_bytes, "the result");
    ArraySink sink(context_, output.data(), home_, row_bytes);
    compute(sink);
  }
  std::vector<Index> shape{data_->rows()};
  if (width) shape.push_back(*width);
  return to_python(std::move(output), type, shape);
}

void bind_job(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Job>(module, "Job")
      .def(nb::init<AnyArray, std::optional<Doubles>, std::vector<std::string>, std::string, int, Index, nb::object,
                    std::optional<std::uint64_t>>(),
           "values"_a, "weights"_a.none(), "names"_a, "device"_a, "threads"_a, "memory_limit"_a, "on_progress"_a.none(),
           "scatter_seed"_a.none());
}

}  // namespace orefold::python
