#pragma once

#include "mining/forest/forest_plan.hpp"
#include "mining/tree/hybrid.hpp"

namespace orefold::forest {

/// Grows a forest's trees. All kinds give the same ones.
class ForestGrower {
 public:
  virtual ~ForestGrower() = default;

  /// Returns whether each rank may grow different trees. Otherwise all ranks grow every tree together.
  virtual bool works_alone() const = 0;

  virtual void grow(std::span<const TreeDraws> draws, const TakeTree& take) = 0;
};

/// Returns a grower with its own copy of the `rows` that have weight, or null unless that fits in memory.
std::unique_ptr<ForestGrower> resident_grower(Dataset& data, const ForestPlan& plan, Index rows);

/// Returns a grower that splits a tree's large nodes by passes, and gathers the others.
std::unique_ptr<ForestGrower> hybrid_grower(Dataset& data, const ForestPlan& plan, const tree::Tuning& tuning);

}  // namespace orefold::forest
