#pragma once

// Converts messages between Python's bytes and the engine's.

#include <nanobind/nanobind.h>

#include "core/archive.hpp"

namespace nanobind::detail {

template <>
struct type_caster<orefold::Bytes> {
  NB_TYPE_CASTER(orefold::Bytes, const_name("bytes"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<bytes>(source)) return false;
    const auto given = borrow<bytes>(source);
    const auto* first = static_cast<const std::byte*>(given.data());
    value.assign(first, first + given.size());
    return true;
  }

  static handle from_cpp(const orefold::Bytes& message, rv_policy /*policy*/, cleanup_list* /*cleanup*/) noexcept {
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(message.data()), std::ssize(message));
  }
};

}  // namespace nanobind::detail
