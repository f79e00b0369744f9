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
enum class Loss : std::uint8_t { log_loss, squared_error, poisson };
enum class Solver : std::uint8_t { adam, sgd, lbfgs };
enum class Schedule : std::uint8_t { constant, invscaling, adaptive };

struct Design {
  Loss loss = Loss::log_loss;
  std::int64_t answers = 2;  ///< The number of classes for `log_loss`, and otherwise of a row's targets.
  std::vector<std::int64_t> hidden_layer_sizes{100};
  Activation activation = Activation::relu;
};

/// Those that scikit-learn has mean the same here.
struct Options {
  Solver solver = Solver::adam;
  double alpha = 1e-4;
  std::int64_t max_iter = 200;
  double tol = 1e-4;
  std::int64_t max_fun = 15000;  ///< For L-BFGS. The rest are for the other two.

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

  /// Called on the caller's thread after each iteration or epoch. It may throw.
  std::function<void(std::int64_t iteration, double loss)> on_iteration{};
};

/// Floats or doubles. Copies share them, and Orefold never writes to them.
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

/// Where Adam or SGD has got to.
struct History {
  Numbers moments{};  ///< SGD has one for each parameter, and Adam two.
  std::int64_t steps = 0;
  std::int64_t rows_seen = 0;
  std::int64_t run_start = 0;  ///< Training that goes on after converging is a new run, which starts at this epoch.
  std::int64_t stalled_epochs = 0;
  std::int64_t slowdowns = 0;               ///< Of the adaptive rate.
  std::vector<double> losses{};             ///< For each epoch.
  std::vector<double> validation_scores{};  ///< For each epoch that had early stopping.
};

struct Model {
  Design design;
  std::uint64_t seed = 0;

  // The first `train` sets the rest.
  std::int64_t columns = 0;
  Features features{};
  /// For each layer, for each of its units, the weights of its inputs and then its bias. Two classes take one unit.
  Numbers parameters{};
  History history{};

  // These describe the latest `train`.
  double loss = 0;
  double best_score = 0;  ///< With early stopping.
  std::int64_t iterations = 0;
  bool has_converged = false;
};

/// In host memory. A classifier has a class from 0 for each row, and a regressor has `answers` values for each.
struct Targets {
  std::span<const std::int32_t> labels{};
  std::span<const double> values{};
};

/// Starts a model that has no parameters, learning its features as `features` says, or takes one further.
Model train(Model model, Data& data, const Targets& targets, const Options& options = {},
            const FeatureOptions& features = {});

/// Each row's probabilities or predicted targets.
std::vector<double> predict(const Model& model, Data& data);

}  // namespace orefold::mlp
