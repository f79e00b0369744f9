#pragma once

#include <algorithm>
#include <memory>

#include "core/files.hpp"

namespace orefold {

/// A read-only view of an array that is in memory or in a temporary file.
template <class T>
class StoredArray {
 public:
  StoredArray() = default;
  explicit StoredArray(const T* data) : data_(data) {}
  explicit StoredArray(const TemporaryFile& file) : file_(&file) {}

  bool is_on_disk() const { return file_ != nullptr; }

  /// Returns the values, which must not be on disk.
  const T* data() const { return data_ + first_; }

  StoredArray from(Index first) const {
    StoredArray rest = *this;
    rest.first_ += first;
    return rest;
  }

  void read(Index first, Index count, T* out) const {
    if (is_on_disk()) return file_->read((first_ + first) * Index{sizeof(T)}, out, count * Index{sizeof(T)});
    std::copy_n(data() + first, count, out);
  }

 private:
  const T* data_ = nullptr;
  const TemporaryFile* file_ = nullptr;
  Index first_ = 0;
};

/// Holds a growing array in memory, until its owner or a failed allocation moves it to a temporary file. Threads may
/// read and write different parts at the same time.
template <class T>
class SpillableVector {
 public:
  Index size() const { return size_; }
  Index bytes() const { return size_ * unit; }
  bool is_on_disk() const { return file_ != nullptr; }

  /// Returns the values, which must not be on disk. A SIMD vector's width past the end can be read.
  T* data() const { return reinterpret_cast<T*>(memory_.data()); }

  void append(const T* values, Index count) {
    const Index needed = bytes() + count * unit + slack;
    if (!file_ && needed > memory_.size() && !memory_.grow_anonymous(needed + needed / 2)) move_to_disk();
    write(size_, count, values);
    size_ += count;
  }

  void move_to_disk() {
    if (file_) return;
    auto file = std::make_unique<TemporaryFile>();
    file->write(0, memory_.data(), bytes());
    file_ = std::move(file);
    memory_ = {};
  }

  /// Returns a view, which lasts until the vector grows or moves.
  StoredArray<T> stored() const { return file_ ? StoredArray<T>(*file_) : StoredArray<T>(data()); }

  void read(Index first, Index count, T* out) const { stored().read(first, count, out); }

  void write(Index first, Index count, const T* values) const {
    if (file_) return file_->write(first * unit, values, count * unit);
    std::copy_n(values, count, data() + first);
  }

 private:
  static constexpr Index slack = 64;
  static constexpr Index unit = sizeof(T);

  Mapping memory_;
  std::unique_ptr<TemporaryFile> file_;
  Index size_ = 0;
};

}  // namespace orefold
