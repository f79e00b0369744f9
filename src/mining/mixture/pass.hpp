#pragma once

#include <algorithm>

#include "engine/shard.hpp"
#include "engine/tile_sums.hpp"
#include "kernels/gaussians.hpp"

namespace orefold::mixture {

/// Computes each row's responsibilities, and sums its weighted moments in the same pass. The fields are those of a
/// GaussiansView.
struct MomentPass {
  static constexpr auto name = "mixture.moments";

  bool correlated = false;
  int components = 0;
  int columns = 0;
  std::vector<double> peaks{};
  std::vector<double> means{};
  std::vector<double> origins{};
  std::vector<double> factors{};
  double weight_unit = 1;
  bool shares_at_random = false;
  RandomStream random{};

  MomentLayout layout() const { return {correlated, columns}; }
  Index size() const { return components * layout().size(); }

  Reduction reduction(Index /*columns*/) const { return tile_reduction(size()); }
  Index work_per_value() const { return Index{components} * (correlated ? 32 + 8 * columns : 32); }

  /// Returns all the tables as T, one after another.
  template <class T>
  std::vector<T> tables() const {
    std::vector<T> all;
    for (const auto* table : {&peaks, &means, &origins, &factors}) all.insert(all.end(), table->begin(), table->end());
    return all;
  }

  template <class T>
  GaussiansView<T> view(const T* tables) const {
    const T* own_means = tables + peaks.size();
    return {correlated,
            components,
            columns,
            tables,
            own_means,
            own_means + means.size(),
            own_means + 2 * means.size(),
            weight_unit,
            shares_at_random,
            random};
  }

  static void fields(auto& self, auto&& visit) {
    visit("correlated", self.correlated);
    visit("components", self.components);
    visit("columns", self.columns);
    visit("peaks", self.peaks);
    visit("means", self.means);
    visit("origins", self.origins);
    visit("factors", self.factors);
    visit("weight_unit", self.weight_unit);
    visit("shares_at_random", self.shares_at_random);
    visit("random", self.random);
  }
};

std::unique_ptr<Step> cpu_step(const MomentPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const MomentPass& pass, Shard& shard);

}  // namespace orefold::mixture
