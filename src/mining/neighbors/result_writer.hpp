#pragma once

#include "mining/neighbors/driver.hpp"

namespace orefold::neighbors {

/// Turns batches of lists into results, on the device where they lie, and writes those to the request's sinks.
class ResultWriter {
 public:
  ResultWriter(Dataset& data, const SearchRequest& request)
      : context_(data.context()), request_(request), rows_(data.rows()) {}

  void write(const Buffer& lists, Index first, Index count);

 private:
  void write_block(const KeyedRow* lists, Place place, Index first, Index count);

  /// Returns the request's spec with its classes or targets on that device. A GPU is sent them once.
  ResultSpec spec_on(Place place);

  Context& context_;
  const SearchRequest& request_;
  Index rows_;
  Buffer sent_;
};

}  // namespace orefold::neighbors
