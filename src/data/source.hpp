#pragma once

// A source supplies rows. A pass reads them a window at a time, and the next window is read while it works on one.

#include <algorithm>
#include <memory>
#include <optional>

#include "core/context.hpp"
#include "data/entry_arrays.hpp"
#include "data/schema.hpp"
#include "data/table.hpp"

namespace orefold {

/// A cursor over a source's windows, for one pass. Only `values` and `column` may be called from several threads.
class Reader {
 public:
  virtual ~Reader() = default;

  /// Moves to the next window, and returns its number of rows, or 0 at the end. No worker may be using the last one.
  virtual Index advance() = 0;

  /// Gets the next window ready. Workers may be using the current one.
  virtual void read_ahead() {}

  /// If this is true, `read_ahead` may wait for long and belongs on the calling thread, and `values` and `column` need
  /// scratch space to write their rows in, as plain floats.
  virtual bool is_stream() const { return false; }

  /// Returns the dense features of some rows of the current window. A stream keeps only what is asked of it, so its
  /// first pass must ask for all of each row.
  virtual Matrix values(Index first, Index count, std::byte* scratch) const = 0;

  /// Returns those rows' values in one of the columns that the schema has.
  virtual const void* column(RowColumn /*column*/, Index /*first*/, Index /*count*/, std::byte* /*scratch*/) const {
    return nullptr;
  }
};

/// The origin of a dataset's rows: memory, a mapped file or a stream.
class Source {
 public:
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  const Schema& schema() const { return schema_; }

  /// Throws an InputError unless the typed columns match the features in length and place. It may read a stream.
  virtual void check_columns(Context& /*context*/) {}

  /// Returns the number of rows, or nothing for a stream of unknown length that has not been read to its end.
  virtual std::optional<Index> known_rows() = 0;

  /// Completes the first reading of a stream whose rows are kept.
  virtual void finish_reading(Context& /*context*/) {}

  Index count_rows(Context& context) {
    if (!known_rows()) finish_reading(context);
    return *known_rows();
  }

  /// Returns dense rows, if they all have an address now.
  virtual std::optional<Table> table() { return std::nullopt; }

  /// Returns the features of sparse or ragged rows, or null.
  virtual const EntryArrays* entries() const { return nullptr; }

  /// Returns whether there is nothing to read ahead, so that a pass may be one window.
  virtual bool is_resident() = 0;

  /// Returns a window's length. It is long enough that threads seldom wait for each other at its end, and short enough
  /// that reading soon overlaps with work.
  virtual Index window_rows(const Budget& on_host) = 0;

  /// Returns roughly the memory that a pass sets aside for reading.
  virtual Index reading_bytes(const Budget& on_host) = 0;

  /// Starts a pass. Every window but the last has `window_rows` rows.
  virtual std::shared_ptr<Reader> read(Context& context, Index window_rows) = 0;

  /// Returns some of the rows. The slice must not outlive this source, whose rows stay where they are from now on.
  virtual std::shared_ptr<Source> slice(Context& context, Index first, Index count) = 0;

  /// Gives back the memory that only makes passes faster.
  virtual void release_memory(Context& /*context*/) {}

 protected:
  explicit Source(Schema schema);

  Index rows_within(Index window_bytes) const;

 private:
  Schema schema_;
};

/// Returns the most bytes that a window of a stream may have.
inline Index window_allowance(const Budget& on_host) {
  return std::clamp<Index>(on_host.available() / 5, 0, on_host.limit() / 16);
}

}  // namespace orefold
