#pragma once

#include <memory>

#include "core/files.hpp"
#include "data/source.hpp"

namespace orefold {

/// Keeps a stream's rows as plain floats: in memory while they take at most half of what is free, and after that in
/// temporary files.
class Spool {
 public:
  /// The schema must outlive the spool.
  Spool(const Schema& schema, const Budget& budget) : schema_(schema), budget_(budget) {}

  bool fits_in_memory(Index rows) const;
  bool is_on_disk() const { return values_.file != nullptr; }

  /// Makes room for this many rows in all. No thread may be writing.
  void grow(Index rows);
  void move_to_disk();

  /// For an empty spool. Returns false, and changes nothing, unless a disk can easily spare the room.
  bool start_on_disk(Index rows);

  /// Threads may write different rows at the same time.
  void write_values(Index first, Index count, const void* values) const;
  void write_weights(Index first, Index count, const double* weights) const;

  /// Once every row is written. It lasts until the spool changes.
  std::unique_ptr<Source> contents();

 private:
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
