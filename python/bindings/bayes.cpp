#include <nanobind/stl/tuple.h>

#include "engine/statistics/features.hpp"
#include "job.hpp"
#include "mining/bayes/driver.hpp"
#include "orefold/error.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

bayes::Estimate fit_bayes(const Job& job, const bayes::Options& options, bool is_gaussian,
                          const bayes::SufficientStatistics& earlier) {
  OpenJob open(job, bayes::workload);
  const nb::gil_scoped_release released;
  return bayes::fit(open.data(), options, is_gaussian, earlier);
}

/// Returns the totals of all rows, and the model's log-priors and log-probabilities. `earlier` holds the totals of the
/// rows that came before, if there were any.
std::tuple<nb::any, nb::any, nb::any> fit_counts(const Job& job, const bayes::CountOptions& options,
                                                 const Doubles& earlier) {
  OpenJob open(job, bayes::workload);
  std::vector<double> totals;
  bayes::CountModel model;
  {
    const nb::gil_scoped_release released;
    totals = bayes::count_rows(open.data(), options.classes);
    if (earlier.size() != 0 && earlier.size() != totals.size()) {
      throw InputError("The model's counts do not fit its classes and columns.");
    }
    std::transform(earlier.data(), earlier.data() + earlier.size(), totals.begin(), totals.begin(), std::plus{});
    model = bayes::estimate_from_counts(open.data().context(), totals, options);
  }
  return {any(move_to_python(std::move(totals))), any(to_python(model.log_priors)),
          any(move_to_python(std::move(model.log_probabilities)))};
}

void bind_bayes(nb::module_& module) {
  using namespace bayes;
  nb::class_<Options> options(module, "BayesOptions");
  options.def(nb::init<>())
      .def_rw("classes", &Options::classes)
      .def_rw("alpha", &Options::alpha)
      .def_rw("var_smoothing", &Options::var_smoothing);
  def_array(options, "categories", &Options::categories);
  def_array(options, "priors", &Options::priors);

  nb::class_<SufficientStatistics> statistics(module, "BayesStatistics");
  statistics.def(nb::init<>());
  def_array(statistics, "sums", &SufficientStatistics::sums);
  def_array(statistics, "two_values", &SufficientStatistics::two_values);
  def_array(statistics, "zeros", &SufficientStatistics::zeros);

  nb::class_<Estimate> estimate(module, "BayesEstimate");
  estimate.def_ro("model", &Estimate::model)
      .def_ro("smoothing", &Estimate::smoothing)
      .def_ro("statistics", &Estimate::statistics);
  def_array(estimate, "class_weights", &Estimate::class_weights);

  nb::class_<CountOptions> count_options(module, "CountOptions");
  count_options.def(nb::init<>()).def_rw("classes", &CountOptions::classes);
  def_array(count_options, "alpha", &CountOptions::alpha);
  def_array(count_options, "priors", &CountOptions::priors);

  nb::class_<CountModel> model(module, "CountModel");
  model.def(nb::init<>()).def("predictor", bayes::predictor_of);
  def_array(model, "log_priors", &CountModel::log_priors);
  def_array(model, "log_probabilities", &CountModel::log_probabilities);

  module.def("bayes_fit", fit_bayes);
  module.def("bayes_fit_counts", fit_counts);
}

const Algorithm bayes_binding(bind_bayes);

}  // namespace
}  // namespace orefold::python
