#pragma once

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

struct LloydRules {
  int max_iterations = 0;
  double shift_tolerance = 0;  ///< Stop once the centres' squared steps sum to no more than this.
  Scalar precision = Scalar::float64;
  bool unit_length = false;

  /// Brings a centre to the form in which it is returned, so that every distance is to that.
  void finish_centre(std::span<double> centre) const;

  bool rest_after(std::span<const double> squared_steps) const;
};

/// On a GPU, longer rows go to the tensor cores.
inline constexpr Index widest_narrow_row = 32;

struct Stretch {
  int iterations = 0;
  bool has_rested = false;
};

/// Takes up to `most` iterations on wide rows, in which the sums and the centres never leave the shard's GPU. It stops
/// before one that leaves a cluster empty.
Stretch iterate_on_gpu(Shard& shard, Assignment& assignment, const LloydRules& rules, int most);

/// Moves the centres to their clusters' means until they rest, and returns the number of iterations.
int run_lloyd(Dataset& data, Assignment& assignment, const LloydRules& rules);

}  // namespace orefold::kmeans
