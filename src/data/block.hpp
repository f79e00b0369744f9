#pragma once

#include <cstddef>

#include "data/bin_edges.hpp"
#include "data/entries.hpp"
#include "data/schema.hpp"

namespace orefold {

class ItemBuffer;

/// Consecutive encoded rows, with everything that belongs to them, on the device where the step runs. A block is never
/// empty. A pointer is null if the rows or the pass have no such thing.
struct Block {
  Index rows = 0;
  Index offset = 0;     ///< Numbers the first row within its shard, for caches.
  Index first_row = 0;  ///< Numbers the first row within the whole dataset, for results and random numbers.
  int worker = 0;

  Scalar type = Scalar::float64;  ///< Dense values are float32 or float64, and bins are uint8 or uint16.
  Index columns = 0;
  const void* values = nullptr;  ///< These are the dense or binned features, row after row.
  Entries entries{};             ///< These are the sparse or ragged features.

  const double* weights = nullptr;  ///< Without these, every row weighs 1.
  const Label* labels = nullptr;
  const double* targets = nullptr;  ///< Each row has `target_count` of these.
  Index target_count = 0;

  /// This flags each row that takes no part. Such a row weighs nothing, and the engine blanks its output.
  const std::uint8_t* dropped = nullptr;

  std::byte* state = nullptr;  ///< This is the pass's row state, with `state_bytes` for each row.
  Index state_bytes = 0;

  std::byte* output = nullptr;  ///< A map's step writes each row's output here.
  ItemBuffer* items = nullptr;  ///< A ragged map's step appends its rows' items here, and outputs their numbers.

  OREFOLD_SHARED bool is_dropped(Index row) const { return dropped != nullptr && dropped[row] != 0; }
  OREFOLD_SHARED double weight(Index row) const { return weights != nullptr ? weights[row] : 1; }

  template <class State>
  OREFOLD_SHARED State& state_of(Index row) const {
    return reinterpret_cast<State*>(state)[row];
  }

  void set_columns(const PerColumn<const void*>& data) {
    weights = static_cast<const double*>(data[RowColumn::weights]);
    labels = static_cast<const Label*>(data[RowColumn::labels]);
    targets = static_cast<const double*>(data[RowColumn::targets]);
  }

  Block part(Index first, Index count, Index output_bytes) const {
    const auto moved = [&](auto* data, Index per_row) { return data != nullptr ? data + first * per_row : data; };
    Block part = *this;
    part.rows = count;
    part.offset += first;
    part.first_row += first;
    part.values = moved(static_cast<const std::byte*>(values), columns * size_of(type));
    part.entries = entries.part(first, count);
    part.weights = moved(weights, 1);
    part.labels = moved(labels, 1);
    part.targets = moved(targets, target_count);
    part.dropped = moved(dropped, 1);
    part.state = moved(state, state_bytes);
    part.output = moved(output, output_bytes);
    return part;
  }

  /// Returns the part that has the rows of `piece`, with those entries.
  Block with_entries(Index first, const Entries& piece, Index output_bytes) const {
    Block rows_of_piece = part(first, piece.rows, output_bytes);
    rows_of_piece.entries = piece;
    return rows_of_piece;
  }

  /// Calls `visit` with the dense `values` as a pointer of their true type.
  template <class Visitor>
  void visit(Visitor&& visit) const {
    visit_real(type, [&]<class T>(T) { visit(static_cast<const T*>(values)); });
  }

  /// Calls `visit` with the binned `values` as a pointer of their true type.
  template <class Visitor>
  void visit_bins(Visitor&& visit) const {
    visit_bin(type, [&]<class Bin>(Bin) { visit(static_cast<const Bin*>(values)); });
  }
};

}  // namespace orefold
