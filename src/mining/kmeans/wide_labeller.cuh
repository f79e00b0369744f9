#pragma once

#include <memory>
#include <optional>

#include "kernels/nearest/search.cuh"
#include "mining/kmeans/label_job.cuh"

namespace orefold::kmeans {

/// A shard's rows in half precision, which outlast the centres that their frame came from.
struct RowSketches {
  gpu::nearest::Frame frame;
  std::optional<gpu::nearest::Sketch> rows{};  ///< If they are worth keeping, and there is room.
  Index drawn = 0;                             ///< The rows before this are ready.
};

/// Does label jobs on wide rows, with the tensor cores.
class WideLabeller {
 public:
  /// `scale` is the drift's. `sketches` is null, or is from a labeller with the same scale.
  WideLabeller(Shard& shard, const Centres& centres, double scale, std::shared_ptr<RowSketches> sketches);

  /// For a labeller whose rows will be labelled again.
  std::shared_ptr<RowSketches> keep_sketches() const;

  void label(const LabelJob& job) const;

  /// Each row's squared distance to the centre with its label.
  void distances_to_own(const Block& block, const Label* labels, double* out) const;

  const gpu::nearest::Vectors& centres() const { return side_.vectors; }

  /// Takes as many other centres, row-major. They are means of clusters, so it expects no two to be equal.
  void replace_centres(Buffer centres, bool fit_floats);

 private:
  void label_piece(const LabelJob& job) const;

  /// Chooses the rows to search, and sketches them in `scratch` unless the shard's sketches serve.
  gpu::nearest::Side rows_to_search(const LabelJob& job, gpu::nearest::Shortlist& stale,
                                    std::optional<gpu::nearest::Sketch>& scratch) const;

  Shard& shard_;
  Buffer centres_;
  gpu::nearest::Sketch sketch_;
  gpu::nearest::Side side_;
  Buffer distinct_;  // Empty unless some centres are equal. Then the side has only the first of each kind.
  std::shared_ptr<RowSketches> sketches_;
};

}  // namespace orefold::kmeans
