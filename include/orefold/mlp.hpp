#pragma once

// Multilayer perceptrons. They compute in float32 if the rows and the model both have that type, and otherwise in
// float64.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold::mlp {

enum class Activation : std::uint8_t { identity, logistic, tanh, relu };
enum class Solver : std::uint8_t { adam, sgd, lbfgs };
enum class Schedule : std::uint8_t { constant, invscaling, adaptive };

/// With `log_loss` a row has one class. With `multilabel_log_loss` it has any number of labels.
enum class Loss : std::uint8_t { log_loss, squared_error, poisson, multilabel_log_loss };

/// A network's architecture and loss function.
struct Design {
  Loss loss = Loss::log_loss;
  std::int64_t answers = 2;  ///< This counts the classes for `log_loss`, and otherwise the labels or targets.
  std::vector<std::int64_t> hidden_layer_sizes{100};
  Activation activation = Activation::relu;
};

/// Training options. Those that scikit-learn also has mean the same here.
struct Options {
  Solver solver = Solver::adam;
  double alpha = 1e-4;
  std::int64_t max_iter = 200;
  double tol = 1e-4;
  std::int64_t max_fun = 15000;  ///< Only L-BFGS uses this. The rest are for Adam and SGD.

  std::int64_t batch_size = 200;
  bool shuffle = true;
  Schedule learning_rate = Schedule::constant;
  double learning_rate_init = 1e-3;
  double power_t = 0.5;
  double momentum = 0.9;
  bool nesterovs_momentum = true;
  double beta_1 = 0.9;
  double beta_2 = 0.999;
  double epsilon = 1e-8;
  std::int64_t n_iter_no_change = 10;
  bool early_stopping = false;
  double validation_fraction = 0.1;

  /// Training calls this on the caller's thread after each iteration or epoch. It may throw.
  std::function<void(std::int64_t iteration, double loss)> on_iteration{};
};

/// An array of floats or doubles. Copies share the values, and Orefold never writes to them.
class Numbers {
 public:
  Numbers() = default;

  template <class T>
    requires std::is_same_v<T, float> || std::is_same_v<T, double>
  Numbers(std::shared_ptr<const T> first, std::int64_t size)
      : first_(std::move(first)), size_(size), type_(scalar_of<T>()) {}

  template <class T>
  explicit Numbers(std::vector<T> values) {
    const auto owner = std::make_shared<const std::vector<T>>(std::move(values));
    *this = Numbers(std::shared_ptr<const T>(owner, owner->data()), std::ssize(*owner));
  }

  std::int64_t size() const { return size_; }
  Scalar type() const { return type_; }

  /// Calls `visitor` with a span of floats or of doubles.
  template <class Visitor>
  decltype(auto) visit(Visitor&& visitor) const {
    const auto size = static_cast<std::size_t>(size_);
    if (type_ == Scalar::float32) return visitor(std::span(static_cast<const float*>(first_.get()), size));
    return visitor(std::span(static_cast<const double*>(first_.get()), size));
  }

  std::vector<double> doubles() const {
    return visit([](auto values) { return std::vector<double>(values.begin(), values.end()); });
  }

 private:
  std::shared_ptr<const void> first_;
  std::int64_t size_ = 0;
  Scalar type_ = Scalar::float64;
};

/// The optimiser state and loss curve of Adam or SGD, from which training can resume.
struct History {
  Numbers moments{};  ///< SGD has one for each parameter, and Adam two.
  std::int64_t steps = 0;
  std::int64_t rows_seen = 0;
  std::int64_t run_start = 0;  ///< Training that goes on after converging is a new run, which starts at this epoch.
  std::int64_t stalled_epochs = 0;
  std::int64_t slowdowns = 0;               ///< This counts the reductions of the adaptive learning rate.
  std::vector<double> losses{};             ///< Each epoch has one.
  std::vector<double> validation_scores{};  ///< Each epoch that ran with early stopping has one.
};

/// A network with its parameters and its training history.
struct Model {
  Design design;
  std::uint64_t seed = 0;

  // The first `train` sets the rest.
  std::int64_t columns = 0;
  Features features{};
  /// These go layer by layer and unit by unit: a unit's weights, and then its bias. Two classes take one output unit.
  Numbers parameters{};
  History history{};

  // These describe the latest `train`.
  double loss = 0;
  double best_score = 0;  ///< This is the best validation score, if early stopping was on.
  std::int64_t iterations = 0;
  bool has_converged = false;
};

/// Training targets in host memory. `log_loss` takes a class from 0 for each row, and the other losses `answers` values
/// for each. With `multilabel_log_loss`, a value above zero says that the row has that label.
struct Targets {
  std::span<const std::int32_t> labels{};
  std::span<const double> values{};
};

/// Trains a model. One without parameters starts afresh, and learns its features as `features` says. Any other resumes.
Model train(Model model, Data& data, const Targets& targets, const Options& options = {},
            const FeatureOptions& features = {});

/// Returns each row's probabilities of the classes or labels, or its predicted targets.
std::vector<double> predict(const Model& model, Data& data);

}  // namespace orefold::mlp
