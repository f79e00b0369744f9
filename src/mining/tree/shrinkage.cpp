#include "mining/tree/shrinkage.hpp"

#include <algorithm>
#include <cmath>

namespace orefold::tree {
namespace {

constexpr double standard_deviations = 3;

/// Weights that follow the categories look more variable than they are, so their estimated variance is capped.
constexpr double most_weight_variance = 3;

/// Counts a node's rows by category and class. Each category's rows are divided among the classes by their weights.
class ContingencyTable {
 public:
  ContingencyTable(const SplitEvaluator& evaluator, std::span<const Weight> weights, const HostSplitParams& params)
      : evaluator_(evaluator),
        weights_(weights),
        mean_weights_(params.mean_weights),
        outputs_(static_cast<double>(params.outputs)),
        sizes_(weights.size() / evaluator.lanes()) {
    for (Index category = 0; category < categories(); ++category) {
      for (Index lane = 0; lane < evaluator.classes(); ++lane) sizes_[category] += relative_weight(category, lane);
    }
  }

  Index categories() const { return std::ssize(sizes_); }
  double rows() const { return static_cast<double>(evaluator_.totals()[evaluator_.classes()]); }
  double rows(Index category) const { return cell(category, evaluator_.classes()); }
  double rows(Index category, Index lane) const {
    return outputs_ * rows(category) * relative_weight(category, lane) / sizes_[category];
  }

  /// Returns Kish's design effect, the factor by which unequal weights make a category's shares vary more.
  double design_effect() const {
    const auto count = static_cast<double>(categories());
    double size = 0;
    for (const double own : sizes_) size += own;
    double squares = 0;
    for (Index category = 0; category < categories(); ++category) {
      const double excess = sizes_[category] * rows() / size - rows(category);
      squares += excess * excess / rows(category);
    }
    const double variance = std::min(squares / (count - 1), most_weight_variance);
    double sum = 0;
    for (Index category = 0; category < categories(); ++category) {
      sum += rows(category) * (1 + variance) / (rows(category) + variance);
    }
    return sum / count;
  }

 private:
  double cell(Index category, Index lane) const {
    return static_cast<double>(weights_[category * evaluator_.lanes() + lane]);
  }
  double relative_weight(Index category, Index lane) const {
    return cell(category, lane) / mean_weights_[evaluator_.label(lane)];
  }

  const SplitEvaluator& evaluator_;
  std::span<const Weight> weights_;
  std::span<const double> mean_weights_;
  double outputs_;             // Each row counts once for each.
  std::vector<double> sizes_;  // Each is the sum of a category's relative weights.
};

/// Models Pearson's statistic for one class against the rest, over all shuffles of the labels (Haldane, 1940; Dawson,
/// 1954).
class PermutationTest {
 public:
  explicit PermutationTest(const ContingencyTable& table)
      : rows_(table.rows()), categories_(static_cast<double>(table.categories())) {
    double reciprocals = 0;
    for (Index category = 0; category < table.categories(); ++category) reciprocals += 1 / table.rows(category);
    sigma_ = (rows_ * reciprocals - categories_ * categories_) / (rows_ - 2);
  }

  /// Returns the share of a class's variance that chance rarely explains more than, given the class's rows.
  double critical_share(double class_rows) const {
    const double rarer = std::max(std::min(class_rows, rows_ - class_rows), 1.0);
    const double tau = (rows_ / rarer + rows_ / (rows_ - rarer) - 4) / (rows_ - 2);
    const double nu = (categories_ - 1) * (rows_ - categories_) / (rows_ - 1);
    const double mu = (rows_ - 2) / (rows_ - 1);
    const double variance =
        2 * rows_ / (rows_ - 3) * (nu - sigma_) * (mu - tau) + rows_ * rows_ / (rows_ - 1) * sigma_ * tau;
    return (categories_ - 1) / (rows_ - 1) + standard_deviations * std::sqrt(std::max(variance, 0.0)) / rows_;
  }

 private:
  double rows_;
  double categories_;
  double sigma_;
};

}  // namespace

double shrinkage_factor(const SplitEvaluator& evaluator, std::span<const Weight> weights, const HostSplitParams& params,
                        double dispersion) {
  const ContingencyTable table(evaluator, weights, params);
  const PermutationTest test(table);
  const double design_effect = table.design_effect();
  // These three are sums of squares, as in an analysis of variance.
  double total = 0;
  double between = 0;
  double by_chance = 0;
  for (Index lane = 0; lane < evaluator.classes(); ++lane) {
    double class_rows = 0;
    double squares = 0;
    for (Index category = 0; category < table.categories(); ++category) {
      const double own = table.rows(category, lane);
      class_rows += own;
      squares += own * own / table.rows(category);
    }
    const double of_mean = class_rows * class_rows / table.rows();
    const double own_total = (class_rows - of_mean) * dispersion;
    total += own_total;
    between += squares - of_mean;
    by_chance += own_total * std::min(design_effect * test.critical_share(class_rows), 1.0);
  }
  constexpr double rounding = 0x1p-30;
  if (between <= by_chance + rounding * table.rows() * dispersion || total <= by_chance) return 0;
  const double reliability = (between - by_chance) / between * total / (total - by_chance);
  // The sides truly differ by only this share of what is seen, and a gain grows with the square of their difference.
  return std::min(reliability * reliability, 1.0);
}

}  // namespace orefold::tree
