#pragma once

#include "core/archive.hpp"
#include "data/source.hpp"

namespace orefold {

/// The schema and row count of some rows. Processes exchange these to make one dataset of their parts.
struct Outline {
  Schema schema;
  Index rows = 0;

  /// Describes a source. It reads a stream to its end.
  static Outline of(Context& context, Source& source);

  /// Describes the parts as one whole. Rows are float32 only if all are, and a part without rows is ignored. Throws an
  /// InputError if the parts differ in their columns, or in having weights.
  static Outline joining(std::span<const Outline> parts);

  Bytes to_bytes() const;
  static Outline parse(std::span<const std::byte> bytes);
};

}  // namespace orefold
