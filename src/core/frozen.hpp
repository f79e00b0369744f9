#pragma once

#include <memory>
#include <string>

#include "core/archive.hpp"

namespace orefold {

/// A large value that never changes, so that its copies can share it. A pass may have one as a field.
template <class T>
class Frozen {
 public:
  Frozen() : Frozen(T{}) {}
  Frozen(T value) : value_(std::make_shared<const T>(std::move(value))) {}  // NOLINT(*-explicit-constructor)

  const T& operator*() const { return *value_; }
  const T* operator->() const { return value_.get(); }

  void save(Archive& archive, const std::string& name) const { archive.put(name, *value_); }
  void load(const Archive& archive, const std::string& name) { *this = archive.get<T>(name); }

 private:
  std::shared_ptr<const T> value_;
};

}  // namespace orefold
