#pragma once

#include <variant>

#include "kernels/kd_tree.hpp"
#include "mining/neighbors/passes.hpp"

namespace orefold::neighbors {

/// What is worked out once about plain rows, for any number of searches among them.
class References {
 public:
  /// `data` holds the plain rows, as it must for `find`.
  explicit References(Dataset& data);

  double magnitude() const { return magnitude_; }

  /// The pass's lists, by whichever way is fastest. They are on the host or on the dataset's GPU.
  Buffer find(Dataset& data, const NearestPass& pass) const;

 private:
  double magnitude_;
  std::variant<std::monostate, KdTree<float>, KdTree<double>> tree_;
};

/// Few columns call for the tree, which only the CPU has.
Workload workload_of(Index columns, Index queries);

}  // namespace orefold::neighbors
