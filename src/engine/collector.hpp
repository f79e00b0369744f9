#pragma once

#include <functional>
#include <optional>

#include "core/files.hpp"
#include "engine/sink.hpp"

namespace orefold {

/// Writes bytes from the host or a GPU to a file.
void write_from(Place from, const std::byte* data, Index bytes, const TemporaryFile& file, Index offset);

/// Reads bytes from a file to the current GPU.
void read_to_gpu(const TemporaryFile& file, Index offset, Index bytes, std::byte* out);

/// A sink that collects a map's output in an array, which it allocates once the number of rows is known.
class Collector final : public Sink {
 public:
  /// If `may_spill`, output for the host that would take over a quarter of the memory limit goes to a temporary file.
  /// Before other output is refused, `reclaim_memory` may free some memory.
  Collector(Context& context, Place place, Index row_bytes, bool may_spill, std::function<void()> reclaim_memory)
      : context_(context),
        place_(place),
        row_bytes_(row_bytes),
        may_spill_(may_spill),
        make_way_(std::move(reclaim_memory)) {}

  void expect(Index rows) override;
  void write(Index first_row, Index rows, const std::byte* output, Place from) override;

  bool has_spilled() const { return file_.has_value(); }
  Buffer take_memory() { return std::move(memory_); }
  Mapping map_file() const { return file_->map(bytes_, true); }

 private:
  Context& context_;
  Place place_;
  Index row_bytes_;
  bool may_spill_;
  std::function<void()> make_way_;
  Index bytes_ = 0;
  Buffer memory_;
  std::optional<TemporaryFile> file_;
};

}  // namespace orefold
