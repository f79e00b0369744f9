#pragma once

#include <array>

#include "core/cuda.cuh"
#include "data/source.hpp"

namespace orefold::gpu {

/// A view of rows on a GPU. `values` always has their number, but no data unless dense values were asked for.
struct DeviceRows {
  Matrix values;
  PerColumn<const void*> columns{};
};

/// GPU memory for rows: their dense values in plain floats, and their typed columns. Values that are on the GPU already
/// are used where they are.
struct RowBuffer {
  Buffer values;
  PerColumn<Buffer> columns;
  bool has_values = true;  ///< This is false for a pass that has an encoded copy of the values.

  static Index row_bytes(const Schema& schema, bool has_values);

  /// Throws a LimitError if there is no room.
  static RowBuffer allocate(Budget& budget, const Schema& schema, Index rows, bool has_values);

  DeviceRows rows(const Schema& schema, Index first, Index count) const;
};

/// An uploader that sends a source's rows to a GPU a block at a time. Kernels may work on one block while the next is
/// sent.
class RowUploader {
 public:
  /// With `kept`, the rows go there and stay. Otherwise blocks take turns in two buffers. Every block but the last is a
  /// multiple of `granule` rows, as `block_rows` must be.
  RowUploader(Context& context, Place gpu, Source& source, Index block_rows, Index granule, const RowBuffer* kept,
              bool has_values);

  /// Uploads and returns the next block, which has no rows at the end. The work on the block before the last must be
  /// done.
  DeviceRows next();

 private:
  void send_values(const RowBuffer& row_buffer, Index at, Index count) const;
  void send_column(RowColumn column, const RowBuffer& row_buffer, Index at, Index count) const;

  Context& context_;
  Place gpu_;
  const Schema& schema_;
  Index block_rows_;
  const RowBuffer* kept_;
  std::array<RowBuffer, 2> buffers_;
  std::shared_ptr<Reader> reader_;
  Index window_rows_ = 0;
  Index used_ = 0;  // This many rows of the window have been sent.
  Index sent_ = 0;
};

}  // namespace orefold::gpu
