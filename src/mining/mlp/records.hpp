#pragma once

#include "engine/row_store.hpp"
#include "mining/mlp/entry_buffer.hpp"
#include "mining/mlp/passes.hpp"

namespace orefold::mlp {

/// A copy of every row's record, from which shuffled windows are read. Sparse rows' entries are not part of the
/// copy: each window gathers its own from the dataset.
class Records final : private Sink {
 public:
  /// No window will have more than `window_rows`.
  Records(Dataset& data, const RecordPass& pass, Index window_rows);

  /// Returns the first `count` rows of the order's window, on the dataset's device. They last until the next call.
  Examples window(const RowOrder& order, Index count);

  /// Returns the same rows' records on the host, without the shuffle within the window.
  const void* on_host(const RowOrder& order, Index count);

 private:
  void write(Index first_row, Index rows, const std::byte* output, Place from) override {
    store_.write(first_row, rows, output, from);
  }

  Entries gather_entries(const RowOrder& order, Index count);

  Dataset& data_;
  Index size_;
  Index bytes_;
  Buffer staged_;
  RowStore store_;
  Buffer sent_;  // A window goes here if the device is a GPU that does not hold the store.
  EntryBuffer entries_;
};

}  // namespace orefold::mlp
