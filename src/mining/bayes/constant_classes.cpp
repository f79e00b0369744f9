#include "mining/bayes/constant_classes.hpp"

#include <map>

namespace orefold::bayes {
namespace {

/// Returns the variance for a class that is constant at `value`, from the classes that vary.
double variance_at(double value, Index column, const ClassStatistics& statistics, std::span<const Index> varying) {
  const Index columns = statistics.slots.columns();
  double greatest_share = 0;
  double variance = 0;
  for (const Index label : varying) {
    const Moments& seen = statistics.moments[label * columns + column];
    // The share of the value is taken to be the most that Cantelli's inequality allows.
    const double share = seen.variance / (seen.variance + (seen.mean - value) * (seen.mean - value));
    if (share <= greatest_share) continue;
    greatest_share = share;
    variance = seen.variance * share * share;
  }
  return variance;
}

}  // namespace

void widen_constant_classes(ClassStatistics& statistics) {
  const Index columns = statistics.slots.columns();
  for (Index column = 0; column < columns; ++column) {
    std::vector<Index> varying;
    std::map<double, std::vector<Index>> constant;
    for (Index label = 0; label < std::ssize(statistics.weights); ++label) {
      const Moments& seen = statistics.moments[label * columns + column];
      if (seen.weight > 0) (seen.variance > 0 ? varying : constant[seen.mean]).push_back(label);
    }
    for (const auto& [value, labels] : constant) {
      const double variance = variance_at(value, column, statistics, varying);
      for (const Index label : labels) statistics.moments[label * columns + column].variance = variance;
    }
  }
}

}  // namespace orefold::bayes
