#include <nanobind/stl/pair.h>

#include "iteration_callback.hpp"
#include "job.hpp"
#include "mining/mlp/driver.hpp"
#include "values.hpp"

namespace orefold::python {
namespace {

template <class T>
mlp::Numbers borrowed(const ArrayOf<T>& array) {
  return {std::shared_ptr<const T>(std::make_shared<ArrayOf<T>>(array), array.data()),
          static_cast<Index>(array.size())};
}

/// Gives the numbers to a NumPy array. The array is writable, so nothing else may go on using them.
nb::object handed_over(mlp::Numbers numbers) {
  auto* kept = new mlp::Numbers(std::move(numbers));
  const nb::capsule owner(kept, [](void* owned) noexcept { delete static_cast<mlp::Numbers*>(owned); });
  return kept->visit([&]<class T>(std::span<const T> values) -> nb::object {
    return nb::ndarray<nb::numpy, T>(const_cast<T*>(values.data()), {values.size()}, owner).cast();
  });
}

/// Defines `lend_NAME` and `take_NAME`. Neither copies, and taking the numbers leaves none behind.
template <class Owner>
void def_numbers(nb::class_<Owner>& owner, const std::string& name, mlp::Numbers Owner::* member) {
  owner.def(("lend_" + name).c_str(),
            [=](Owner& self, const ArrayOf<double>& array) { self.*member = borrowed(array); });
  owner.def(("lend_" + name).c_str(),
            [=](Owner& self, const ArrayOf<float>& array) { self.*member = borrowed(array); });
  owner.def(("take_" + name).c_str(), [=](Owner& self) { return any(handed_over(std::exchange(self.*member, {}))); });
}

/// Returns the trained model, and leaves `model` moved from.
mlp::Model train_network(mlp::Model& model, const Job& job, mlp::Options options, const FeatureOptions& features,
                         const nb::object& on_iteration) {
  options.on_iteration = iteration_callback(on_iteration);
  OpenJob open(job, mlp::training_workload(model, options, job.source.rows->schema()));
  const nb::gil_scoped_release released;
  return mlp::train(open.data(), std::move(model), options, features);
}

std::pair<double, nb::any> network_loss_and_gradient(const mlp::Model& model, const Job& job, double alpha) {
  OpenJob open(job, mlp::prediction_workload(model, job.source.rows->schema()));
  LossAndGradient result;
  {
    const nb::gil_scoped_release released;
    result = mlp::loss_and_gradient(open.data(), model, alpha);
  }
  return {result.loss, any(to_python(result.gradient))};
}

nb::any network_predictions(const mlp::Model& model, const Job& job, bool wants_labels) {
  OpenJob open(job, mlp::prediction_workload(model, job.source.rows->schema()));
  const auto compute = [&](Sink& sink) {
    open.data().map(mlp::prepare_prediction(open.data(), model, wants_labels ? SweepGoal::labels : SweepGoal::values),
                    sink);
  };
  if (wants_labels && model.design.loss == mlp::Loss::multilabel_log_loss)
    return any(open.collect(Scalar::int32, model.design.answers, compute));
  if (wants_labels) return any(open.collect(Scalar::int32, std::nullopt, compute));
  const Scalar type = model.parameters.type() == Scalar::float32 ? open.data().precision() : Scalar::float64;
  return any(open.collect(type, model.design.answers, compute, true));
}

void bind_network_choices(nb::module_& module) {
  using namespace mlp;
  nb::enum_<Activation>(module, "Activation")
      .value("identity", Activation::identity)
      .value("logistic", Activation::logistic)
      .value("tanh", Activation::tanh)
      .value("relu", Activation::relu);
  nb::enum_<Loss>(module, "Loss")
      .value("log_loss", Loss::log_loss)
      .value("squared_error", Loss::squared_error)
      .value("poisson", Loss::poisson)
      .value("multilabel_log_loss", Loss::multilabel_log_loss);
  nb::enum_<Solver>(module, "Solver")
      .value("adam", Solver::adam)
      .value("sgd", Solver::sgd)
      .value("lbfgs", Solver::lbfgs);
  nb::enum_<Schedule>(module, "Schedule")
      .value("constant", Schedule::constant)
      .value("invscaling", Schedule::invscaling)
      .value("adaptive", Schedule::adaptive);
  nb::class_<mlp::Options>(module, "NetworkOptions")
      .def(nb::init<>())
      .def_rw("solver", &mlp::Options::solver)
      .def_rw("alpha", &mlp::Options::alpha)
      .def_rw("max_iter", &mlp::Options::max_iter)
      .def_rw("tol", &mlp::Options::tol)
      .def_rw("max_fun", &mlp::Options::max_fun)
      .def_rw("batch_size", &mlp::Options::batch_size)
      .def_rw("shuffle", &mlp::Options::shuffle)
      .def_rw("learning_rate", &mlp::Options::learning_rate)
      .def_rw("learning_rate_init", &mlp::Options::learning_rate_init)
      .def_rw("power_t", &mlp::Options::power_t)
      .def_rw("momentum", &mlp::Options::momentum)
      .def_rw("nesterovs_momentum", &mlp::Options::nesterovs_momentum)
      .def_rw("beta_1", &mlp::Options::beta_1)
      .def_rw("beta_2", &mlp::Options::beta_2)
      .def_rw("epsilon", &mlp::Options::epsilon)
      .def_rw("n_iter_no_change", &mlp::Options::n_iter_no_change)
      .def_rw("early_stopping", &mlp::Options::early_stopping)
      .def_rw("validation_fraction", &mlp::Options::validation_fraction);
}

void bind_mlp(nb::module_& module) {
  using namespace nb::literals;
  using mlp::Design;
  using mlp::History;
  using mlp::Model;
  bind_network_choices(module);
  nb::class_<Design> design(module, "NetworkDesign");
  design.def_rw("loss", &Design::loss).def_rw("answers", &Design::answers).def_rw("activation", &Design::activation);
  def_array(design, "hidden_layer_sizes", &Design::hidden_layer_sizes);

  nb::class_<History> history(module, "NetworkHistory");
  history.def_rw("steps", &History::steps)
      .def_rw("rows_seen", &History::rows_seen)
      .def_rw("run_start", &History::run_start)
      .def_rw("stalled_epochs", &History::stalled_epochs)
      .def_rw("slowdowns", &History::slowdowns);
  def_numbers(history, "moments", &History::moments);
  def_array(history, "losses", &History::losses);
  def_array(history, "validation_scores", &History::validation_scores);

  nb::class_<Model> model(module, "NetworkModel");
  model.def(nb::init<>())
      .def_rw("design", &Model::design)
      .def_rw("seed", &Model::seed)
      .def_rw("columns", &Model::columns)
      .def_rw("features", &Model::features)
      .def_rw("history", &Model::history)
      .def_ro("loss", &Model::loss)
      .def_ro("best_score", &Model::best_score)
      .def_ro("iterations", &Model::iterations)
      .def_ro("has_converged", &Model::has_converged)
      .def("check", mlp::check)
      .def("trained", train_network, "job"_a, "options"_a, "features"_a, "on_iteration"_a.none())
      .def("loss_and_gradient", network_loss_and_gradient)
      .def("answers", network_predictions);
  def_numbers(model, "parameters", &Model::parameters);
}

const Algorithm mlp_binding(bind_mlp);

}  // namespace
}  // namespace orefold::python
