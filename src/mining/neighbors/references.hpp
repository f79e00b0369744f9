#pragma once

#include <variant>

#include "kernels/kd_tree.hpp"
#include "mining/neighbors/passes.hpp"

namespace orefold::neighbors {

/// An index over plain rows, built once for any number of searches: their magnitude, and a k-d tree where one suits.
class ReferenceIndex {
 public:
  /// `data` holds the plain rows, as it must for `find`.
  explicit ReferenceIndex(Dataset& data);

  double magnitude() const { return magnitude_; }

  /// Returns the pass's lists, found by whichever method is fastest. They are on the host or on the dataset's GPU.
  Buffer find(Dataset& data, const NearestPass& pass) const;
  RowLists find(Dataset& data, const RadiusPass& pass) const;

 private:
  double magnitude_;
  std::variant<std::monostate, KdTree<float>, KdTree<double>> tree_;
};

/// Few columns call for the tree, which only the CPU has.
Workload workload_of(Index columns, Index queries);

}  // namespace orefold::neighbors
