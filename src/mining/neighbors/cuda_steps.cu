#include <optional>

#include "kernels/filter_tables.hpp"
#include "kernels/nearest/search.cuh"
#include "mining/neighbors/results.hpp"
#include "mining/neighbors/scans.hpp"

namespace orefold::neighbors {
namespace {

using namespace gpu::nearest;

template <class T>
__global__ void copy_rows(const T* rows, Index count, Index columns, Index width, T* out) {
  for (Index item = gpu::first_item(); item < count * width; item += gpu::item_step()) {
    out[item] = CopyPass::copied(rows + item / width * columns, columns, item % width);
  }
}

__global__ void write_results(const __grid_constant__ ResultBatch batch) {
  for (Index item = gpu::first_item(); item < batch.items(); item += gpu::item_step()) batch.write_item(item);
}

class CudaNearestStep final : public Step {
 public:
  CudaNearestStep(const NearestPass& pass, Shard& shard)
      : shard_(shard),
        filter_scale_(filter_scale(pass.comparison.magnitude, shard.type())),
        sketch_(shard.budget(), Role::query, pass.count(), static_cast<int>(shard.columns())),
        entries_(shard.budget().allocate(pass.count() * pass.length * Index{sizeof(KeyedRow)}, "neighbours")),
        ceilings_(shard.budget().allocate(pass.count() * Index{sizeof(double)}, "neighbours")),
        lists_{entries_.data<KeyedRow>(), ceilings_.data<double>(), static_cast<int>(pass.length)} {
    const Matrix& rows = pass.comparison.queries.rows;
    const void* values = rows.data;
    if (rows.place != shard.place()) {
      sent_ = shard.budget().allocate(pass.comparison.queries.bytes(), "the queries");
      gpu::upload(shard.context().pool(), shard.place(), sent_.data(), pass.comparison.queries.on_host().rows.data,
                  pass.comparison.queries.bytes());
      values = sent_.data();
    }
    queries_ = {
        RowVectors::of(values, rows.type, rows.rows, rows.columns), {static_cast<int>(rows.rows)}, sketch_.view()};
    reset(lists_, queries_.order);
  }

  void process(const Block& block, Reduction& /*reduction*/) override {
    const Index length = rows_to_sketch(shard_.budget(), Sketch::bytes_per_row(queries_.vectors.columns));
    for (Index first = 0; first < block.rows; first += length) {
      search(block.part(first, std::min(length, block.rows - first), 0));
    }
  }

  void finish(Reduction& reduction) override { reduction.get<TopLists>().totals() = std::move(entries_); }

 private:
  void search(const Block& piece) {
    Budget& budget = shard_.budget();
    const RowVectors rows = RowVectors::of(piece.values, piece.type, piece.rows, piece.columns);
    if (!frame_) build_sketch(frame_.emplace(budget, rows, filter_scale_), Role::query, queries_);
    const Sketch sketch(budget, Role::reference, rows.count, rows.columns);
    const SearchSide references{rows, RowSelection::scattered(rows.count), sketch.view()};
    build_sketch(*frame_, Role::reference, references);
    run(shard_.context(), budget, {*frame_, queries_, references, piece.first_row, lists_, piece.offset});
  }

  Shard& shard_;
  double filter_scale_;
  Sketch sketch_;
  Buffer entries_;
  Buffer ceilings_;
  NeighborLists lists_;
  Buffer sent_;
  SearchSide queries_;
  std::optional<SketchFrame> frame_;
};

}  // namespace

std::unique_ptr<Step> cuda_step(const CopyPass& pass, Shard& /*shard*/) {
  return step_from([&pass](const Block& block, Reduction& /*reduction*/) {
    block.visit([&]<class T>(const T* rows) {
      const Index width = pass.output_columns();
      gpu::launch(copy_rows<T>, gpu::grid_for(block.rows * width), rows, block.rows, block.columns, width,
                  reinterpret_cast<T*>(block.output));
    });
  });
}

std::unique_ptr<Step> cuda_step(const NearestPass& pass, Shard& shard) {
  if (shard.is_sparse() || !pass.comparison.measure.is_squared()) return cuda_step_by_pairs(pass, shard);
  return std::make_unique<CudaNearestStep>(pass, shard);
}

void write_results_on_gpu(const ResultBatch& batch) {
  gpu::launch(write_results, gpu::grid_for(batch.items()), batch);
  gpu::wait();
}

}  // namespace orefold::neighbors
