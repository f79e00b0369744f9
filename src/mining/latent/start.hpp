#pragma once

#include "mining/classes/distributions.hpp"
#include "mining/classes/sample.hpp"

namespace orefold::latent {

/// A sample of the rows, on the host, from which every start is made.
class StartSample {
 public:
  StartSample(Dataset& data, const Categories& categories, Index most_classes, const RandomStream& random);

  /// Returns whether every sampled value of the column is a whole number.
  bool is_whole(Index column) const;

  /// Returns the statistics of the clusters that k-means finds, with columns standardised and one-hot encoded.
  ClassStatistics clustered(int classes, std::uint64_t seed) const;

  std::unique_ptr<Dataset> open(std::span<const Label> labels = {}) const {
    return open_sample(context_, sample_.rows, sample_.weights, labels);
  }

  std::span<const double> weights() const { return sample_.weights; }

 private:
  Context& context_;
  Categories categories_;
  GatheredRows sample_;
  Points for_clustering_;  // This copy has zeros in the columns that k-means cannot use.
  Categories clustered_categories_;
};

}  // namespace orefold::latent
