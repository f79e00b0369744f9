#include "core/host_array.hpp"
#include "core/line_allocator.hpp"
#include "mining/mixture/pass.hpp"

namespace orefold::mixture {
namespace {

template <class T>
std::vector<T> tables_for_cpu(const MomentPass& pass) {
  std::vector<T> tables = pass.tables<T>();
  if (!pass.correlated) return tables;
  const Index outputs = pass.view(tables.data()).padded_outputs();
  T* next = tables.data() + tables.size() - pass.factors.size();
  for (Index line = 0; line < Index{pass.components} * pass.columns; line += pass.columns) {
    for (Index output = 0; output < outputs; output += gaussian_group) {
      for (Index column = 0; column < pass.columns; ++column) {
        next = std::copy_n(&pass.factors[(line + column) * outputs + output], gaussian_group, next);
      }
    }
  }
  return tables;
}

/// The CPU step of a MomentPass.
template <class T>
class CpuMoments final : public Step {
 public:
  CpuMoments(const MomentPass& pass, Shard& shard)
      : pass_(pass),
        budget_(shard.budget()),
        kernels_(cpu_kernels(shard.context().instruction_set())),
        tables_(tables_for_cpu<T>(pass)),
        model_(pass.view(tables_.data())),
        lines_(GaussianTile<T>::scratch_lines(model_)),
        workers_(shard.context().threads()) {
    // A tile is long enough to repay adding up each vector's lanes, and short enough for the core's own cache.
    const Index usual = shard.context().instruction_set() == InstructionSet::avx512 ? 512 : 256;
    tile_rows_ = std::min(usual, round_up(divide_up(Index{1} << 17, lines_), gaussian_tile_unit));
  }

  Needs needs() const override {
    constexpr Index most_work = Index{1} << 32;  // The limit lets the caller cancel soon.
    const Index quick = round_up(divide_up(most_work, pass_.columns * pass_.work_per_value()), gaussian_tile_unit);
    return {std::min(tile_rows_for(pass_.columns, 0), quick), lines_ * stride() * Index{sizeof(T)} + 8 * pass_.size()};
  }

  void process(const Block& block, Reduction& reduction) override {
    auto& [scratch, sums] = workers_[block.worker];
    if (scratch.size() == 0) {
      scratch = HostArray<T>(budget_, lines_ * stride(), "row tiles");
      std::ranges::fill(scratch, T{0});
    }
    sums.assign(padded_tile_sums(pass_.size()), 0);
    for (Index first = 0; first < block.rows; first += tile_rows_) {
      const Block part = block.part(first, std::min(tile_rows_, block.rows - first), 0);
      kernels_.rows<T>().add_gaussian_tile(
          model_, {static_cast<const T*>(part.values), part.weights, static_cast<int>(part.rows), part.first_row,
                   scratch.data(), stride(), sums.data()});
    }
    add_tile(kernels_, block.worker, sums, reduction);
  }

 private:
  /// One thread's buffers.
  struct WorkerBuffers {
    HostArray<T> scratch;
    std::vector<double, LineAllocator<double>> sums;
  };

  /// A line is one cache line longer than the tile's rows, so that the lines do not compete for the same cache sets.
  Index stride() const { return tile_rows_ + 64 / Index{sizeof(T)}; }

  const MomentPass& pass_;
  Budget& budget_;
  const CpuKernels& kernels_;
  std::vector<T> tables_;
  GaussiansView<T> model_;
  Index lines_;
  Index tile_rows_ = 0;
  std::vector<WorkerBuffers> workers_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const MomentPass& pass, Shard& shard) {
  return visit_real(shard.type(),
                    [&]<class T>(T) -> std::unique_ptr<Step> { return std::make_unique<CpuMoments<T>>(pass, shard); });
}

}  // namespace orefold::mixture
