#pragma once

#include <vector>

#include "engine/shard.hpp"
#include "reduce/sharing.hpp"

namespace orefold {

/// The source of a pass's rows, and the encoding that turns them into those of the shard.
struct PassInput {
  Source& source;
  const Encoding& encoding;
  std::byte* copy = nullptr;  ///< If set, it receives all the encoded rows.
};

/// One pass over a shard's rows on the pool's threads. While they work on a window, the next is read.
class CpuPass {
 public:
  CpuPass(Shard& shard, const PassInput& input, const Pass& pass, Step& step, Sink* sink);

  /// Runs the pass. `held` keeps the source from taking the memory for the reduction and the blocks, until reading has
  /// started.
  void run(Reduction& reduction, ReusableMemory& reusable, Reservation held);

 private:
  /// One thread's scratch buffers. They are aligned, so that no two threads share a cache line.
  struct alignas(64) Worker {
    Buffer raw;
    Buffer weights;
    Buffer encoded;
    Buffer output;
    Buffer dropped;
    Buffer kept_weights;
  };

  Index block_rows() const;
  Index concurrent_blocks() const;
  Index worker_count(const Reduction& reduction, Index window_rows) const;
  Index sample(Sharing& sharing, Reduction& reduction, Index window_rows);
  Index length_for(double seconds_per_row, Index window_rows) const;
  void process_window(Reduction& reduction, Index first, Index last);
  void process(Reduction& reduction, Index first, Index count, int worker);
  void drop_rows(const Matrix& raw, Worker& own, Block& block) const;
  std::byte* scratch(Buffer& buffer, Index row_bytes) const;
  void poll(Index row) const;

  Shard& shard_;
  Context& context_;
  PassInput input_;
  const Pass& pass_;
  Step& step_;
  Sink* sink_;
  Needs needs_;
  std::optional<Index> rows_;
  Index longest_;  // No block has more rows than this.
  Index length_;   // Blocks have this many rows, which is fewer for a slow step.
  bool only_window_ = false;
  std::shared_ptr<Reader> reader_;
  Index window_start_ = 0;
  std::vector<Worker> workers_;
};

}  // namespace orefold
