#pragma once

#include "mining/kmeans/passes.hpp"

namespace orefold::kmeans {

/// The settings of Lloyd's algorithm: when it stops, and the form of its centres.
struct LloydParams {
  int max_iterations = 0;
  double shift_tolerance = 0;  ///< Stop once the centres' squared steps sum to no more than this.
  Scalar precision = Scalar::float64;
  bool unit_length = false;

  /// Brings a centre to the form in which it is returned, so that every distance is to that.
  void finish_centre(std::span<double> centre) const;
};

/// Records the shift of each iteration, and decides when to stop.
class Convergence {
 public:
  explicit Convergence(const LloydParams& params) : params_(params) {}

  void record(std::span<const double> squared_steps);
  bool is_done() const;

  /// Returns the sum of the centres' squared steps for each iteration.
  const std::vector<double>& shifts() const { return shifts_; }

 private:
  const LloydParams& params_;
  std::vector<double> shifts_;
};

/// A GPU's fused kernel takes at most this many columns.
inline constexpr Index widest_narrow_row = 32;

/// Returns whether a GPU labels with its tensor cores, and not in the fused kernel.
bool needs_tensor_cores(const Points& centres);

/// Iterates with the tensor cores, while the sums and the centres never leave the shard's GPU. It stops once
/// `convergence` is done, or before an iteration that leaves a cluster empty.
void iterate_on_gpu(Shard& shard, Assignment& assignment, const LloydParams& params, Convergence& convergence);

/// Moves the centres to their clusters' means until they converge or the iterations run out, and returns each
/// iteration's shift.
std::vector<double> run_lloyd(Dataset& data, Assignment& assignment, const LloydParams& params);

}  // namespace orefold::kmeans
