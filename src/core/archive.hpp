#pragma once

// Model files and messages between processes share this one container. docs/formats.md gives its layout.

#include <cstddef>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "core/scalar.hpp"

namespace orefold {

using Bytes = std::vector<std::byte>;

/// A set of named, typed arrays that converts to and from bytes.
///
/// `put` and `get` also take numbers, enums, strings, and any struct with a static `fields(self, visit)` that calls
/// `visit(name, member)` for each member, or with its own `save(archive, name)` and `load(archive, name)`.
class Archive {
 public:
  struct Array {
    Scalar type{};
    std::vector<Index> shape;
    Bytes data;
  };

  /// Throws a FormatError unless the checksum, the version and every size are right.
  static Archive parse(std::span<const std::byte> bytes);
  Bytes to_bytes() const;

  const std::map<std::string, Array>& arrays() const { return arrays_; }
  void put_array(const std::string& name, Scalar type, std::vector<Index> shape, const void* data);

  /// Stores raw bytes, such as those of another archive.
  void put_bytes(const std::string& name, std::span<const std::byte> bytes) {
    put_array(name, Scalar::uint8, {std::ssize(bytes)}, bytes.data());
  }
  const Bytes& get_bytes(const std::string& name) const { return find(name, Scalar::uint8, 1); }

  template <class T>
  void put(const std::string& name, const T& value) {
    if constexpr (std::is_enum_v<T>) {
      put(name, static_cast<Index>(value));
    } else if constexpr (std::is_same_v<T, bool>) {
      put(name, Index{value});
    } else if constexpr (std::is_arithmetic_v<T>) {
      put_array(name, scalar_of<T>(), {}, &value);
    } else if constexpr (requires { value.data(); }) {
      put_array(name, element_type<T>(), {std::ssize(value)}, value.data());
    } else if constexpr (requires { value.save(*this, name); }) {
      value.save(*this, name);
    } else {
      T::fields(value, [&](const char* field, const auto& member) { put(name + "." + field, member); });
    }
  }

  template <class T>
  T get(const std::string& name) const {
    T value{};
    if constexpr (std::is_enum_v<T> || std::is_same_v<T, bool>) {
      value = static_cast<T>(get<Index>(name));
    } else if constexpr (std::is_arithmetic_v<T>) {
      std::memcpy(&value, find(name, scalar_of<T>(), 0).data(), sizeof value);
    } else if constexpr (requires { value.data(); }) {
      const Bytes& data = find(name, element_type<T>(), 1);
      value.resize(data.size() / sizeof value[0]);
      if (!data.empty()) std::memcpy(value.data(), data.data(), data.size());
    } else if constexpr (requires { value.load(*this, name); }) {
      value.load(*this, name);
    } else {
      T::fields(value, [&]<class Member>(const char* field, Member& member) {
        member = this->template get<Member>(name + "." + field);
      });
    }
    return value;
  }

 private:
  template <class Container>
  static constexpr Scalar element_type() {
    using Element = typename Container::value_type;
    return std::is_same_v<Element, char> ? Scalar::uint8 : scalar_of<Element>();
  }

  const Bytes& find(const std::string& name, Scalar type, std::size_t rank) const;

  std::map<std::string, Array> arrays_;
};

/// A list of plain structs without padding, which a pass carries as raw bytes. No saved file may hold one.
template <class T>
struct Structs {
  std::vector<T> items;

  void save(Archive& archive, const std::string& name) const {
    archive.put_array(name, Scalar::uint8, {std::ssize(items) * Index{sizeof(T)}}, items.data());
  }

  void load(const Archive& archive, const std::string& name) {
    const auto bytes = archive.get<std::vector<std::uint8_t>>(name);
    items.resize(bytes.size() / sizeof(T));
    if (!items.empty()) std::memcpy(static_cast<void*>(items.data()), bytes.data(), items.size() * sizeof(T));
  }
};

}  // namespace orefold
