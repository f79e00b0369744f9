#pragma once

#include "job.hpp"
#include "orefold/cube.hpp"

namespace orefold::python {

/// Binds a cube's snapshot, and the queries of one.
void bind_cube_querying(nb::module_& module, nb::class_<Cube>& type);

}  // namespace orefold::python
