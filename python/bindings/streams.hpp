#pragma once

// Passes Arrow's structures between Python and the engine.

#include <cerrno>
#include <functional>
#include <memory>

#include "arrays.hpp"
#include "data/arrow_batch.hpp"
#include "orefold/error.hpp"

namespace orefold::python {

template <class Struct>
Struct& inside(const nb::handle& capsule, const char* name) {
  return *static_cast<Struct*>(nb::cast<nb::capsule>(capsule).data(name));
}

/// An Arrow schema and an iterator of its batches, as a stream. The iterator's exceptions arrive as they are.
class PythonStream {
 public:
  PythonStream(nb::object schema, const nb::object& batches) : schema_(std::move(schema)), batches_(nb::iter(batches)) {
    stream_.private_data = this;
    stream_.get_schema = [](ArrowArrayStream* stream, ArrowSchema* out) {
      return attempt(stream,
                     [&](PythonStream& self) { take(self.schema_.attr("__arrow_c_schema__")(), "arrow_schema", out); });
    };
    stream_.get_next = [](ArrowArrayStream* stream, ArrowArray* out) {
      return attempt(stream, [&](PythonStream& self) { self.next(out); });
    };
    stream_.get_last_error = [](ArrowArrayStream*) -> const char* { return nullptr; };
    stream_.release = [](ArrowArrayStream* stream) { stream->release = nullptr; };
  }

  template <class Use>
  auto use(const Use& work) try {
    const nb::gil_scoped_release released;
    return work(&stream_);
  } catch (const Error&) {
    if (failure_) std::rethrow_exception(failure_);
    throw;
  }

 private:
  template <class Work>
  static int attempt(ArrowArrayStream* stream, const Work& work) noexcept {
    auto& self = *static_cast<PythonStream*>(stream->private_data);
    const nb::gil_scoped_acquire held;
    try {
      work(self);
      return 0;
    } catch (...) {
      self.failure_ = std::current_exception();
      return EIO;
    }
  }

  template <class Struct>
  static void take(const nb::object& capsule, const char* name, Struct* out) {
    *out = inside<Struct>(capsule, name);
    inside<Struct>(capsule, name).release = nullptr;
  }

  void next(ArrowArray* out) {
    const nb::object batch = nb::steal(PyIter_Next(batches_.ptr()));
    if (PyErr_Occurred() != nullptr) throw nb::python_error();
    if (batch.is_valid()) take(batch.attr("__arrow_c_array__")()[1], "arrow_array", out);
  }

  nb::object schema_;
  nb::object batches_;
  ArrowArrayStream stream_{};
  std::exception_ptr failure_;
};

/// A stream that pyarrow has yet to take.
struct ReadyStream {
  nb::capsule capsule;
};

/// Returns the capsule for `__arrow_c_stream__`, with the stream that `fill` makes.
inline nb::capsule stream_capsule(const std::function<void(ArrowArrayStream*)>& fill) {
  auto stream = std::make_unique<ArrowArrayStream>();
  fill(stream.get());
  return {stream.release(), "arrow_array_stream", [](void* pointer) noexcept {
            const std::unique_ptr<ArrowArrayStream> owned(static_cast<ArrowArrayStream*>(pointer));
            const ArrowOwner<ArrowArrayStream> released(*owned);
          }};
}

}  // namespace orefold::python
