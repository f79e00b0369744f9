#pragma once

#include <cerrno>
#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "core/shared.hpp"
#include "data/arrow_abi.hpp"

namespace orefold::testing {

/// An Arrow stream over arrays that a test owns. Its batches are slices of them, of uneven lengths, and some are empty.
/// It must outlive whatever reads it.
class MockStream {
 public:
  struct Column {
    const char* format;
    const void* values;
    const std::uint8_t* validity = nullptr;
  };

  MockStream(const std::vector<Column>& columns, Index rows) : rows_(rows) {
    for (const auto& [format, values, validity] : columns) {
      Child& child = children_.emplace_back(Child{{validity, values}});
      child.schema.format = format;
      child.schema.name = format;
      child.array = {rows, validity != nullptr ? -1 : 0, 0, 2, 0, child.buffers, nullptr, nullptr, nullptr, nullptr};
      schemas_.push_back(&child.schema);
      arrays_.push_back(&child.array);
    }
  }

  ArrowArrayStream* open() {
    stream_.get_schema = [](ArrowArrayStream* stream, ArrowSchema* out) { return of(stream).describe(*out); };
    stream_.get_next = [](ArrowArrayStream* stream, ArrowArray* out) { return of(stream).next(*out); };
    stream_.get_last_error = [](ArrowArrayStream* /*stream*/) { return "the tape tore"; };
    stream_.release = [](ArrowArrayStream* stream) { --of(stream).unreleased; };
    stream_.private_data = this;
    ++unreleased;
    return &stream_;
  }

  Index batch_unit = 201;
  Index served = 0;
  int unreleased = 0;                  ///< Counts the stream and its batches.
  std::function<bool()> before_batch;  ///< Returning false fails that one call.

 private:
  struct Child {
    const void* buffers[2];
    ArrowSchema schema{};
    ArrowArray array{};
  };

  template <class Struct>
  static MockStream& of(Struct* owner) {
    return *static_cast<MockStream*>(owner->private_data);
  }

  int describe(ArrowSchema& out) {
    out = {"+s", "", nullptr, 0, std::ssize(schemas_), schemas_.data(), nullptr, [](ArrowSchema* /*self*/) {}, nullptr};
    return 0;
  }

  int next(ArrowArray& out) {
    if (before_batch && !before_batch()) return EIO;
    out = {};
    if (served == rows_) return 0;
    const Index length = std::min(rows_ - served, batches_++ % 5 * batch_unit);
    const auto release = [](ArrowArray* array) { --of(array).unreleased; };
    out = {length, 0, served, 0, std::ssize(arrays_), nullptr, arrays_.data(), nullptr, release, this};
    served += length;
    ++unreleased;
    return 0;
  }

  Index rows_;
  Index batches_ = 0;
  std::deque<Child> children_;
  std::vector<ArrowSchema*> schemas_;
  std::vector<ArrowArray*> arrays_;
  ArrowArrayStream stream_{};
};

}  // namespace orefold::testing
