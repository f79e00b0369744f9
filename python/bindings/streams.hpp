#pragma once

// Arrow's structures between Python and the engine.

#include <functional>
#include <memory>

#include "arrays.hpp"
#include "data/arrow_batch.hpp"

namespace orefold::python {

template <class Struct>
Struct& inside(const nb::handle& capsule, const char* name) {
  return *static_cast<Struct*>(nb::cast<nb::capsule>(capsule).data(name));
}

/// A stream that pyarrow has yet to take.
struct ReadyStream {
  nb::capsule capsule;
};

/// What `__arrow_c_stream__` returns, for the stream that `fill` makes.
inline nb::capsule stream_capsule(const std::function<void(ArrowArrayStream*)>& fill) {
  auto stream = std::make_unique<ArrowArrayStream>();
  fill(stream.get());
  return {stream.release(), "arrow_array_stream", [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> owned(static_cast<ArrowArrayStream*>(pointer));
            const ArrowOwner<ArrowArrayStream> released(*owned);
          }};
}

}  // namespace orefold::python
