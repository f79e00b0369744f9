#pragma once

// This search for the number of classes with the lowest BIC fits only those numbers that could have it.

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

struct BicSettings {
  int most;       ///< No higher number is tried.
  double weight;  ///< This is the weight of all rows.
  Index parameters_per_class;
  double tolerance;  ///< A fit stops once its mean log-likelihood changes by less.
};

/// A branch-and-bound search over the number of classes. A BIC is a deviance plus a penalty for each class, and more
/// classes fit no worse, so a fitted number bounds the BICs of those below it.
class BicSearch {
 public:
  /// `gain_ahead` is called at most once. It estimates by how much the most classes would raise the mean log-likelihood
  /// of the best fit so far.
  BicSearch(const BicSettings& settings, std::function<double()> gain_ahead);

  /// The BIC is infinite for a fit that failed. One class must be recorded first.
  void record(int count, double bic);

  /// Returns the number to fit next, or nothing if the search is over.
  std::optional<int> next();

  /// The lowest number wins a tie.
  int best() const { return best_; }

  /// Returns the BICs for 1, 2, ... classes. That of a skipped number is infinite.
  std::vector<double> bics() const;

 private:
  double deviance(int count) const { return bics_.at(count) - penalty_ * count; }
  double noise() const;
  bool could_win(int count, double least_deviance) const;
  std::optional<int> next_above();
  std::optional<int> next_in_gap() const;
  std::optional<int> next_near_best() const;

  int most_;
  double weight_;
  double parameters_per_class_;
  double penalty_;
  // A needless class converges so slowly that its fit stops short. Up to this much deviance is no sign of bad luck.
  double shortfall_;
  std::function<double()> gain_ahead_;
  std::optional<double> deviance_ahead_;
  std::map<int, double> bics_;
  int best_ = 1;
};

}  // namespace orefold
