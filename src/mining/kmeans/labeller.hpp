#pragma once

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// Finds the nearest centres of one pass's blocks. Its arrays are on the shard's device.
class Labeller {
 public:
  virtual ~Labeller() = default;

  virtual Needs needs() const { return {}; }

  virtual void label(const Block& block, Label* labels) = 0;

  /// Labels the rows, and writes each one's squared distance to its centre.
  virtual void measure(const Block& block, Label* labels, double* distances) = 0;
};

/// The exact distance from a sparse row to a mean takes as long as the mean has entries. One that decides no label may
/// come from a product instead.
enum class Distances : std::uint8_t { exact, from_products };

inline Distances distances_for(const LabelPass& pass) {
  return pass.needs_distances() ? Distances::from_products : Distances::exact;
}

/// These return the labellers for sparse rows. The assignment must outlive the CPU's.
std::unique_ptr<Labeller> cpu_sparse_labeller(Shard& shard, const Assignment& assignment, Distances distances);
std::unique_ptr<Labeller> cuda_sparse_labeller(Shard& shard, const Assignment& assignment, Distances distances);

/// These return the steps of a TransformPass for sparse rows.
std::unique_ptr<Step> cpu_sparse_transform(const TransformPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_sparse_transform(const TransformPass& pass, Shard& shard);

}  // namespace orefold::kmeans
