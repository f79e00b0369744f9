#pragma once

#include <vector>

#include "engine/item_buffer.hpp"
#include "engine/shard.hpp"
#include "reduce/sharing.hpp"

namespace orefold {

/// The places that a pass's blocks come from.
struct PassInput {
  Source& source;
  const RowStore* encoded = nullptr;  ///< If set, it has the encoded features, and the source has only the columns.
  const RowStore* copy = nullptr;     ///< If set, it receives the encoded features.
  const RowState* state = nullptr;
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
    PerColumn<Buffer> columns;
    EntryArrays::Scratch entries;
    Buffer encoded;
    Buffer output;
    Buffer dropped;
    Buffer kept_weights;
    Buffer state;
    std::optional<ItemBuffer> items;
  };

  Index block_rows() const;
  Index concurrent_blocks() const;
  Index worker_count(const Reduction& reduction, Index window_rows) const;
  Index sample(Sharing& sharing, Reduction& reduction, Index window_rows);
  Index length_for(double seconds_per_row, Index window_rows) const;
  void process_window(Reduction& reduction, Index first, Index last);
  void process(Reduction& reduction, Index first, Index count, int worker);
  void read_columns(Index first, Worker& own, Block& block) const;
  void read_values(Index first, Worker& own, Block& block) const;
  void run_step(const Block& block, Worker& own, Reduction& reduction) const;
  void deliver(const Block& block) const;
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
