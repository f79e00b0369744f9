#pragma once

#include "core/archive.hpp"
#include "data/source.hpp"

namespace orefold {

/// The schema and row count of some rows. Processes exchange these to make one dataset of their parts.
struct DatasetMetadata {
  Schema schema;
  Index rows = 0;

  /// Describes a source. It reads a stream to its end.
  static DatasetMetadata of(Context& context, Source& source);

  /// Describes the parts as one whole. Rows are float32 only if all are, and a part without rows is ignored. Throws an
  /// InputError if the parts differ in their columns, or in having weights.
  static DatasetMetadata concatenate(std::span<const DatasetMetadata> parts);

  Bytes to_bytes() const;
  static DatasetMetadata parse(std::span<const std::byte> bytes);
};

}  // namespace orefold
