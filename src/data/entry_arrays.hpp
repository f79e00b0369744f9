#pragma once

#include <functional>
#include <optional>

#include "core/host_array.hpp"
#include "core/spillable_vector.hpp"
#include "data/entries.hpp"

namespace orefold {

/// Returns the position in `columns` of each column that is among them.
std::vector<std::int32_t> positions_of(std::span<const std::int32_t> columns, Index width);

/// The arrays in which sparse or ragged rows are stored, in host memory or in temporary files.
struct EntryArrays {
  /// The buffers into which one thread reads entries.
  struct Scratch {
    HostArray<Index> starts;
    HostArray<std::int32_t> indices;
    HostArray<double> values;
  };

  /// This callback takes the number of a piece's first row, and the piece.
  using UsePiece = std::function<void(Index, const Entries&)>;

  Index rows = 0;
  StoredArray<Index> starts;  ///< There is one more start than there are rows. The first need not be zero.
  StoredArray<std::int32_t> indices;
  std::optional<Matrix> values{};           ///< Sparse rows have this one column of any type, in memory.
  bool unit_length = false;                 ///< If true, `visit` scales each row to length 1.
  const std::int32_t* positions = nullptr;  ///< If set, each column is read as its position in this.

  Index start_of(Index row) const;
  Index entries_of(Index first_row, Index count) const { return start_of(first_row + count) - start_of(first_row); }
  void read_indices(Index first_entry, Index count, std::int32_t* out) const;
  void read_values(Index first_entry, Index count, double* out) const;

  EntryArrays slice(Index first_row, Index count) const {
    return {count, starts.from(first_row), indices, values, unit_length, positions};
  }

  /// Calls `use` on pieces that cover these rows. They are one piece if nothing has to be read or converted.
  void visit(Index first_row, Index count, Budget& budget, Scratch& scratch, const UsePiece& use) const;

  /// Returns roughly the size that a thread's Scratch grows to.
  Index scratch_bytes() const;
};

}  // namespace orefold
