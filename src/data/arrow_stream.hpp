#pragma once

#include "data/stream_source.hpp"

namespace orefold {

/// A reader that takes over an Arrow stream of record batches. Every failure is an InputError.
class ArrowStream {
 public:
  explicit ArrowStream(ArrowArrayStream* stream);

  const ArrowSchema& schema() const { return *schema_; }

  /// Returns the next batch, or null at the end.
  std::shared_ptr<ArrowOwner<ArrowArray>> next();

 private:
  void check(int status);

  ArrowOwner<ArrowArrayStream> stream_;
  ArrowOwner<ArrowSchema> schema_;
};

/// Takes over a stream of numbers. Its rows are float32 if every column is, and otherwise float64.
Stream stream_of(ArrowArrayStream* arrow);

}  // namespace orefold
