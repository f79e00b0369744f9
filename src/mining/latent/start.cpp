#include "mining/latent/start.hpp"

#include <algorithm>
#include <cmath>

#include "mining/kmeans/driver.hpp"

namespace orefold::latent {
namespace {

/// A column with more categories says little about distance, and would widen the sample for nothing.
constexpr int most_clustered_categories = 64;

constexpr Index most_start_rows = 10'000;

}  // namespace

StartSample::StartSample(Dataset& data, const Categories& categories, Index most_classes, const RandomStream& random)
    : context_(data.context()),
      categories_(categories),
      sample_(draw_sample(data, most_start_rows, most_classes, random)),
      clustered_categories_(categories) {
  const Index columns = data.columns();
  const Index count = sample_.rows.count();
  if (std::ranges::max(sample_.weights) == 0) std::ranges::fill(sample_.weights, 1);
  for_clustering_ = sample_.rows;
  for (Index column = 0; column < columns; ++column) {
    bool has_values = false;
    for (Index row = 0; row < count; ++row)
      has_values |= sample_.weights[row] > 0 && !is_missing(sample_.rows[row][column]);
    if (has_values && categories[column] <= most_clustered_categories) continue;
    clustered_categories_[column] = 0;
    for (Index row = 0; row < count; ++row) for_clustering_[row][column] = 0;
  }
}

bool StartSample::is_whole(Index column) const {
  for (Index row = 0; row < sample_.rows.count(); ++row) {
    const double value = sample_.rows[row][column];
    if (!is_missing(value) && value != std::floor(value)) return false;
  }
  return true;
}

ClassStatistics StartSample::clustered(int classes, std::uint64_t seed) const {
  std::vector<Label> labels(sample_.rows.count());
  ArraySink sink(context_, labels.data(), host, sizeof(Label));
  const kmeans::Options options{.clusters = classes,
                                .start = {},
                                .max_iterations = 30,
                                .seed = seed,
                                .features = {clustered_categories_, OnMissing::mean, true}};
  kmeans::fit(*open_sample(context_, for_clustering_, sample_.weights), options, &sink);
  if (std::ranges::min(labels) == std::ranges::max(labels)) {  // Only columns that it did not see can tell rows apart.
    for (Index row = 0; row < std::ssize(labels); ++row)
      labels[row] = static_cast<Label>(RandomStream{seed}.bits(row) % classes);
  }
  const auto labelled = open(labels);
  return ClassStatistics::of(context_,
                             class_sums(*labelled, validate_input(*labelled, {.missing = true}), classes, categories_));
}

}  // namespace orefold::latent
