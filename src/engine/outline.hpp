#pragma once

#include "core/archive.hpp"
#include "data/source.hpp"

namespace orefold {

/// What processes must know of each other's rows to make one dataset of them.
struct Outline {
  Schema schema;
  Index rows = 0;

  /// Reads a stream to its end.
  static Outline of(Context& context, Source& source);

  /// Rows are float32 only if all are, and a part without rows has no say. Throws an InputError if the parts differ in
  /// their columns, or in having weights.
  static Outline joining(std::span<const Outline> parts);

  Bytes to_bytes() const;
  static Outline parse(std::span<const std::byte> bytes);
};

}  // namespace orefold
