#pragma once

// This file declares the passes of k-means. Each has a step in cpu_steps.cpp, cpu_sparse_steps.cpp or cpu_seeding.cpp,
// and one in their CUDA twins.

#include "core/random.hpp"
#include "engine/statistics/validation.hpp"
#include "kernels/filter_tables.hpp"
#include "mining/kmeans/centres.hpp"
#include "reduce/sum_group.hpp"
#include "reduce/top_group.hpp"

namespace orefold::kmeans {

/// The inputs for assigning each row to its nearest centre: the centres, and the value range of the rows.
struct Assignment {
  Centres centres;
  ValueRange value_range;

  double magnitude() const { return std::max(centres.magnitude(), value_range.magnitude); }
  double scale(Scalar row_type) const { return filter_scale(magnitude(), row_type); }

  static void fields(auto& self, auto&& visit) {
    visit("centres", self.centres);
    visit("extent", self.value_range);
  }
};

/// Sums each cluster's weighted rows, and then its weights.
struct LloydPass {
  static constexpr auto name = "kmeans.lloyd";

  Assignment assignment;
  bool settling = false;  ///< Hints that the centres have just jumped, so that bounds on them are worth little.

  Reduction reduction(Index columns) const {
    return Reduction::of(SumGroup(assignment.centres.count(), columns + 1, "cluster sums"));
  }
  Index work_per_value() const { return 8 + assignment.centres.count(); }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("settling", self.settling);
  }
};

/// Does the same for sparse rows. It has sums only for some columns, which include all that the rows use.
struct SparseLloydPass {
  static constexpr auto name = "kmeans.sparse_lloyd";
  static constexpr std::array layouts{FeatureLayout::sparse};

  Assignment assignment;
  std::vector<std::int32_t> columns;

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(SumGroup(assignment.centres.count(), std::ssize(columns) + 1, "cluster sums"));
  }
  Index work_per_value() const { return 16 * (8 + assignment.centres.count()); }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("columns", self.columns);
  }
};

/// Maps rows to their labels or scores. With `totals`, it also counts each cluster's rows and sums its inertia.
struct LabelPass {
  static constexpr auto name = "kmeans.label";
  static constexpr auto layouts = dense_or_sparse;

  /// A score is the squared distance to the nearest centre, negated so that typical rows score highest.
  enum class Output : std::uint8_t { none, labels, scores };

  Assignment assignment;
  Output output = Output::none;
  bool totals = false;

  Reduction reduction(Index /*columns*/) const {
    const Index clusters = totals ? assignment.centres.count() : 0;
    return Reduction::of(SumGroup(clusters, 1, "cluster inertia"), Counts(clusters, "cluster sizes"));
  }
  Index work_per_value() const { return 8 + assignment.centres.count(); }

  bool needs_distances() const { return totals || output != Output::labels; }

  Index output_bytes() const {
    if (output == Output::none) return 0;
    return output == Output::labels ? sizeof(Label) : sizeof(double);
  }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("output", self.output);
    visit("totals", self.totals);
  }
};

/// Maps each row to its distances from all centres.
struct TransformPass {
  static constexpr auto name = "kmeans.transform";
  static constexpr auto layouts = dense_or_sparse;

  Assignment assignment;
  Scalar output = Scalar::float64;

  static Reduction reduction(Index /*columns*/) { return {}; }
  Index work_per_value() const { return 16 * assignment.centres.count(); }
  Index output_bytes() const { return assignment.centres.count() * size_of(output); }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("output", self.output);
  }
};

/// Finds the rows that are farthest from their centres, leaving out those that lie on one or weigh nothing.
struct FarthestPass {
  static constexpr auto name = "kmeans.farthest";
  static constexpr auto layouts = dense_or_sparse;

  Assignment assignment;
  Index count = 0;

  Reduction reduction(Index /*columns*/) const { return Reduction::of(TopGroup(count, "farthest rows")); }
  Index work_per_value() const { return 8 + assignment.centres.count(); }

  OREFOLD_SHARED static double key(double distance, double weight) {
    return distance > 0 && weight > 0 ? -distance : never;
  }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("count", self.count);
  }
};

/// Draws rows without replacement, each in proportion to its weight times its squared distance from the nearest
/// centre, or to its weight alone if there is none. The rows with the lowest keys are such a draw (Efraimidis and
/// Spirakis, 2006), so no total is needed first.
struct DrawPass {
  static constexpr auto name = "kmeans.draw";
  static constexpr auto layouts = dense_or_sparse;

  Assignment assignment;
  RandomStream random;
  Index count = 0;

  Reduction reduction(Index /*columns*/) const { return Reduction::of(TopGroup(count, "drawn rows")); }
  Index work_per_value() const { return 16 + assignment.centres.count(); }

  /// This key goes to a share so small that its key overflows, so that its row may still be drawn.
  static constexpr double largest_key = 0x1p1023;

  OREFOLD_SHARED static double key(const RandomStream& random, Index row, double share) {
    if (!(share > 0)) return never;
    const double key = random.exponential(row) / share;
    return key < largest_key ? key : largest_key;
  }

  static void fields(auto& self, auto&& visit) {
    visit("assignment", self.assignment);
    visit("random", self.random);
    visit("count", self.count);
  }
};

/// Sums the weight of the rows that are nearest to each centre. It reuses what a DrawPass knows of the earlier ones.
struct WeighPass {
  static constexpr auto name = "kmeans.weigh";
  static constexpr auto layouts = dense_or_sparse;

  Assignment assignment;

  Reduction reduction(Index /*columns*/) const {
    return Reduction::of(SumGroup(assignment.centres.count(), 1, "candidate weights"));
  }
  Index work_per_value() const { return 16 + assignment.centres.count(); }
  static void fields(auto& self, auto&& visit) { visit("assignment", self.assignment); }
};

std::unique_ptr<Step> cpu_step(const LloydPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const SparseLloydPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const LabelPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const TransformPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const FarthestPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const DrawPass& pass, Shard& shard);
std::unique_ptr<Step> cpu_step(const WeighPass& pass, Shard& shard);

std::unique_ptr<Step> cuda_step(const LloydPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const SparseLloydPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const LabelPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const TransformPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const FarthestPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const DrawPass& pass, Shard& shard);
std::unique_ptr<Step> cuda_step(const WeighPass& pass, Shard& shard);

}  // namespace orefold::kmeans
