#pragma once

// Least squares, logistic regression and principal components. All arithmetic is in float64. Labels and targets are in
// host memory, and matrices are row-major.

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "orefold/data.hpp"
#include "orefold/features.hpp"

namespace orefold::linear {

/// A linear model gives each row some scores: `coefficients * (features - origin) + intercepts`.
struct Model {
  std::int64_t columns = 0;
  Features features;
  std::vector<double> coefficients;  ///< These are [score][feature], for standardised features if there are such.
  std::vector<double> intercepts;    ///< Each score has one.
  std::vector<double> origin{};      ///< Each feature has one, or else it is empty for zeros.
};

/// The largest eigenvalues of a symmetric matrix in falling order, and a row for each one's eigenvector.
struct Eigenpairs {
  std::vector<double> values;
  std::vector<double> vectors;
};

/// Finds the `count` largest eigenpairs of a matrix. Without one, fits use Jacobi's method, which takes seconds for
/// 500 features. For more, give one that calls LAPACK.
using Eigensolver = std::function<Eigenpairs(std::span<const double> matrix, std::int64_t size, std::int64_t count)>;

/// The standard errors of an unpenalised fit, laid out as its model's numbers are.
struct StandardErrors {
  std::vector<double> coefficients;
  std::vector<double> intercepts;
};

struct LeastSquaresOptions {
  std::vector<double> alpha{0};  ///< This multiplies the squared coefficients. Give one, or one for each target.
  bool fit_intercept = true;
  /// Without a penalty, directions whose singular values are below this fraction of the largest count as collinear.
  /// Columns are scaled alike for that.
  double tolerance = 1e-6;
  FeatureOptions features{};
  Eigensolver eigensolver{};
  /// Wide sparse rows are fitted by iterating, until the residual of the normal equations has shrunk to this fraction.
  double iterative_tolerance = 1e-6;
  std::int64_t max_iterations = 10'000;
};

/// A fitted model with a score for each target. Of equally good models it has the least coefficients.
struct LeastSquaresFit {
  Model model;
  std::int64_t rank = 0;
  std::vector<double> gram{};  ///< These are the features' weighted cross products, about `mean`.
  std::vector<double> mean{};  ///< These are the features' weighted means, if there is an intercept.
  StandardErrors standard_errors{};
  std::int64_t iterations = 0;  ///< A fit that iterates has none of the above but its model.
  bool has_converged = true;
};

/// Each row has `target_count` of the `targets`.
LeastSquaresFit fit_least_squares(Data& data, std::span<const double> targets, const LeastSquaresOptions& options = {},
                                  std::int64_t target_count = 1);

/// The fit minimises the weighted sum of the rows' losses, plus `alpha * (l1_ratio * |w|_1 + (1 - l1_ratio) * |w|^2 /
/// 2)`.
struct LogisticOptions {
  int classes = 2;
  double alpha = 1;
  double l1_ratio = 0;
  bool fit_intercept = true;
  /// Unless this is 0, the intercept is penalised as the coefficient of a constant feature of this value would be.
  double intercept_scaling = 0;
  double tolerance = 1e-4;  ///< Bounds the mean loss's slope along each feature, for a step of a typical deviation.
  std::int64_t max_iterations = 100;
  std::vector<double> class_weights{};
  bool balances_classes = false;  ///< If true, `class_weights` become those that make all classes weigh the same.
  std::vector<double> start_coefficients{};  ///< These two may be those of an earlier fit.
  std::vector<double> start_intercepts{};
  FeatureOptions features{};
  Eigensolver eigensolver{};
  std::function<void(std::int64_t iteration, double loss)> on_iteration{};
};

/// A fitted model. With two classes its one score is the log-odds of the second, and otherwise each class has a score.
struct LogisticFit {
  Model model;
  std::int64_t iterations = 0;
  bool has_converged = false;
  bool separates = false;  ///< The model gets every row right, so without a penalty its coefficients have no bound.
  /// The rest is for a fit without a penalty. These features are categories that lack a class, and have no bound
  /// either.
  std::vector<std::int64_t> unbounded{};
  StandardErrors standard_errors{};
  std::int64_t rank = 0;  ///< This is the features' rank, if there are standard errors.
};

/// `labels` has each row's class, from 0.
LogisticFit fit_logistic(Data& data, std::span<const std::int32_t> labels, const LogisticOptions& options = {});

/// How components are found: from the covariance matrix, or by subspace iteration from a random start.
enum class Decomposer : std::uint8_t { automatic, covariance, randomized };

struct ComponentOptions {
  std::int64_t components = 0;  ///< With 0, there are as many as the rows or the features, whichever are fewer.
  bool centres = true;          ///< This is true for PCA, and false for a truncated SVD.
  Decomposer method = Decomposer::automatic;
  std::int64_t iterations = 7;  ///< These three are for subspace iteration.
  std::int64_t oversamples = 10;
  std::uint64_t seed = 0;
  FeatureOptions features{};
  Eigensolver eigensolver{};
};

/// A model whose coefficients are the components. The largest entry of each is positive.
struct Components {
  Model model;
  std::int64_t rows = 0;
  std::vector<double> singular_values;
  std::vector<double> variances;  ///< These are the population variances of the scores.
  double total_variance = 0;
};

Components fit_components(Data& data, const ComponentOptions& options = {});

/// Returns each row's scores: its predicted targets, its log-odds or its projection.
std::vector<double> scores(const Model& model, Data& data);

/// These are for a logistic model. They return each row's probabilities of all classes, and its most probable class.
std::vector<double> probabilities(const Model& model, Data& data);
std::vector<std::int32_t> predict(const Model& model, Data& data);

}  // namespace orefold::linear
