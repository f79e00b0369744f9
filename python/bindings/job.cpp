#include "job.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "core/message.hpp"
#include "engine/statistics/label_codes.hpp"
#include "testing/scattered_dataset.hpp"
#include "values.hpp"

namespace orefold::python {

Config Settings::config() const {
  // Even with nobody watching, the reports are when Python gets to handle Ctrl-C.
  const auto report = [this](const Progress& progress) {
    const nb::gil_scoped_acquire held;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!on_progress.is_none()) on_progress(progress.stage, progress.done, progress.total);
  };
  Config config{device, threads, memory_limit, report, technique_named(technique), {}, ranks};
  if (on_plan.is_none()) return config;
  config.on_plan = [this](const Plan& plan) {
    const nb::gil_scoped_acquire held;
    on_plan(message(plan));
  };
  return config;
}

std::unique_ptr<Dataset> open_rows(Context& context, const std::shared_ptr<Source>& source, const Workload& workload,
                                   std::optional<std::uint64_t> scatter_seed, const cluster::Link* link) {
  if (link != nullptr) return cluster::open_remote(context, *link, workload);
  if (scatter_seed) return testing::scatter(context, *source, workload, *scatter_seed);
  return open_dataset(context, source, workload);
}

OpenJob::OpenJob(const Job& job, const Workload& workload)
    : job_(job), context_(job.settings.config(), job.source.budget), home_(job.source.rows->schema().place) {
  const nb::gil_scoped_release released;
  context_.begin_stage("Reading", 1);
  data_ = open_rows(context_, job.source.rows, workload, job.scatter_seed, job.link);
}

Output::Output(Context& context, Place place, Scalar type, std::optional<Index> width, bool may_spill,
               std::function<void()> reclaim_memory)
    : type_(type),
      width_(width),
      collector_(context, place, size_of(type) * width.value_or(1), may_spill || !width, std::move(reclaim_memory)) {}

nb::object Output::take(Index rows) {
  if (collector_.has_spilled()) {
    const nb::object flat = to_python(collector_.map_file(), type_);
    return width_ ? flat.attr("reshape")(-1, *width_) : flat;
  }
  std::vector<Index> shape{rows};
  if (width_) shape.push_back(*width_);
  return to_python(collector_.take_memory(), type_, shape);
}

nb::object OpenJob::collect(Scalar type, std::optional<Index> width, const std::function<void(Sink&)>& compute,
                            bool may_spill) {
  Output output(context_, home_, type, width, may_spill, [&] { job_.source.rows->release_memory(context_); });
  {
    const nb::gil_scoped_release released;
    // The output is allocated before the work if possible, so that a refusal comes early.
    if (data_->known_rows()) output.sink().expect(data_->own_rows());
    compute(output.sink());
  }
  return output.take(data_->own_rows());
}

namespace {

/// Returns the classes and each row's code, or nothing if the labels are not integers that lie close together.
std::optional<std::pair<nb::any, nb::any>> label_codes(const AnyArray& labels, const Settings& settings) {
  const Matrix values = column_of(labels);
  Context context(settings.config());
  std::optional<LabelCodes> found;
  {
    const nb::gil_scoped_release released;
    found = code_labels(context, values);
  }
  if (!found) return std::nullopt;
  return std::pair(any(to_python(found->classes)),
                   any(to_python(std::move(found->codes), Scalar::int32, {values.rows})));
}

}  // namespace

void bind_job(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Settings>(module, "Settings")
      .def(nb::init<std::string, int, Index, std::string, nb::object, nb::object, std::shared_ptr<Ranks>>(), "device"_a,
           "threads"_a, "memory_limit"_a, "technique"_a, "on_progress"_a.none(), "on_plan"_a.none(), "ranks"_a.none());
  nb::class_<Job>(module, "Job")
      .def(nb::init<SourceHandle, Settings, std::optional<std::uint64_t>, const cluster::Link*>(), "source"_a,
           "settings"_a, "scatter_seed"_a.none(), "link"_a.none() = nb::none(), nb::keep_alive<1, 5>());
  module.def("label_codes", label_codes);
  module.def("check_technique", [](std::string_view name) { technique_named(name); });
}

}  // namespace orefold::python
