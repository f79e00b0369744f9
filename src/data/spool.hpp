#pragma once

#include <memory>

#include "core/files.hpp"
#include "data/source.hpp"

namespace orefold {

/// A store for a stream's rows, as plain floats. They stay in memory while they take at most half of what is free, and
/// after that go to temporary files.
class Spool {
 public:
  /// The schema must outlive the spool.
  Spool(const Schema& schema, const Budget& budget) : schema_(schema), budget_(budget) {}

  bool fits_in_memory(Index rows) const;
  bool is_on_disk() const { return values_.file != nullptr; }

  /// Makes room for this many rows in all. No thread may be writing.
  void grow(Index rows);
  void move_to_disk();

  /// Starts an empty spool on disk. Returns false, and changes nothing, unless the disk can easily spare the space.
  bool start_on_disk(Index rows);

  /// Returns the place of a row's values until the spool next grows, or null if they are on disk.
  std::byte* values_in_memory(Index row) const;

  /// Threads may write different rows at the same time.
  void write_values(Index first, Index count, const void* values) const;
  void write_weights(Index first, Index count, const double* weights) const;

  /// Returns the rows as a source, once every row is written. It lasts until the spool changes.
  std::unique_ptr<Source> contents();

 private:
  /// The values or the weights, in memory or in a file.
  struct Array {
    Index row_bytes;
    Mapping memory{};
    std::unique_ptr<TemporaryFile> file{};

    void write(Index first, Index count, const void* rows) const;
  };

  const Schema& schema_;
  Budget budget_;
  Reservation reservation_;
  Index rows_ = 0;
  Array values_{schema_.columns * size_of(schema_.type)};
  Array weights_{schema_.weighted ? Index{sizeof(double)} : 0};
};

}  // namespace orefold
