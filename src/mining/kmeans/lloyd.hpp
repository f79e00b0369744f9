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
};

/// The iterations so far.
class Course {
 public:
  explicit Course(const LloydRules& rules) : rules_(rules) {}

  void record(std::span<const double> squared_steps);
  bool has_ended() const;

  /// For each, the sum of the centres' squared steps.
  const std::vector<double>& shifts() const { return shifts_; }

 private:
  const LloydRules& rules_;
  std::vector<double> shifts_;
};

/// The most that a GPU's fused kernel takes.
inline constexpr Index widest_narrow_row = 32;

/// Whether a GPU labels with its tensor cores, and not in the fused kernel.
bool needs_tensor_cores(const Points& centres);

/// Iterates with the tensor cores, while the sums and the centres never leave the shard's GPU. It stops at the end of
/// the course, or before an iteration that leaves a cluster empty.
void iterate_on_gpu(Shard& shard, Assignment& assignment, const LloydRules& rules, Course& course);

/// Moves the centres to their clusters' means until they rest, and returns each iteration's shift.
std::vector<double> run_lloyd(Dataset& data, Assignment& assignment, const LloydRules& rules);

}  // namespace orefold::kmeans
