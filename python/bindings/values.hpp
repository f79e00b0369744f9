#pragma once

// Binds plain structs of options and results, with their lists as flat NumPy arrays.

#include <nanobind/typing.h>

#include "arrays.hpp"

namespace orefold::python {

/// Types an array as Any in the stub, because its library depends on the input.
inline nb::any any(const nb::object& array) {
  return nb::borrow<nb::any>(array);
}

template <class T>
using ArrayOf = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;

template <class Owner, class T>
void def_array(nb::class_<Owner>& owner, const char* name, std::vector<T> Owner::* member) {
  owner.def_prop_rw(
      name, [=](const Owner& self) { return any(to_python(self.*member)); },
      [=](Owner& self, const ArrayOf<T>& array) { (self.*member).assign(array.data(), array.data() + array.size()); });
}

}  // namespace orefold::python
