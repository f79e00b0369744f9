#pragma once

#include "engine/shard.hpp"
#include "engine/tile_sums.hpp"
#include "mining/classes/densities.hpp"

namespace orefold::latent {

/// The E-step. It computes each row's responsibilities, and sums the weighted statistics in the layout of the model's
/// table. See GaussianSums.
struct ExpectationPass {
  static constexpr auto name = "latent.expectation";

  Densities model;

  Index size() const { return model.slot_count() * model.stride(); }
  Reduction reduction(Index /*columns*/) const { return tile_reduction(size()); }
  Index work_per_value() const { return 64 * model.classes; }
  static void fields(auto& self, auto&& visit) { visit("model", self.model); }
};

std::unique_ptr<Step> cpu_step(const ExpectationPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const ExpectationPass& pass, Shard& shard);

}  // namespace orefold::latent
