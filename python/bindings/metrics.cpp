#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "job.hpp"
#include "metrics/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

/// Folds a metric over a job's rows. The caller guarantees that they have the labels or the targets that it needs.
template <auto metric, class... Arguments>
auto fold_metric(const Job& job, Arguments... arguments) {
  OpenJob open(job, metrics::workload);
  const nb::gil_scoped_release released;
  return metric(open.data(), arguments...);
}

void bind_metrics(nb::module_& module) {
  using metrics::Score;
  using namespace nb::literals;
  nb::class_<Score> score(module, "Score");
  score.def_ro("rows", &Score::rows)
      .def_ro("dropped_rows", &Score::dropped_rows)
      .def_ro("weight", &Score::weight)
      .def_ro("not_normalised", &Score::not_normalised);
  def_array(score, "values", &Score::values);
  def_array(score, "totals", &Score::totals);

  module.def("accuracy", fold_metric<metrics::accuracy, std::optional<Label>>, "job"_a,
             "baseline"_a.none() = nb::none());
  module.def("confusion_matrix", fold_metric<metrics::confusion_matrix, Index>, "job"_a, "classes"_a);
  module.def("class_counts", fold_metric<metrics::class_counts, Index>, "job"_a, "classes"_a);
  module.def("log_loss", fold_metric<metrics::mean_log_loss>);
  module.def("roc_auc", fold_metric<metrics::roc_auc, std::vector<Label>>, "job"_a, "classes"_a);
  module.def("mean_squared_error", fold_metric<metrics::mean_squared_error>);
  module.def("mean_absolute_error", fold_metric<metrics::mean_absolute_error>);
  module.def("r2", fold_metric<metrics::r2>);
}

const Algorithm metrics_binding(bind_metrics);

}  // namespace
}  // namespace orefold::python
