#pragma once

// Passes arrays between Python and the engine, without copies.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <vector>

#include "core/files.hpp"
#include "core/memory.hpp"
#include "core/scalar.hpp"

namespace orefold::python {

namespace nb = nanobind;

using AnyArray = nb::ndarray<nb::ro>;
using Doubles = nb::ndarray<const double, nb::c_contig, nb::device::cpu>;

Scalar scalar_of(const AnyArray& array);

Matrix matrix_of(const AnyArray& array);

/// Views a vector as a matrix of one column.
Matrix column_of(const AnyArray& array);

std::vector<double> values_of(const Doubles& array);

/// Returns a NumPy array for a buffer on the host, and a DLPack exporter for one on a GPU.
nb::object to_python(Buffer buffer, Scalar type, const std::vector<Index>& shape);

/// Returns a one-dimensional NumPy array, whose last base is the mapping.
nb::object to_python(Mapping mapping, Scalar type);

/// Copies host memory into a new NumPy array.
nb::object copy_to_python(const void* data, Scalar type, const std::vector<Index>& shape);

template <class T>
nb::object to_python(const std::vector<T>& values) {
  return copy_to_python(values.data(), orefold::scalar_of<T>(), {std::ssize(values)});
}

/// Returns a NumPy array that takes over the vector's memory.
template <class T>
nb::object move_to_python(std::vector<T> values) {
  if (values.empty()) return to_python(values);
  auto* moved = new std::vector(std::move(values));
  const nb::capsule owner(moved, [](void* owned) noexcept { delete static_cast<std::vector<T>*>(owned); });
  return nb::ndarray<nb::numpy, T>(moved->data(), {moved->size()}, owner).cast();
}

void bind_arrays(nb::module_& module);
void bind_archive(nb::module_& module);

}  // namespace orefold::python
