#pragma once

#include <filesystem>

#include "job.hpp"
#include "orefold/cube.hpp"

namespace orefold::python {

inline std::filesystem::path path_of(const nb::bytes& path) {
  return std::string(path.c_str(), path.size());
}

/// Binds what builds a cube and appends to it.
void bind_cube_writing(nb::module_& module, nb::class_<Cube>& type);

}  // namespace orefold::python
