#include <array>
#include <cstring>
#include <optional>

#include "kernels/vectorised.hpp"
#include "mining/linear/cpu_tile.hpp"
#include "mining/linear/passes.hpp"

namespace orefold::linear {
namespace {

/// Adding this to a number below 2^51 rounds it to an integer, and leaves that in the low bits.
constexpr double rounder = 0x1.8p52;

/// Adds each slope times the factor, rounded to an integer, to a line of sums. It prefetches a `later` line.
template <int bytes>
void add_rounded(const double* slopes, double factor, Index stride, Index* sums, const Index* later) {
  using Reals [[gnu::vector_size(bytes)]] = double;
  using Integers [[gnu::vector_size(bytes)]] = Index;
  if (stride == 1) *sums += bits_as<Index>(factor * *slopes + rounder) - bits_as<Index>(rounder);
  for (Index first = 0; first + product_padding <= stride; first += product_padding) {
    __builtin_prefetch(later + first, 1);
    for (Index at = 0; at < product_padding; at += bytes / 8) {
      Reals terms;
      Integers own;
      std::memcpy(&terms, slopes + first + at, bytes);
      std::memcpy(&own, sums + first + at, bytes);
      own += reinterpret_cast<Integers>(factor * terms + rounder) - bits_as<Index>(rounder);
      std::memcpy(sums + first + at, &own, bytes);
    }
  }
}

/// The CPU step of a SparseSlopePass. Each worker has sums of its own, as a row updates whole lines of them at once.
class CpuSparseSlopes final : public Step {
 public:
  CpuSparseSlopes(const SparseSlopePass& pass, Shard& shard)
      : pass_(pass), context_(shard.context()), map_(pass.slopes.map, shard, false), workers_(context_.threads()) {}

  Needs needs() const override { return {0, map_.tile_bytes() + 8 * lines() * map_.output_stride, true}; }

  void process(const Block& block, Reduction& reduction) override {
    std::optional<Worker>& worker = workers_[block.worker];
    if (!worker) {
      worker.emplace(RowTile(map_), HostArray<Index>(map_.budget, lines() * map_.output_stride, "the slopes"));
      std::ranges::fill(worker->sums, 0);
    }
    for (Index first = 0; first < block.rows; first += worker->tile.rows()) {
      worker->tile.load(block, first);
      reduction.get<SumGroup>(1).update(block.worker, [&](const auto& add) {
        for (Index row = 0; row < worker->tile.rows(); ++row) {
          std::array<double, loss_sum_count> losses{};
          scaling_.apply(block, first + row, worker->tile.outputs(row), losses.data());
          for (Index sum = 0; sum < loss_sum_count; ++sum) {
            if (losses[sum] != 0) add(0, sum, losses[sum], 1);
          }
        }
      });
      add_tile(block.entries.part(first, worker->tile.rows()), *worker);
    }
  }

  void finish(Reduction& reduction) override {
    const Index outputs = map_.view.outputs;
    const HostArray<Index> totals(map_.budget, lines() * outputs, "the slopes");
    context_.for_ranges(lines(), 4 * outputs * std::ssize(workers_), [&](Index first, Index last) {
      std::fill(&totals[first * outputs], totals.data() + last * outputs, 0);
      for (const std::optional<Worker>& worker : workers_) {
        for (Index line = first; line < last && worker; ++line) {
          for (Index output = 0; output < outputs; ++output)
            totals[line * outputs + output] += worker->sums[line * map_.output_stride + output];
        }
      }
    });
    workers_.clear();
    reduction.get<Counts>(0).assign(context_, std::span<const Index>(totals.data(), totals.size()));
  }

 private:
  struct Worker {
    RowTile tile;
    HostArray<Index> sums;
  };

  Index lines() const { return map_.view.numbers + 1; }

  void add_tile(const Entries& entries, const Worker& worker) const {
    constexpr Index entries_ahead = 8;
    const Index stride = map_.output_stride;
    const Index ones = map_.view.numbers;
    const double* outputs = worker.tile.outputs();
    const double* scales = pass_.column_scales.data();
    Index* sums = worker.sums.data();
    vectorised_by_width(context_.instruction_set(), [=]<int bytes> {
      const Entries rows = entries;  // No store can alias a copy.
      const Index last = rows.first(rows.rows) - 1;
      for (Index row = 0; row < rows.rows; ++row) {
        const double* slopes = outputs + row * stride;
        for (Index at = rows.first(row), end = rows.first(row + 1); at < end; ++at) {
          const Index line = rows.indices[at];
          add_rounded<bytes>(slopes, rows.values[at] * scales[line], stride, sums + line * stride,
                             sums + rows.indices[std::min(at + entries_ahead, last)] * stride);
        }
        add_rounded<bytes>(slopes, scales[ones], stride, sums + ones * stride, sums);
      }
    });
  }

  const SparseSlopePass& pass_;
  Context& context_;
  CpuMap map_;
  SlopeScaling scaling_ = pass_.scaling(host_arrays);
  std::vector<std::optional<Worker>> workers_;
};

}  // namespace

std::unique_ptr<Step> cpu_step(const SparseSlopePass& pass, Shard& shard) {
  return std::make_unique<CpuSparseSlopes>(pass, shard);
}

}  // namespace orefold::linear
