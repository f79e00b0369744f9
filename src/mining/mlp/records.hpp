#pragma once

#include <optional>

#include "core/files.hpp"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {

/// A store of every row's record, in the rows' order. It is on the dataset's device if it fits, else on the host, else
/// in a file.
class Records final : private Sink {
 public:
  /// No window will have more than `window_rows`.
  Records(Dataset& data, const RecordPass& pass, Index window_rows);

  /// Returns the first `count` rows of the order's window, on the dataset's device. They last until the next call.
  Examples window(const RowOrder& order, Index count);

  /// Returns the same rows on the host, without the shuffle within the window.
  const void* on_host(const RowOrder& order, Index count);

 private:
  void write(Index first_row, Index rows, const std::byte* output, Place from) override;
  bool is_resident() const { return memory_ && memory_.place() == place_; }

  Context& context_;
  Place place_;
  Index size_;
  Index bytes_;
  Buffer staged_;
  Buffer sent_;
  Buffer memory_;
  std::optional<TemporaryFile> file_;
};

}  // namespace orefold::mlp
