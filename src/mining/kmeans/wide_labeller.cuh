#pragma once

#include <memory>
#include <optional>

#include "kernels/nearest/search.cuh"
#include "mining/kmeans/label_job.cuh"

namespace orefold::kmeans {

/// A shard's rows in half precision, which outlast the centres that their frame came from.
struct RowSketches {
  gpu::nearest::SketchFrame frame;
  std::optional<gpu::nearest::Sketch> rows{};  ///< They are kept if that pays, and there is room.
  Index sketched = 0;                          ///< The rows before this are ready.
};

/// Runs label jobs on wide rows, with the tensor cores.
class WideLabeller {
 public:
  /// `scale` is the drift's. `sketches` is null, or is from a labeller with the same scale.
  WideLabeller(Shard& shard, const Centres& centres, double scale, std::shared_ptr<RowSketches> sketches);

  /// Returns the sketches for later passes over the same rows, with memory for all of those if there is room.
  std::shared_ptr<RowSketches> keep_sketches() const;

  void label(const LabelJob& job) const;

  /// Writes each row's squared distance to the centre with its label.
  void distances_to_own(const Block& block, const Label* labels, double* out) const;

  const gpu::nearest::RowVectors& centres() const { return side_.vectors; }

  /// Replaces the centres with as many others, row-major. They are means of clusters, so it expects no two to be equal.
  void replace_centres(Buffer centres, bool fit_floats);

 private:
  void label_piece(const LabelJob& job) const;

  /// Chooses the rows to search, and sketches them in `scratch` unless the shard's sketches serve.
  gpu::nearest::SearchSide rows_to_search(const LabelJob& job, gpu::nearest::IndexList& stale,
                                          std::optional<gpu::nearest::Sketch>& scratch) const;

  Shard& shard_;
  Buffer centres_;
  gpu::nearest::Sketch sketch_;
  gpu::nearest::SearchSide side_;
  Buffer distinct_;  // It is empty unless some centres are equal. Then the side has only the first of each kind.
  std::shared_ptr<RowSketches> sketches_;
};

}  // namespace orefold::kmeans
